//! Programs that link jemalloc, tcmalloc, mimalloc or a sanitizer. Each case runs on that allocator
//! first, and then with tapmalloc preloaded in front of it.

use tapmalloc_harness::{Allocator, Run, asserting_library};

use crate::support::{case, on_both, passes, program};

fn linked_with(library: &str, source: &str, name: &str) {
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let build = program(source).flags([binding, "-Wl,--no-as-needed", library]);
        // Nothing goes back by itself, so that a purge has work to do.
        let run = Run::new(build.compile()).arg(name);
        let run = run.env("MALLOC_TRIM_THRESHOLD_", "1000000000");
        let run = run.env("MALLOC_CONF", "dirty_decay_ms:-1");
        let run = run.env("TCMALLOC_RELEASE_RATE", "0");
        let run = run.env("TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD", "0");
        on_both(run.clone());
        passes(run.clone().preload(asserting_library()));
        if !name.contains("totals") {
            passes(run.on(Allocator::Tapmalloc).env("TAPMALLOC_CHECK", "1"));
        }
    }
}

cases!(|name| linked_with("-ljemalloc", "jemalloc.c", name) =>
    blocks_go_both_ways, flags_are_honoured, a_named_arena_keeps_its_blocks, totals_and_purging,
    other_names_are_jemallocs_to_judge, looked_up_functions_take_any_block,
);

cases!(|name| linked_with("-l:libtcmalloc_minimal.so.4", "tcmalloc.cpp", name) =>
    tcmallocs_blocks_go_both_ways, tcmallocs_new_still_throws, tcmallocs_totals_and_release,
);

cases!(|name| linked_with("-lmimalloc", "mimalloc.c", name) =>
    mimallocs_blocks_go_both_ways, libcs_functions_that_mimalloc_defines, every_way_to_resize,
    a_heap_keeps_its_blocks,
);

cases!(|name| on_both(case("probe.c", name)) =>
    probing_finds_no_other_allocator, an_allocator_that_is_opened_later_is_left_alone,
);

#[test]
fn a_sanitizer_is_not_silenced_in_silence() {
    let warning = "cannot watch the heap while tapmalloc";
    for sanitizer in ["leak", "address"] {
        let build = program("leak.c").flag(format!("-fsanitize={sanitizer}"));
        let outcome = Run::new(build.compile()).on(Allocator::Tapmalloc).output();
        assert_eq!(outcome.stderr.matches(warning).count(), 1, "{outcome}");
    }
    // This one has no heap.
    let build = program("leak.c").flag("-fsanitize=undefined");
    on_both(Run::new(build.compile()));
}
