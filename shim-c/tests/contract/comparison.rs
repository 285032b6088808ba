//! Runs someone else's program on glibc and on tapmalloc, and compares the results.
//!
//! A witness library is preloaded too. It logs whose `malloc` each process got, so that a run which
//! fell back to glibc cannot pass for one on tapmalloc.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tapmalloc_harness::{Allocator, Build, Run, asserting_library, scratch};

use crate::support::{file, library};

const MODE: &str = "TAPMALLOC_MMAP_HOOK_MODE";

/// Whose `malloc` a program gets, and how.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Glibc,
    /// tapmalloc, preloaded, with these variables.
    Preloaded(&'static [(&'static str, &'static str)]),
    /// tapmalloc, preloaded, in the build that asserts its invariants.
    Asserting,
    /// tapmalloc as a dependency of the witness, and so behind libc, from which it takes over.
    Takeover,
}

pub const HOOK_MODES: &[Setup] = &[
    Setup::Preloaded(&[(MODE, "none")]),
    Setup::Preloaded(&[(MODE, "reloc")]),
    Setup::Preloaded(&[(MODE, "patch")]),
    Setup::Takeover,
];

/// One run of a workload, with a folder of its own.
pub struct Trial {
    pub folder: PathBuf,
    log: PathBuf,
    pub setup: Setup,
}

impl Trial {
    /// Runs `program` in this trial's folder and on its allocator.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        let run = Run::new(program)
            .current_dir(&self.folder)
            .time_limit(Duration::from_secs(900));
        let (run, witness) = (run.env("WITNESS_LOG", &self.log), library("witness.c"));
        match self.setup {
            // Named first, libc also beats an allocator that the program links, as Redis does.
            Setup::Glibc => run.preload("libc.so.6").preload(witness),
            Setup::Preloaded(variables) => {
                let set = |run: Run, (name, value): &(&str, &str)| run.env(name, value);
                let run = run.on(Allocator::Tapmalloc).preload(witness);
                variables.iter().fold(run, set)
            }
            Setup::Asserting => run.preload(asserting_library()).preload(witness),
            Setup::Takeover => {
                let witness = Build::shared_object(file("programs/witness.c")).link_tapmalloc();
                let run = run.preload(witness.compile()).preload("libc.so.6");
                run.env(MODE, "reloc")
            }
        }
    }

    /// Whether each process whose name starts with `program` got its `malloc` from tapmalloc.
    fn served(&self, program: &str) -> bool {
        let log = fs::read_to_string(&self.log).expect("the witness ran");
        let entries = log.lines().filter_map(|line| line.split_once(' '));
        let mut entries = entries
            .filter(|(_, name)| name.starts_with(program))
            .peekable();
        assert!(entries.peek().is_some(), "{program} did not run:\n{log}");
        entries.all(|(allocator, _)| allocator == "tapmalloc")
    }
}

/// Runs `workload` on glibc, and on tapmalloc in each of `setups`. The results must be
/// the same, and the programs in `served` must have run on tapmalloc.
#[track_caller]
pub fn compare(name: &str, served: &[&str], setups: &[Setup], workload: impl Fn(&Trial) -> String) {
    let base = scratch(name);
    let run = |number: usize, setup: Setup| {
        let folder = base.join(number.to_string());
        fs::create_dir(&folder).unwrap();
        let trial = Trial {
            log: folder.with_extension("log"),
            folder,
            setup,
        };
        let result = workload(&trial);
        for program in served {
            assert_eq!(
                trial.served(program),
                setup != Setup::Glibc,
                "{program}'s malloc with {setup:?}"
            );
        }
        result
    };
    let expected = run(0, Setup::Glibc);
    assert!(
        !expected.is_empty(),
        "the workload gives nothing to compare"
    );
    for (index, &setup) in setups.iter().enumerate() {
        let result = run(index + 1, setup);
        let difference = result
            .lines()
            .zip(expected.lines())
            .find(|(ours, glibc)| ours != glibc);
        assert_eq!(difference, None, "ours, then glibc's, with {setup:?}");
        assert_eq!(result.len(), expected.len(), "with {setup:?}");
    }
}
