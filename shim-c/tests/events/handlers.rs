//! What handlers get, and what they may count on.

use crate::{HOOKED, MODE, each_case, program};

#[test]
fn calls_raise_their_events_in_order() {
    for mode in HOOKED {
        each_case(program("calls.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn each_promise_is_kept() {
    for mode in HOOKED {
        each_case(program("promises.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn refusals_queues_and_external_events() {
    each_case(program("api.c"), |run| run);
}

#[test]
fn the_heap_reports_with_hooks_and_without() {
    for mode in ["none", "reloc", "patch"] {
        each_case(program("heap.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn the_heap_reports_with_checks_on() {
    each_case(program("heap.c"), |run| run.env("TAPMALLOC_CHECK", "1"));
}
