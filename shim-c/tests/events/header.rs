//! The checked-in header is what the source generates, and both languages take it.

use std::{env, fs};

use tapmalloc_harness::{Run, root};

const HEADER: &str = "shim-c/include/tapmalloc.h";

#[test]
fn is_up_to_date() {
    let config = cbindgen::Config::from_file(root().join("shim-c/cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(root().join("shim-c/src/public/mod.rs"))
        .with_src(root().join("allocator/src/event/record.rs"))
        .with_src(root().join("allocator/src/hub/profiler_table.rs"))
        .with_src(root().join("allocator/src/hub/leaks.rs"))
        .with_src(root().join("allocator/src/api/stats/types.rs"))
        .generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);
    if env::var_os("UPDATE_PROMISES").is_some() {
        fs::write(root().join(HEADER), &generated).unwrap();
    }
    assert!(
        fs::read(root().join(HEADER)).unwrap() == generated,
        "{HEADER} differs from the source. If that is meant, run: scripts/promises --update"
    );
}

#[test]
fn is_valid_c99_and_cpp() {
    for (compiler, language, standard) in [("cc", "c", "c99"), ("c++", "c++", "c++11")] {
        Run::new(compiler)
            .args(["-x", language, &format!("-std={standard}"), "-fsyntax-only"])
            .args(["-Wall", "-Wextra", "-pedantic-errors", "-Werror"])
            .arg(root().join(HEADER))
            .succeeds();
    }
}
