//! Living with glibc: what only `patch` mode sees, takeover, and glibc's malloc left in charge.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use tapmalloc_harness::{
    Build, Run, is_musl, is_other_libc, openable_library, scratch, shared_library, skip,
};

use crate::{MODE, each_case, source};

/// How the library comes into the process.
#[derive(Clone, Copy)]
enum Arrival {
    Preloaded,
    /// As a dependency of one of the program's libraries, and so behind libc.
    Needed,
    Opened,
}

use Arrival::{Needed, Opened, Preloaded};

impl Arrival {
    fn build(self, name: &str) -> Build {
        let program = Build::program(source(name)).flag("-ldl");
        let Needed = self else { return program };
        let bridge = Build::shared_object(source("bridge.c")).link_tapmalloc();
        program.flag("-Wl,--no-as-needed").flag(bridge.compile())
    }

    fn prepare(self, run: Run, mode: &str, expected: &str) -> Run {
        let library = match self {
            Opened => openable_library(),
            Preloaded | Needed => shared_library(),
        };
        let run = run.arg(library).arg(expected).env(MODE, mode);
        match self {
            Preloaded => run.preload(shared_library()),
            Needed | Opened => run,
        }
    }

    #[track_caller]
    fn passes(self, name: &str, mode: &str, expected: &str) {
        each_case(self.build(name), |run| self.prepare(run, mode, expected));
    }

    fn question(self, case: &str, mode: &str, argument: &str) -> Run {
        let run = Run::new(self.build("settled.c").compile()).arg(case);
        self.prepare(run, mode, argument)
    }

    #[track_caller]
    fn answer(self, case: &str, mode: &str) -> String {
        self.question(case, mode, "").succeeds().stdout
    }
}

/// glibc has it from 2.36 on.
pub(crate) fn has_process_madvise() -> bool {
    Opened.answer("print_process_madvise", "") == "present\n"
}

#[test]
fn patch_mode_sees_what_passes_no_slot() {
    for arrival in [Preloaded, Needed, Opened] {
        for mode in ["patch", "bistro", ""] {
            arrival.passes("internal.c", mode, "seen");
        }
    }
}

#[test]
fn reloc_mode_does_not() {
    Preloaded.passes("internal.c", "reloc", "unseen");
}

#[test]
fn patch_mode_passes_the_health_check() {
    for arrival in [Preloaded, Opened] {
        let report = arrival.answer("print_health", "");
        let unseen = report.lines().filter(|line| !line.ends_with(": seen"));
        let unseen = Vec::from_iter(unseen.flat_map(|line| line.split(':').next()));
        let absent = (!has_process_madvise()).then_some("process_madvise");
        let absent = absent.into_iter().chain(is_musl().then_some("dlclose"));
        let expected = Vec::from_iter(absent.chain(["inline_syscall", "mode 2"]));
        assert_eq!(unseen, expected, "{report}");
    }
}

#[test]
fn where_code_cannot_be_written_patch_mode_falls_back_and_says_so() {
    for (arrival, mode) in [(Preloaded, ""), (Opened, "patch")] {
        let report = arrival.answer("print_health_where_code_is_read_only", mode);
        if report.is_empty() {
            return skip("PR_SET_MDWE needs Linux 6.3 and no emulator");
        }
        let reason = "libc_internal: patch mode fell back to reloc: mprotect refused";
        for line in ["munmap: seen", reason, "mode 1"] {
            assert!(report.contains(line), "{report}");
        }
    }
}

#[test]
fn events_say_when_another_malloc_may_hold_its_lock() {
    assert_eq!(Preloaded.answer("print_lock_flag", "patch"), "free\n");
    assert_eq!(Needed.answer("print_lock_flag", "patch"), "locked\n");
}

#[test]
fn a_later_patcher_sees_libcs_internal_calls_too() {
    Opened.answer("later_patcher_sees_internal_calls", "patch");
}

#[test]
fn a_patcher_of_libc_itself_is_not_bypassed() {
    Opened.answer("patcher_of_libc_itself_is_not_bypassed", "reloc");
}

#[test]
fn reloc_by_name_takes_over_from_behind_libc() {
    assert_eq!(Needed.answer("print_functions_left_in_libc", "reloc"), "");
    Needed.passes("in_charge.c", "reloc", "ours");
    let fixed = Needed.build("in_charge.c").flags(["-fno-pie", "-no-pie"]);
    each_case(fixed, |run| Needed.prepare(run, "reloc", "ours"));
}

#[test]
fn glibc_stays_in_charge_otherwise_and_is_heard() {
    for (arrival, mode) in [
        (Needed, ""),
        (Needed, "patch"),
        (Opened, ""),
        (Opened, "reloc"),
    ] {
        arrival.passes("in_charge.c", mode, "glibc");
    }
}

