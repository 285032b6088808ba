//! Start-up, thread exit and `fork`.

mod background;
mod fork;
mod load;
mod start;

pub use self::fork::at_relocation;
pub(crate) use self::start::{set_parameter, start, with_cache};
