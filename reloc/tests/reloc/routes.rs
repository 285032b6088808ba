//! Every route to a function, under every way of linking.

use crate::support::{FULL_RELRO, LAZY, case, library, program, target_library};

#[cfg(target_arch = "x86_64")]
const LANDING_PADS: &[&str] = &["-fcf-protection", "-Wl,-z,ibtplt,-z,lazy"];
#[cfg(target_arch = "aarch64")]
const LANDING_PADS: &[&str] = &["-mbranch-protection=standard", "-Wl,-z,lazy"];

fn run(name: &str, flags: &[&str], program_flags: &[&str]) {
    let target = target_library(flags);
    let caller = library("caller.c").flag(&target).flags(flags).compile();
    let build = program("routes.c").flag(&target).flags(flags);
    case(&build.flags(program_flags).compile(), name)
        .arg(caller)
        .succeeds();
}

macro_rules! linked {
    ($($module:ident: $flags:expr, $program_flags:expr;)*) => {
        $(mod $module {
            use super::*;
            crate::support::cases! {
                |name| run(name, $flags, $program_flags);
                before_the_first_call after_the_first_call
                later_load later_load_bound_at_once later_deep_binding
                address_taken_by_the_program one_version
                symbols_alone symbols_that_cannot_be_written
            }
        })*
    };
}

linked! {
    lazily: LAZY, &[];
    with_full_relro: FULL_RELRO, &[];
    without_plt: &["-fno-plt", "-Wl,-z,relro,-z,now"], &[];
    without_pie: LAZY, &["-fno-pic", "-no-pie"];
    with_landing_pads: LANDING_PADS, &[];
    as_old_linkers_did: &["-Wl,--hash-style=sysv,-z,noseparate-code"], &[];
}
