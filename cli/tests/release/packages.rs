//! The crates as others get them: from `cargo package`, and from git.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tapmalloc_harness::{Run, cargo, root, target};

use crate::manual::examples;
use crate::support::{LIBRARIES, PATIENCE, VERSION, assert_has, file, folder, members, read};

const UNPACKAGED: [&str; 3] = [
    "tapmalloc-benches",
    "tapmalloc-loom-tests",
    "tapmalloc-portable-tests",
];

fn packaged() -> impl Iterator<Item = &'static serde_json::Value> {
    let members = members().iter();
    members.filter(|member| !UNPACKAGED.iter().any(|name| member["name"] == *name))
}

/// Runs `cargo package`, and unpacks what it makes into `folder`.
fn package(cargo: Run, options: &[&str], folder: &Path) {
    let build = folder.join("packaging");
    let cargo = cargo
        .args(["package", "--workspace", "--locked"])
        .args(options);
    let cargo = cargo.args(UNPACKAGED.map(|name| format!("--exclude={name}")));
    cargo.env("CARGO_TARGET_DIR", &build).succeeds();
    for name in packaged().map(|member| member["name"].as_str().unwrap()) {
        let archive = build.join(format!("package/{name}-{VERSION}.crate"));
        // With today's date, or Cargo would take an earlier build for theirs.
        let unpack = Run::new("tar").args(["--touch", "-xf"]).arg(archive);
        unpack.current_dir(folder).succeeds();
    }
    fs::remove_dir_all(build).unwrap();
}

fn unpacked(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}-{VERSION}"))
}

/// The table that has the packages in `folder` stand in for the registry's.
fn patches(folder: &Path) -> String {
    let rows = LIBRARIES.map(|name| format!("{name}.path = {:?}\n", unpacked(folder, name)));
    format!("[patch.crates-io]\n{}", rows.concat())
}

fn dependencies_on_packages(folder: &Path) -> String {
    let rows = LIBRARIES.map(|name| format!("{name} = {VERSION:?}\n"));
    rows.concat() + &patches(folder)
}

#[test]
fn every_package_has_full_metadata() {
    for member in packaged() {
        let name = &member["name"];
        for key in ["description", "license", "readme", "rust_version"] {
            assert!(member[key].is_string(), "{name} has no {key}");
        }
        for key in ["keywords", "categories"] {
            assert!(member[key][0].is_string(), "{name} has no {key}");
        }
    }
}

#[test]
fn the_packaged_library_has_the_workspaces_profile() {
    let settings = |path: &str| {
        let text = read(root().join(path));
        let (_, table) = text.split_once("[profile.release]\n").unwrap();
        table.split("\n\n").next().unwrap().trim().to_owned()
    };
    assert_eq!(
        settings("shim-c/.cargo/config.toml"),
        settings("Cargo.toml")
    );
}

/// The quick part of [`everything_installs_and_outlives_the_checkout`].
#[test]
fn the_packages_run_the_manuals_examples_and_carry_the_library() {
    let folder = folder();
    package(cargo(), &["--no-verify", "--allow-dirty"], &folder);
    for member in packaged() {
        let package = unpacked(&folder, member["name"].as_str().unwrap());
        assert_has(
            &read(package.join("LICENSE-MIT")),
            "Permission is hereby granted",
        );
        assert_has(&read(package.join("LICENSE-APACHE")), "Apache License");
    }

    // Of the command, only its build script: the rest is the same code as in the checkout.
    let (user, cli) = (folder.join("user"), unpacked(&folder, "tapmalloc-cli"));
    examples::write_package(&user, &dependencies_on_packages(&folder));
    let cargo = cargo().env("CARGO_TARGET_DIR", target().join("harness/packages"));
    for name in ["build.rs", "library"] {
        symlink(cli.join(name), user.join(name)).unwrap();
    }
    let rows = LIBRARIES
        .map(|name| format!("{name} = {VERSION:?}\n"))
        .concat();
    let manifest = read(user.join("Cargo.toml")) + "[build-dependencies]\n" + &rows;
    fs::write(user.join("Cargo.toml"), manifest).unwrap();
    let carrier = r#"fn main() { print!(concat!(env!("OUT_DIR"), "/libtapmalloc.so")); }"#;
    fs::write(user.join("src/main.rs"), carrier).unwrap();
    examples::run_package(cargo.clone(), &user);

    let cargo = cargo.current_dir(&user);
    let unrecorded = cargo.clone().args(["run", "--quiet", "--bin=global"]);
    assert_has(
        &unrecorded
            .env("TAPMALLOC_RECORD", "global.tap")
            .succeeds()
            .stderr,
        "TAPMALLOC_RECORD is ignored: build with the crate's `record` feature",
    );

    let carrier = cargo.args(["run", "--bin=user"]);
    let run = Run::new("bash")
        .args(["-c", "exit"])
        .preload(carrier.succeeds().stdout);
    let run = run.env("TAPMALLOC_RECORD", folder.join("bash.tap"));
    assert_eq!(run.succeeds().stderr, "");
    assert!(folder.join("bash.tap").exists());
}

