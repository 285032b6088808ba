//! The code in the manual.
//!
//! A Rust block with a `main` or a test is built as it stands. Any other block must be an excerpt
//! of a file that a test builds and runs: in `examples/`, or in the project that stands for a user's.

use std::fs;
use std::path::Path;

use tapmalloc_harness::{Build, Run, root};

use super::pages::{Block, pages};
use crate::support::{entries, file, read};

pub const LANGUAGES: [&str; 4] = ["c", "cmake", "rust", "toml"];

fn blocks() -> impl Iterator<Item = &'static Block> {
    let blocks = pages().iter().flat_map(|page| &page.blocks);
    blocks.filter(|block| LANGUAGES.contains(&block.language.as_str()))
}

fn is_whole(block: &Block) -> bool {
    block.language == "rust" && (block.code.contains("fn main(") || block.code.contains("#[test]"))
}

/// The statements and heads of `code`, without comments, blanks or what `…` stands for.
fn pieces(code: &str) -> Vec<String> {
    let mut parts = code.split("/*");
    let first = parts.next().unwrap().to_owned();
    let code = parts.fold(first, |code, part| code + part.split_once("*/").unwrap().1);
    let lines = code.lines().map(|line| line.split("//").next().unwrap());
    let pieces = lines.flat_map(|line| line.split_inclusive([';', '{', '}']));
    let pieces = pieces.map(|piece| piece.split_whitespace().collect::<String>());
    pieces.filter(|piece| piece != "…").collect()
}

#[test]
fn each_fragment_is_from_a_program_that_runs() {
    let files = entries(file("examples"))
        .into_iter()
        .chain(entries(file("project")));
    let programs: Vec<_> = files.map(|file| pieces(&read(file)).concat()).collect();
    let is_excerpt = |block: &Block, program: &str| {
        let rest = (pieces(&block.code).iter()).try_fold(program, |rest, piece| {
            Some(rest.split_once(piece.as_str())?.1)
        });
        rest.is_some()
    };
    let strays: Vec<_> = blocks()
        .filter(|block| !is_whole(block) && !programs.iter().any(|it| is_excerpt(block, it)))
        .map(|block| &block.place)
        .collect();
    assert!(
        strays.is_empty(),
        "no file in cli/tests/release/examples has the code at {strays:?}"
    );
}

#[test]
fn the_c_programs_run() {
    let doubles = Path::new("shim-c/tests/pinning/programs");
    let driver = Build::shared_object(doubles.join("cuda_driver.c")).name("libcuda.so.1");
    // The runtime opens the driver by that name.
    let driver = driver.flag("-Wl,-soname,libcuda.so.1").compile();
    let runtime = Build::shared_object(doubles.join("cuda_runtime.c"));
    let sources = entries(file("examples")).into_iter();
    let sources = sources.chain([root().join("shim-c/examples/health.c")]);
    for source in sources.filter(|source| source.extension().unwrap() == "c") {
        let build = Build::program(&source)
            .flag("-Wno-unused-parameter")
            .link_tapmalloc();
        let build = match source.file_stem().unwrap().to_str().unwrap() {
            "cuda" => build.flag(runtime.compile()),
            "ucx" => build.flags(["-lucs", "-lucm"]),
            _ => build,
        };
        Run::new(build.compile())
            .env("LD_LIBRARY_PATH", driver.parent().unwrap())
            .env("UCX_MEM_MMAP_HOOK_MODE", "none")
            .env("UCX_MEM_MALLOC_HOOKS", "no")
            .succeeds();
    }
}

/// Makes `folder` a package of its own, in which each Rust program is a binary or a test.
pub fn write_package(folder: &Path, dependencies: &str) {
    for kind in ["src/bin", "tests"] {
        fs::create_dir_all(folder.join(kind)).unwrap();
    }
    for block in blocks().filter(|block| is_whole(block)) {
        let name = block
            .place
            .to_lowercase()
            .replace(['/', '.', ':', '-'], "_");
        let kind = if block.code.contains("#[test]") {
            "tests"
        } else {
            "src/bin"
        };
        fs::write(folder.join(format!("{kind}/{name}.rs")), &block.code).unwrap();
    }
    for source in entries(file("examples")) {
        if source.extension().unwrap() == "rs" {
            fs::copy(
                &source,
                folder.join("src/bin").join(source.file_name().unwrap()),
            )
            .unwrap();
        }
    }
    let manifest = read(file("examples/Cargo.toml.in")).replace("@DEPENDENCIES@", dependencies);
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
}

pub fn run_package(cargo: Run, folder: &Path) {
    let cargo = cargo.current_dir(folder);
    cargo.clone().args(["test", "--test=*"]).succeeds();
    for source in entries(folder.join("src/bin")) {
        let name = source.file_stem().unwrap();
        cargo.clone().args(["run", "--bin"]).arg(name).succeeds();
    }
}
