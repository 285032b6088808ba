//! Every route, in programs linked in each way, with hooks from load, on demand, and off.

use tapmalloc_harness::{Build, Run};

use crate::glibc::has_process_madvise;
use crate::{HOOKED, MODE, each_case, program, source};

const LAZY: &[&str] = &["-Wl,-z,lazy"];

/// `mode` may be empty, which means unset.
fn all_routes(linking: &[&str], mode: &str, expectation: &str) {
    let plugin = Build::shared_object(source("plugin.c")).compile();
    let dependent = Build::shared_object(source("dependent.c"))
        .flag(&plugin)
        .compile();
    let prepare = |run: Run| {
        run.arg(expectation)
            .args([&plugin, &dependent])
            .env(MODE, mode)
    };
    let lack = (!has_process_madvise()).then_some("-DLIBC_LACKS_PROCESS_MADVISE");
    each_case(program("routes.c").flags(linking).flags(lack), prepare);
}

fn all_routes_are_seen(linking: &[&str]) {
    for mode in HOOKED {
        all_routes(linking, mode, "seen");
    }
}

#[test]
fn linked_lazily() {
    all_routes_are_seen(LAZY);
}

#[test]
fn linked_without_a_plt_and_with_full_relro() {
    all_routes_are_seen(&["-fno-plt", "-Wl,-z,now,-z,relro"]);
}

#[test]
fn linked_at_a_fixed_address() {
    all_routes_are_seen(&["-fno-pie", "-no-pie"]);
}

#[test]
fn none_is_seen_with_hooks_off() {
    all_routes(LAZY, "none", "unseen");
}

#[test]
fn a_preloaded_wrapper_and_a_subscriber_both_see_each_call() {
    let wrapper = Build::shared_object(source("wrapper.c")).compile();
    for mode in HOOKED {
        each_case(program("neighbour.c"), |run| {
            run.preload(&wrapper).env(MODE, mode)
        });
    }
}
