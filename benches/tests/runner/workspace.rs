//! Keeping the benchmarks out of a plain build takes a second list of crates.

use std::process::Command;

use serde_json::Value;

#[test]
fn every_other_crate_is_a_default_member() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--no-deps"]);
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let defaults = metadata["workspace_default_members"].as_array().unwrap();
    for package in metadata["packages"].as_array().unwrap() {
        let name = package["name"].as_str().unwrap();
        assert_eq!(
            defaults.contains(&package["id"]),
            !name.starts_with("tapmalloc-bench"),
            "mend default-members in the root Cargo.toml for {name}"
        );
    }
}
