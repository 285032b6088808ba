//! Zero, huge and ill-formed requests.

use tapmalloc_harness::{Allocator, Build};

use crate::support::{case, file, on_both, passes};

/// Checking changes the layout of blocks, so every corner must hold with it too.
fn corner(source: &str, name: &str) {
    on_both(case(source, name));
    passes(
        case(source, name)
            .on(Allocator::Tapmalloc)
            .env("TAPMALLOC_CHECK", "1"),
    );
}

cases!(|name| corner("corners.c", name) =>
    size_zero_is_unique, realloc_to_zero_frees, any_size_is_aligned_to_16, above_ptrdiff_max,
    more_than_the_kernel_grants, calloc_overflow, pvalloc_of_size_max,
    failed_realloc_keeps_the_block, memalign_rounds_the_alignment_up, memalign_above_two_to_the_63,
    aligned_alloc_needs_a_power_of_two, aligned_alloc_takes_any_size,
    posix_memalign_leaves_the_output_alone, alignments_up_to_a_gibibyte, success_keeps_errno,
    usable_size_of_null, usable_bytes_can_be_written, realloc_to_usable_size_stays,
    mallopt_of_unknown_parameter, calloc_leaves_fresh_pages_alone,
);

cases!(|name| corner("operators.cpp", name) =>
    impossible_new_throws, impossible_nothrow_new_is_null, new_handler_makes_room,
);

cases!(|name| corner("limits.c", name) => shrinking_needs_no_memory);

#[test]
fn impossible_new_in_a_local_plugin() {
    let plugin = Build::shared_object(file("programs/operators.cpp"));
    for plugin in [plugin.clone(), plugin.flag("-static-libstdc++")] {
        on_both(case("loading.c", "impossible_new_in_a_local_plugin").arg(plugin.compile()));
    }
}