#[test]
fn with_hooks_off_a_subscriber_is_told_that_glibc_is_not_heard() {
    assert_eq!(Needed.answer("print_owner", "none"), "not ours\n");
    let report = Needed.answer("print_health", "none");
    assert!(report.contains("free: hooks are off"), "{report}");
}

#[test]
fn another_malloc_is_never_displaced() {
    let other = Build::shared_object(source("other_malloc.c")).compile();
    let run = Needed.question("print_owner", "reloc", "").preload(other);
    assert_eq!(run.succeeds().stdout, "not ours\n");
}

#[test]
fn libcs_symbols_lead_to_the_preloaded_library_unless_hooks_are_off() {
    let left = |mode| Preloaded.answer("print_functions_left_in_libc", mode);
    if is_musl() {
        assert_eq!(left(""), "valloc ");
        return assert_eq!(left("none").split_whitespace().count(), 9);
    }
    assert!(left("").starts_with("valloc pvalloc mallopt"));
    assert!(left("").ends_with("malloc_info "));
    // `mallinfo2` came in 2.33.
    let all = left("none").split_whitespace().count();
    assert!(all == 16 || is_other_libc() && all == 15, "{all}");
}

#[test]
fn the_preloaded_library_takes_glibcs_blocks() {
    for mode in ["reloc", ""] {
        Preloaded.passes("in_charge.c", mode, "ours");
    }
}

#[test]
fn pointers_that_are_nobodys_are_still_stopped() {
    for stray in ["global", "stack", "inside", "unmapped"] {
        let outcome = Preloaded
            .question("free_a_stray_pointer", "", stray)
            .output();
        assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome}");
        assert!(
            outcome.stderr.contains("not a block of this heap"),
            "{outcome}"
        );
    }
}

/// From glibc 2.39 on, this turns the PLT entries of objects that allow it into direct jumps.
#[test]
fn a_loader_that_rewrites_plt_entries_changes_nothing() {
    for (mode, expected) in [("reloc", "ours"), ("patch", "glibc")] {
        each_case(Needed.build("in_charge.c"), |run| {
            let run = run.env("GLIBC_TUNABLES", "glibc.cpu.plt_rewrite=1");
            Needed.prepare(run.env("LD_BIND_NOW", "1"), mode, expected)
        });
    }
}

#[test]
fn the_health_check_notices_a_slot_that_was_missed() {
    let report = Opened.answer("print_health_with_a_slot_that_is_missed", "");
    assert!(report.contains("munmap: seen"), "{report}");
    // With the mode named, the hooks go in when the library is opened.
    let report = Opened.answer("print_health_with_a_slot_that_is_missed", "reloc");
    for line in ["munmap: a loaded object reaches", "mremap: seen"] {
        assert!(report.contains(line), "{report}");
    }
}

#[test]
fn relocations_in_an_unknown_format_call_the_takeover_off() {
    const DT_DEBUG: u128 = 21;
    const DT_CREL: u128 = 0x4000_0026;
    let original = Needed.build("settled.c").compile();
    let mut image = fs::read(&original).unwrap();
    let holds_debug = |&at: &usize| image[at..].starts_with(&DT_DEBUG.to_le_bytes());
    let at = (0..image.len()).step_by(8).find(holds_debug).unwrap();
    image[at..at + 16].copy_from_slice(&DT_CREL.to_le_bytes());
    // `install` writes the program, since a child of another test could inherit our descriptor.
    let folder = scratch("unknown_relocations");
    let (data, program) = (folder.join("image"), folder.join("settled"));
    fs::write(&data, image).unwrap();
    Run::new("install").args([&data, &program]).succeeds();

    let run = Needed.prepare(Run::new(program).arg("print_owner"), "reloc", "");
    let outcome = run.succeeds();
    assert_eq!(outcome.stdout, "not ours\n");
    let reason = "'s malloc stays in charge: a loaded object reaches `free`";
    assert!(outcome.stderr.contains(reason), "{outcome}");
}

#[test]
fn blocks_with_the_header_of_glibc_2_43_go_back() {
    Preloaded.passes("layouts.c", "none", "2.43");
}

#[test]
fn blocks_of_an_unknown_layout_go_back_with_one_message() {
    let run = Run::new(Preloaded.build("layouts.c").compile()).arg("blocks_go_back");
    let outcome = Preloaded.prepare(run, "none", "unknown").succeeds();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(outcome.stderr.contains("in an unknown way"), "{outcome}");
}

#[test]
fn a_child_finds_nothing_of_the_hooks_half_done() {
    let library = Build::shared_object(source("other_malloc.c")).compile();
    for arrival in [Preloaded, Opened] {
        arrival.passes("installing.c", "", library.to_str().unwrap());
    }
}
