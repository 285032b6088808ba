//! The options that choose a range of time.

use anyhow::{Result, ensure};

use crate::analysis::TimeRange;
use crate::reader::Trace;
use crate::units;

#[derive(clap::Args, Clone)]
pub struct RangeOptions {
    /// Begin at this time since the start of the recording, such as 1.4s or 250ms
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    from: Option<u64>,
    /// End at this time since the start of the recording
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    to: Option<u64>,
}

impl RangeOptions {
    pub fn get(&self) -> Result<TimeRange> {
        // `--from 0` asks for a range too, and so for what grew in it.
        let to = self.to.unwrap_or(u64::MAX - u64::from(self.from.is_some()));
        let from = self.from.unwrap_or(0);
        ensure!(from < to, "the range is empty: --to must be after --from");
        Ok(TimeRange { from, to })
    }

    /// Fails if the range begins after the end of `trace`, which has been replayed.
    pub fn check(&self, trace: &Trace) -> Result<()> {
        let (from, end) = (self.from.unwrap_or(0), trace.catalog.run_time);
        ensure!(
            from <= end,
            "--from is after the end of {}, which lasts {}",
            trace.head().path.display(),
            units::duration(end as f64)
        );
        Ok(())
    }
}
