//! The backstop, with hooks and without.

use crate::{each_case, program};

#[test]
fn hears_of_inline_system_calls() {
    for mode in ["none", "patch"] {
        each_case(&program("backstop.c"), mode);
    }
}
