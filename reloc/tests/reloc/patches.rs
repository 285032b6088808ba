//! Entry-point patches.

use crate::support::{case, cases, library, program};

fn run(name: &str) {
    let prologues = library("prologues.c").compile();
    case(&program("patches.c").flag(prologues).compile(), name).succeeds();
}

cases! {
    run;
    every_prologue landing_pads_stay patches_stack chains_to_a_strangers_patch
    unsafe_prologue_stops_the_whole_list refused_page_undoes_everything code_that_cannot_be_written
    together_with_redirect thread_waiting_inside threads_running_through
    cramped_prologue_needs_one_thread libc_calling_itself crowded_address_space
}
