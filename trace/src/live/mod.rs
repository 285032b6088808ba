//! Asking a running heap: its statistics, and a snapshot of its profile.
//!
//! A heap does nothing to be asked. It has a [`Directory`] of where its counters are, and whoever can
//! read its memory adds them up: the process itself under the heap's locks, or the command from outside,
//! with none. So any bytes may be read, and must lead to no panic and no endless loop.
//!
//! | Module | Its job |
//! |---|---|
//! | `memory` | Reads the heap's process. |
//! | `directory` | What a heap publishes. |
//! | `survey` | Adds counters up to statistics. |
//! | `snapshot` | Copies a profile, and charges its samples to stacks. |
//! | `pprof` | Writes a snapshot for `pprof`. |

#![allow(unsafe_code)]

mod directory;
mod memory;
mod pprof;
mod snapshot;
mod survey;

pub use self::directory::{
    Allocated, ArenaLayout, CLASSES, CacheLayout, ClassLayout, Counters, Directory, LEASE_MS,
    MOST_SAMPLES, Request, Sample, Samples, Shape, Status,
};
pub use self::memory::{Memory, Plain};
pub use self::pprof::{Line, Names, write_pprof};
pub use self::snapshot::{COLUMNS, Snapshot, Values};
pub use self::survey::{ClassFigures, Figures, Survey};
