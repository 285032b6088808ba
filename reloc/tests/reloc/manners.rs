//! Neighbours, failures and threads.

use tapmalloc_harness::Run;

use crate::support::{FULL_RELRO, LAZY, case, cases, library, program, target_library};

fn command(name: &str) -> Run {
    let target = target_library(LAZY);
    let user = |source, flags| library(source).flag(&target).flags(flags).compile();
    let program = program("manners.c").flag(&target).compile();
    case(&program, name).args([
        user("caller.c", FULL_RELRO),
        user("caller.c", LAZY),
        library("namesake.c").compile(),
    ])
}

cases! {
    |name| command(name).succeeds();
    protections_stay_as_they_were changed_variable_is_left namesake_is_left
    earlier_hooker_still_runs later_hooker_is_not_cut_off hooks_stack
    bad_lists_change_nothing refused_page_undoes_everything nothing_is_allocated
    pinned_library_stays others_load_and_unload threads_race_to_redirect
    library_in_the_middle_of_relocation
}

#[test]
fn preloaded_wrapper_still_runs() {
    command("preloaded_wrapper_still_runs")
        .preload(library("wrapper.c").compile())
        .succeeds();
}
