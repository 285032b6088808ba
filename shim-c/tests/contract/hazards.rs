//! Situations that have broken other allocators in the field.

use tapmalloc_harness::{Allocator, Run, is_other_libc, openable_library};

use crate::failures::with_mock_kernel;
use crate::support::{allocators, case, library, on_both, passes, program};

fn forking(name: &str) -> Run {
    Run::new(program("fork.c").flag(library("early_library.c")).compile()).arg(name)
}

cases!(|name| on_both(forking(name)) =>
    fork_while_threads_allocate, fork_while_threads_start_and_exit, fork_while_threads_use_stdio,
    atfork_handlers_may_allocate, atfork_handlers_may_wait_for_allocating_threads,
    fork_in_a_signal_handler,
);

cases!(|name| on_both(case("lifetime.c", name)) =>
    first_call_before_constructors, first_call_from_dlsym, first_call_from_pthread_atfork,
    first_call_after_forty_keys, first_call_from_cxa_thread_atexit,
    first_call_in_the_last_thread_destructor, calls_after_the_thread_destructor,
    calls_after_the_main_thread_exited, hundred_thousand_short_threads,
);

#[test]
fn calls_after_exit_began() {
    for allocator in allocators() {
        let outcome = case("lifetime.c", "calls_after_exit_began")
            .on(allocator)
            .succeeds();
        assert_eq!(outcome.stdout, "flushed");
    }
}

cases!(|name| on_both(case("threads.c", name)) =>
    two_thousand_live_threads, memory_of_a_sleeping_thread_is_reused,
    memory_of_a_sleeping_thread_is_reused_in_any_order, thread_with_the_smallest_stack,
    more_threads_than_cores,
    real_time_priorities, blocks_pass_between_threads_that_come_and_go,
);

cases!(|name| on_both(case("limits.c", name)) =>
    trim_after_freeing_128_megabytes, mlockall_stays_small, calloc_zeroes_under_mlockall,
    large_blocks_with_holes_between, growing_one_block_by_small_steps,
);

#[test]
fn address_space_of_64_mebibytes() {
    let shell = Run::new("sh").args(["-c", r#"ulimit -v 65536 && exec "$0" "$1""#]);
    on_both(
        shell
            .arg(program("limits.c").compile())
            .arg("address_space_of_64_mebibytes"),
    );
}

#[test]
fn free_chunks_of_distinct_sizes() {
    let run = case("limits.c", "free_chunks_of_distinct_sizes");
    // glibc 2.36 is itself quadratic here, and gets a tenth of the chunks.
    if !is_other_libc() {
        passes(run.clone().arg("10000"));
    }
    passes(run.arg("100000").on(Allocator::Tapmalloc));
}

#[test]
fn seccomp_filter_written_for_glibc() {
    on_both(case("limits.c", "seccomp_filter_written_for_glibc"));
}

cases!(|name| on_both(case("loading.c", name).arg(library("plugin.c"))) =>
    first_call_from_the_loader, deepbind_library_trades_blocks, lazy_deepbind_library_trades_blocks,
);

#[test]
fn thread_exits_after_dlclose() {
    let run = case("loading.c", "thread_exits_after_dlclose");
    passes(
        run.clone()
            .arg(library("plugin.c"))
            .args(["plugin_allocate", "plugin_release"]),
    );
    passes(run.arg(openable_library()).args(["malloc", "free"]));
}

cases!(|name| passes(with_mock_kernel(name)) =>
    calloc_zeroes_where_madvise_does_nothing, huge_pages_leave_a_small_program_small,
    a_child_gets_the_memory_that_was_being_purged, purged_pages_are_not_touched_again,
    huge_pages_leave_barely_used_blocks_small,
);

#[test]
fn pages_of_16_and_64_kibibytes() {
    for size in ["16384", "65536"] {
        // libc was loaded on the real pages, so it cannot be redirected by the pretended ones.
        let run = with_mock_kernel("larger_pages").env("TAPMALLOC_MMAP_HOOK_MODE", "none");
        passes(run.arg(size));
    }
}

fn huge_pages(name: &str) -> Run {
    case("huge_pages.c", name).on(Allocator::Tapmalloc)
}

cases!(|name| passes(huge_pages(name)) =>
    large_blocks_are_offered_huge_pages, a_purge_withdraws_the_offer,
    a_written_block_that_is_still_live_earns_an_offer,
    a_block_that_was_only_faulted_in_and_is_still_live_earns_an_offer,
    barely_used_large_blocks_stay_small, sparse_blocks_get_no_offer_without_evidence,
    a_wrong_guess_costs_no_more_than_the_credit, a_block_with_guard_pages_can_be_freed,
);

cases!(|name| passes(huge_pages(name).env("TAPMALLOC_HUGE_PAGES", "off")) =>
    huge_pages_can_be_turned_off, off_refuses_huge_pages_for_every_block,
);
