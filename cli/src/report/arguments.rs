//! The options of `tapmalloc report`.

use std::path::PathBuf;

use crate::units;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace, from `tapmalloc record`
    pub trace: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Write an interactive page, as one file that needs no network
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "diff", "top", "stacks"])]
    pub html: Option<PathBuf>,
    /// Show what changed since an older trace
    #[arg(long, value_name = "OLD")]
    pub diff: Option<PathBuf>,
    /// Exit with 1 if more than this leaked (with --diff: more than in OLD)
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    pub max_leaked: Option<u64>,
    /// Leave out the leaks named in a LeakSanitizer suppression file; may be repeated
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Report the blocks that libc and libstdc++ keep until exit as leaks too
    #[arg(long)]
    pub no_builtin_suppressions: bool,
    /// How many call sites to list in each section
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,
    /// How many stacks to list under each call site
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub stacks: usize,
}
