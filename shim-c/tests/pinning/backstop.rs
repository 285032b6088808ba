//! The backstop, with hooks and without.

use crate::{each_case, program};

#[test]
fn hears_of_inline_system_calls() {
    for mode in ["none", "patch"] {
        each_case(&program("backstop.c"), mode);
    }
}

#[test]
fn a_kernel_without_write_protection_is_refused() {
    each_case(&program("no_write_protection.c"), "none");
}
