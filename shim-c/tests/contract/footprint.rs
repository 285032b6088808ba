//! What stays resident: after bursts, under sleeping threads, and around survivors.

use tapmalloc_harness::{Allocator, Run};

use crate::support::{case, passes};

fn footprint(name: &str) -> Run {
    case("footprint.c", name).on(Allocator::Tapmalloc)
}

cases!(|name| passes(footprint(name)) =>
    parked_threads_of_pages_are_small, parked_threads_of_large_blocks_are_small,
    parked_threads_of_small_blocks_are_small, trim_empties_the_caches_of_parked_threads,
    caches_are_left_alone_where_the_fence_is_refused, decay_empties_the_caches_of_parked_threads,
    workers_keep_little_of_what_they_only_free, blocks_of_many_arenas_go_back_from_one_thread,
    memory_that_is_reused_is_kept_and_no_more, threads_that_take_turns_share_what_is_kept,
    decay_follows_the_clock_when_a_busy_thread_slows_down, a_survivor_pins_about_a_page,
    decay_purges_between_survivors, the_room_between_survivors_is_used_again,
    the_room_between_survivors_serves_when_address_space_runs_out,
    what_was_purged_between_survivors_earns_no_share,
    a_buffer_that_is_grown_again_and_again_keeps_its_pages,
    survivors_of_many_sizes_share_slabs, calloc_leaves_untouched_pages_untouched,
    calloc_clears_whatever_was_written, aligned_blocks_waste_no_page,
);

cases!(|name| passes(footprint(name).env("TAPMALLOC_BACKGROUND", "1")) =>
    the_background_thread_purges_for_a_sleeping_program, the_background_thread_comes_back_after_fork,
    the_background_thread_takes_no_signal_and_does_not_poll,
    the_background_thread_survives_many_signals_of_glibcs,
    the_background_thread_does_not_outlive_the_others,
);

cases!(|name| passes(case("growth.c", name).on(Allocator::Tapmalloc)) =>
    written_blocks_of_any_size_are_prefaulted, memory_that_was_purged_is_prefaulted_again,
    barely_used_blocks_after_written_ones_cost_little,
    barely_used_blocks_among_small_ones_cost_no_more_than_those, zeroed_blocks_are_not_prefaulted,
    a_guard_page_in_a_live_block_is_not_read, a_block_that_grows_by_small_steps_is_seldom_resized,
    one_free_in_a_run_purges_little, decay_purges_in_instalments_while_frees_come_often,
);
