//! A user's PyO3 module, with thread-local storage of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;

use pyo3::prelude::*;

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

thread_local! {
    /// More than glibc has to spare in the static TLS block.
    static BY_LENGTH: RefCell<[u64; 256]> = const { RefCell::new([0; 256]) };
}

/// How often each word occurs, and how many bytes the module's heap then had in use.
#[pyfunction]
fn count(python: Python<'_>, text: String) -> (BTreeMap<String, u64>, usize) {
    python.detach(|| {
        let mut counts = BTreeMap::new();
        for word in text.split_whitespace() {
            BY_LENGTH.with_borrow_mut(|lengths| lengths[word.len() % 256] += 1);
            *counts.entry(word.to_owned()).or_default() += 1;
        }
        (counts, tapmalloc::stats().in_use)
    })
}

#[pymodule]
fn words(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count, module)?)
}
