//! x86-64 objects that are linked with `-z mark-plt`, and the PLT entries that the loader rewrites.

use crate::support::{FULL_RELRO, case, cases, library, program, target_library};

fn run(name: &str) {
    let target = target_library(FULL_RELRO);
    let caller = library("caller.c").flag(&target).flags(FULL_RELRO);
    let program = program("marked.c").flags(["-Wl,--no-as-needed".as_ref(), target.as_os_str()]);
    case(&program.compile(), name)
        .arg(caller.compile())
        .succeeds();
}

cases! {
    run;
    slot_with_an_addend entry_that_jumps_directly entry_that_jumps_to_an_absolute_address
    entry_that_cannot_be_written relocation_of_an_unknown_type_is_noticed
}
