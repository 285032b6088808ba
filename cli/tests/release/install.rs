//! `scripts/install`, and other people's projects on what it installs.

use std::fs;
use std::path::Path;

use tapmalloc_harness::Run;

use crate::promises::{arguments, commands};
use crate::support::{COMMAND, VERSION, assert_has, copy_project, folder, installer, read};

fn shell(folder: &Path, script: &str) -> Run {
    Run::new("bash").args(["-ec", script]).current_dir(folder)
}

#[test]
fn destdir_takes_every_file_and_appears_in_none() {
    let stage = folder().join("a stage");
    let install = installer().args(["--prefix=/opt/tapmalloc/", "--libdir", "lib64"]);
    let install = install.env("DESTDIR", &stage);
    install.succeeds();
    // The second time is an upgrade.
    install.succeeds();

    let find = "find . ! -type d -printf '%P %m %l\\n' | LC_ALL=C sort";
    let listing = shell(&stage, find).succeeds().stdout;
    let listing = listing.replace("opt/tapmalloc/", "").replace(VERSION, "V");
    assert_eq!(
        Vec::from_iter(listing.lines().map(str::trim)),
        [
            "bin/tapmalloc 755",
            "include/tapmalloc.h 644",
            "lib64/cmake/tapmalloc/tapmalloc-config-version.cmake 644",
            "lib64/cmake/tapmalloc/tapmalloc-config.cmake 644",
            "lib64/libtapmalloc.a 644",
            "lib64/libtapmalloc.so 777 libtapmalloc.so.0",
            "lib64/libtapmalloc.so.0 777 libtapmalloc.so.V",
            "lib64/libtapmalloc.so.V 755",
            "lib64/pkgconfig/tapmalloc.pc 644",
            "share/bash-completion/completions/tapmalloc 644",
            "share/fish/vendor_completions.d/tapmalloc.fish 644",
            "share/man/man1/tapmalloc.1 644",
            "share/zsh/site-functions/_tapmalloc 644",
        ]
    );
    shell(&stage, "! grep -rIE 'a stage|@[A-Z]+@' .").succeeds();
    let pkg_config = Run::new("pkg-config").args(["--cflags", "--libs", "tapmalloc"]);
    let pkg_config = pkg_config.env(
        "PKG_CONFIG_PATH",
        stage.join("opt/tapmalloc/lib64/pkgconfig"),
    );
    assert_eq!(
        pkg_config.succeeds().stdout.trim(),
        "-I/opt/tapmalloc/include -L/opt/tapmalloc/lib64 -ltapmalloc"
    );
}

/// Each program fails unless tapmalloc serves its blocks and tells it of a release.
#[test]
fn c_and_cpp_projects_build_with_pkg_config() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path();
    let install = installer().args(["--no-command", "--prefix", "prefix"]);
    install.current_dir(folder).succeeds();
    assert!(!folder.join("prefix/bin").exists());
    copy_project(folder);
    let script = "
        for compile in 'cc app.c' 'c++ app.cpp'; do
            $compile $(pkg-config --cflags --libs tapmalloc)
            LD_LIBRARY_PATH=prefix/lib ./a.out
            $compile -static $(pkg-config --static --cflags --libs tapmalloc)
            ./a.out
        done
        pkg-config --modversion tapmalloc";
    let build = shell(folder, script).env("PKG_CONFIG_PATH", folder.join("prefix/lib/pkgconfig"));
    let outcome = build.succeeds();
    assert_eq!(outcome.stdout, format!("{VERSION}\n").repeat(5));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn c_and_cpp_projects_build_with_cmake_after_the_prefix_has_moved() {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path();
    let install = installer().args(["--no-command", "--prefix", "first"]);
    install.current_dir(folder).succeeds();
    fs::rename(folder.join("first"), folder.join("moved")).unwrap();
    copy_project(folder);
    let configure = shell(folder, "cmake -B build -DCMAKE_PREFIX_PATH=$PWD/moved");
    configure.succeeds();
    shell(folder, "cmake --build build").succeeds();
    let run = shell(
        folder,
        "build/app; build/app-cpp; rm -r moved; build/app-static",
    );
    assert_eq!(run.succeeds().stdout, format!("{VERSION}\n").repeat(3));

    let install = installer().args(["--no-command", "--prefix", "moved"]);
    install.current_dir(folder).succeeds();
    let project = folder.join("CMakeLists.txt");
    fs::write(&project, read(&project).replace(" 0.1 ", " 99.0 ")).unwrap();
    assert_has(&configure.output().stderr, &format!("version: {VERSION}"));
}

#[test]
fn a_mistake_is_named_and_installs_nothing() {
    let folder = folder();
    for (arguments, status, message) in [
        ("--prefx=x", 2, "unknown argument '--prefx'"),
        ("--prefix", 2, "--prefix needs a folder"),
        ("--prefix=", 2, "--prefix needs a folder"),
        ("--prefix,--no-command", 2, "--prefix needs a folder"),
        ("--prefix=x,--libdir=../lib", 2, "is not under the prefix"),
        ("--prefix=a b", 2, "cannot hold the path"),
        ("--prefix=/dev/null/x", 1, "cannot write to /dev/null/x/lib"),
        (
            "--prefix=x,--from=absent",
            1,
            "absent/libtapmalloc.so is missing",
        ),
    ] {
        let install = installer().arg("--prefix=x").args(arguments.split(','));
        let outcome = install.current_dir(&folder).output();
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
        assert_has(&outcome.stderr, message);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{outcome}");
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <("$0" completions bash)
            COMP_WORDS=(tapmalloc {words}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _tapmalloc tapmalloc "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo -n "${{COMPREPLY[*]}}""#
        );
        Run::new("bash")
            .args(["-c", &script, COMMAND])
            .succeeds()
            .stdout
    };
    assert_eq!(complete("re"), "record report");
    assert_eq!(complete("record --sa"), "--sample");
    assert_eq!(complete("run --hooks p"), "patch");
}

#[test]
fn the_man_page_renders_with_every_command_flag_and_variable() {
    let render = r#"set -o pipefail; "$0" manual | groff -man -ww -Tascii -P-cbou -rLL=999n"#;
    let outcome = Run::new("bash").args(["-c", render, COMMAND]).succeeds();
    assert_eq!(outcome.stderr, "");
    for command in commands().iter().filter(|command| *command != "help") {
        assert_has(&outcome.stdout, &format!("tapmalloc {command}"));
        let arguments = arguments(command).join(" ");
        for flag in arguments.split(' ').filter(|word| word.starts_with("--")) {
            assert_has(&outcome.stdout, flag);
        }
    }
    assert_has(&outcome.stdout, "caught: none, reloc, patch, bistro");
    for setting in &tapmalloc::internal::SETTINGS {
        assert_has(&outcome.stdout, setting.name);
    }
}
