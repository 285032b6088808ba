//! Statistics, and the life of the heap profile. The command's tests read what is in a profile.

use tapmalloc_harness::Run;

use crate::support::{passes, program};

fn asking(name: &str) -> Run {
    Run::new(program("asking.c").link_tapmalloc().compile()).arg(name)
}

cases!(|name| passes(asking(name)) =>
    resident_is_the_kernel_s_on_dense_heaps, survivors_show_as_free_memory_inside_slabs,
    pages_that_were_purged_between_survivors_are_not_resident,
    room_between_larger_survivors_shows_as_dirty, totals_count_every_call,
    a_shorter_or_longer_struct_is_filled_as_far_as_it_goes, the_profile_s_calls_name_what_is_wrong,
    the_profile_s_memory_follows_what_is_live, profiles_come_and_go_under_busy_threads_and_forks,
    room_for_a_buffer_to_grow_into_is_not_resident, a_profile_that_ends_or_is_refused_keeps_no_tables,
    locking_all_memory_does_not_lock_the_profile_s_tables,
);

#[test]
fn checking_and_sampling_work_together() {
    let run = asking("profiles_come_and_go_under_busy_threads_and_forks");
    passes(run.env("TAPMALLOC_CHECK", "1"));
}
