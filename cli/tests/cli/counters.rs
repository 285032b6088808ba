//! Per-call counters, and the scope that counts a thread's allocations.

use std::hint::black_box;
use std::{env, panic, thread};

use tapmalloc::{Allocations, count_allocations, perf};
use tapmalloc_harness::{Run, skip};

use crate::support::{Folder, assert_has, program};

#[test]
fn each_counter_measures_known_calls_or_gives_way_to_time() {
    let (folder, subject) = (Folder::new(), program("buffers.c").compile());
    for asked in ["time", "page_faults", "cpu_instr"] {
        let probe = Run::new(&subject).args(["has_counter", asked]);
        let exists = asked == "time" || probe.output().status.success();
        let used = if exists { asked } else { "time" };
        let run = folder.tapmalloc(&format!("run --perf {asked} --"));
        let table = run.arg(&subject).args(["calls", used]).succeeds().stderr;
        if !exists {
            skip(&format!("{asked}, since this machine has no such counter"));
            assert_has(&table, &format!("measuring time instead of {asked}: "));
        }
        let row = |name| {
            let line = table.lines().find(|line| line.starts_with(name));
            line.map(|line| line.split_whitespace().collect::<Vec<_>>())
        };
        assert_has(&table, &format!("tapmalloc: {used} "));
        assert_eq!(row("Name").unwrap()[..3], ["Name", "Avg", "Events"]);
        assert_eq!(row("munmap").unwrap()[2], "300");
        assert_eq!(row("shmat"), None);
        assert!(!table.contains("left out"), "{table}");
    }
}

#[test]
fn rust_reads_the_figures_with_and_without_the_library() {
    let aligned = || {
        perf::figures()
            .find(|&(call, _)| call == "memalign")
            .map_or(0, |(_, figures)| figures.events)
    };
    if env::var_os("TAPMALLOC_PERF_COUNTER").is_some() {
        #[repr(align(256))]
        struct Aligned(#[expect(dead_code)] u8);
        let before = aligned();
        (0..7).for_each(|_| drop(black_box(Box::new(Aligned(1)))));
        return assert_eq!((perf::counter(), aligned() - before), (Some("time"), 7));
    }
    assert_eq!((perf::counter(), perf::figures().count()), (None, 0));
    let (folder, own) = (Folder::new(), env::current_exe().unwrap());
    let alone = folder.run(&own).env("TAPMALLOC_PERF_COUNTER", "time");
    for run in [alone, folder.tapmalloc("run --perf time --").arg(&own)] {
        let test = "counters::rust_reads_the_figures_with_and_without_the_library";
        let outcome = run.args(["--exact", test]).succeeds();
        assert_has(&outcome.stdout, "1 passed");
        assert_eq!(outcome.stderr.matches("\nmemalign").count(), 1);
    }
}

fn counted(work: impl FnOnce()) -> (u64, u64, u64) {
    let Allocations {
        blocks,
        bytes,
        frees,
        ..
    } = count_allocations(work).1;
    (blocks, bytes, frees)
}

#[test]
fn a_scope_counts_blocks_bytes_and_frees_and_scopes_nest() {
    assert_eq!(counted(|| ()), (0, 0, 0));
    let outer = counted(|| {
        let mut bytes = black_box(vec![0_u8; 100]);
        assert_eq!(
            counted(|| bytes.reserve_exact(4 << 20)),
            (1, 100 + (4 << 20), 1)
        );
        black_box(bytes);
    });
    assert_eq!(outer, (2, 200 + (4 << 20), 2));
}

#[test]
fn a_scope_counts_its_own_thread_alone_and_survives_a_panic() {
    let unwind = || count_allocations(|| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(unwind).is_err());
    thread::scope(|scope| {
        for size in 1..=4 {
            scope.spawn(move || {
                for _ in 0..50 {
                    let work = || (0..100).for_each(|_| drop(black_box(vec![1_u8; size])));
                    assert_eq!(counted(work), (100, 100 * size as u64, 100));
                }
            });
        }
    });
}
