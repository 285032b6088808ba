//! x86-64's control-flow protection: what the library claims, and that its code keeps to it.

use std::path::Path;

use tapmalloc_harness::{Run, scratch, shared_library, static_library};

use crate::{each_case, program};

fn features(file: &Path) -> Vec<String> {
    let notes = Run::new("readelf").arg("--notes").arg(file).succeeds();
    let claim = |line: &str| Some(line.split_once("x86 feature: ")?.1.to_owned());
    notes.stdout.lines().filter_map(claim).collect()
}

#[test]
fn both_libraries_claim_shadow_stacks_and_no_landing_pads() {
    assert_eq!(features(shared_library().as_ref()), ["SHSTK"]);
    // The linker keeps only what all the members that it takes claim.
    let taken = scratch("shadow_stack").join("taken.o");
    let link = Run::new("ld").args(["-r", "--undefined=malloc", "-o"]);
    link.arg(&taken).arg(static_library()).succeeds();
    assert_eq!(features(&taken), ["SHSTK"]);
}

#[test]
fn patches_hooks_and_the_heap_keep_to_that() {
    each_case(program("shadow_stack.c"), |run| run);
}
