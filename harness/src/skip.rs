//! Says aloud that a test cannot run here, past the test runner's capture of output.

use std::io::{self, Write};
use std::thread;

/// How such a line starts, whether from [`skip`] or from `SKIP` in `check.h`.
const MARK: &str = "SKIPPED";

/// Says that the running test, or a part of it, cannot run here.
pub fn skip(reason: &str) {
    let test = thread::current();
    let line = format!("{MARK} {}: {reason}\n", test.name().unwrap_or("a test"));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Repeats a child's skips, and returns the rest of what the child itself put on standard error.
pub(crate) fn relay_skips(stderr: &str) -> String {
    let mut rest = String::new();
    for line in stderr.split_inclusive('\n') {
        match line.strip_prefix(MARK).and_then(|it| it.split_once(": ")) {
            Some((_, reason)) => skip(reason.trim_end()),
            None if line.starts_with("qemu: uncaught target signal") => {}
            None => rest.push_str(line),
        }
    }
    rest
}
