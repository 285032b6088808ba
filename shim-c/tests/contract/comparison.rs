//! Runs someone else's program on glibc and on tapmalloc, and compares the results.
//!
//! A witness library is preloaded too. It logs whose `malloc` each process got, so that a run which
//! fell back to glibc cannot pass for one on tapmalloc.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tapmalloc_harness::{Allocator, Run, scratch};

use crate::support::library;

/// The variables under which a program runs on tapmalloc.
pub type Variables = &'static [(&'static str, &'static str)];

/// One run of a workload, with a folder of its own.
pub struct Trial {
    pub folder: PathBuf,
    log: PathBuf,
    /// None on glibc.
    variables: Option<Variables>,
}

impl Trial {
    /// Runs `program` in this trial's folder and on its allocator.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        let run = Run::new(program)
            .current_dir(&self.folder)
            .time_limit(Duration::from_secs(900));
        let run = match self.variables {
            // Named first, libc also beats an allocator that the program links, as Redis does.
            None => run.preload("libc.so.6"),
            Some(variables) => {
                let set = |run: Run, (name, value): &(&str, &str)| run.env(name, value);
                variables.iter().fold(run.on(Allocator::Tapmalloc), set)
            }
        };
        run.preload(library("witness.c"))
            .env("WITNESS_LOG", &self.log)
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

/// Runs `workload` on glibc, and on tapmalloc under each set of `variables`. The results must be
/// the same, and the programs in `served` must have run on tapmalloc.
#[track_caller]
pub fn compare(
    name: &str,
    served: &[&str],
    variables: &[Variables],
    workload: impl Fn(&Trial) -> String,
) {
    let base = scratch(name);
    let run = |number: usize, variables: Option<Variables>| {
        let folder = base.join(number.to_string());
        fs::create_dir(&folder).unwrap();
        let trial = Trial {
            log: folder.with_extension("log"),
            folder,
            variables,
        };
        let result = workload(&trial);
        for program in served {
            assert_eq!(
                trial.served(program),
                variables.is_some(),
                "{program}'s malloc"
            );
        }
        result
    };
    let expected = run(0, None);
    assert!(
        !expected.is_empty(),
        "the workload gives nothing to compare"
    );
    for (index, variables) in variables.iter().enumerate() {
        let result = run(index + 1, Some(variables));
        let difference = result
            .lines()
            .zip(expected.lines())
            .find(|(ours, glibc)| ours != glibc);
        assert_eq!(difference, None, "ours, then glibc's, with {variables:?}");
        assert_eq!(result.len(), expected.len(), "with {variables:?}");
    }
}