#[test]
#[ignore = "builds everything several times; scripts/check-release runs it"]
fn everything_installs_and_outlives_the_checkout() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path();
    let checkout = folder.join("checkout");
    Run::new("git")
        .arg("clone")
        .args([root(), &checkout])
        .succeeds();

    // Cargo keeps a copy of the checkout in its home, so it gets a new one that can go too.
    let (home, build) = (folder.join("cargo"), folder.join("build"));
    fs::create_dir(&home).unwrap();
    if let Some(settings) = env::var_os("CARGO_HOME").map(|it| Path::new(&it).join("config.toml"))
        && settings.exists()
    {
        fs::copy(settings, home.join("config.toml")).unwrap();
    }
    let cargo = cargo()
        .env("CARGO_HOME", &home)
        .env("CARGO_TARGET_DIR", &build);
    let cargo = cargo.current_dir(folder).time_limit(PATIENCE);
    let url = format!("file://{}", checkout.display());

    let packages = folder.join("packages");
    fs::create_dir(&packages).unwrap();
    package(cargo.clone().current_dir(&checkout), &[], &packages);
    let from_git = ["install", "--root=git", "--git", &url, "tapmalloc-cli"];
    cargo.clone().args(from_git).succeeds();
    let rows = LIBRARIES.map(|name| format!("{name}.git = {url:?}\n"));
    examples::write_package(&folder.join("git-user"), &rows.concat());
    examples::run_package(cargo.clone(), &folder.join("git-user"));
    for gone in [&checkout, &home.join("git")] {
        fs::remove_dir_all(gone).unwrap();
    }

    fs::write(packages.join("patches.toml"), patches(&packages)).unwrap();
    let install = [
        "install",
        "--root=package",
        "--config=packages/patches.toml",
        "--path",
    ];
    let cli = unpacked(&packages, "tapmalloc-cli");
    cargo.clone().args(install).arg(cli).succeeds();
    let shim = unpacked(&packages, "tapmalloc-shim");
    let library = cargo.args(["build", "--release", "--config=../patches.toml"]);
    library.current_dir(&shim).succeeds();
    fs::copy(file("project/app.c"), folder.join("app.c")).unwrap();
    let compile = Run::new("cc").args(["-g", "app.c", "build/release/libtapmalloc.a", "-I"]);
    compile
        .arg(shim.join("include"))
        .current_dir(folder)
        .succeeds();
    Run::new(folder.join("a.out")).succeeds();
    for gone in [packages, home, build] {
        fs::remove_dir_all(gone).unwrap();
    }

    for way in ["git", "package"] {
        runs_records_and_reports(&folder.join(way));
    }
}

fn runs_records_and_reports(prefix: &Path) {
    let tapmalloc = |arguments: &str| {
        let run = Run::new(prefix.join("bin/tapmalloc")).args(arguments.split(' '));
        let run = run.env("XDG_CACHE_HOME", prefix.join("cache"));
        run.current_dir(prefix).succeeds().stdout
    };
    assert_has(&tapmalloc("run cat /proc/self/maps"), "/libtapmalloc.so");
    tapmalloc("record -o dd.tap dd if=/dev/zero of=/dev/null bs=7000000 count=1");
    assert_has(&tapmalloc("report dd.tap"), "7.00 MB over 1 call");
}
