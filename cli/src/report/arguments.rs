//! The options of `tapmalloc report`.

use std::path::PathBuf;

use crate::input::{ProcessOptions, RangeOptions};
use crate::units;

#[derive(clap::Args, Clone)]
pub struct Arguments {
    /// The trace, from `tapmalloc record`; several make one report
    #[arg(value_name = "TRACE", required = true)]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    pub processes: ProcessOptions,
    #[command(flatten)]
    pub range: RangeOptions,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Write an interactive page, as one file that needs no network
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "top", "stacks"])]
    pub html: Option<PathBuf>,
    /// Show what changed since an older trace
    #[arg(long, value_name = "OLD")]
    pub diff: Option<PathBuf>,
    /// Exit with 1 if more than this leaked (with --diff: more than in OLD)
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, conflicts_with_all = ["from", "to"])]
    pub max_leaked: Option<u64>,
    /// Exit with 1 if more than this was lost, and not still reachable (with --diff: more than in OLD)
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size, conflicts_with_all = ["from", "to"])]
    pub max_lost: Option<u64>,
    /// Exit with 1 if any stack leaks more than in OLD, whatever the others do
    #[arg(long, requires = "diff", conflicts_with_all = ["from", "to"])]
    pub no_new_leaks: bool,
    /// Leave out the leaks named in a LeakSanitizer suppression file; may be repeated
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Report the blocks that libc and libstdc++ keep until exit as leaks too
    #[arg(long)]
    pub no_builtin_suppressions: bool,
    /// Charge what this function allocates to its caller; * is any text; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    pub wrapper: Vec<String>,
    /// Keep well-known wrappers, such as xmalloc and zmalloc, as call sites
    #[arg(long)]
    pub no_builtin_wrappers: bool,
    /// How many call sites to list in each section
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,
    /// How many stacks to list under each call site
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub stacks: usize,
}

impl Arguments {
    /// The first option that asks for a verdict.
    pub fn limit(&self) -> Option<&'static str> {
        (self.max_leaked.map(|_| "--max-leaked"))
            .or(self.max_lost.map(|_| "--max-lost"))
            .or(self.no_new_leaks.then_some("--no-new-leaks"))
    }
}
