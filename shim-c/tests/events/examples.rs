//! The C examples do what their comments say.

use tapmalloc_harness::{Build, Run};

#[test]
fn invalidate_misses_after_the_page_is_replaced() {
    let example = Build::program("shim-c/examples/invalidate.c").link_tapmalloc();
    let output = Run::new(example.compile()).succeeds().stdout;
    let verdicts = output.lines().map(|line| line.starts_with("hit"));
    assert_eq!(Vec::from_iter(verdicts), [false, true, false], "{output}");
}
