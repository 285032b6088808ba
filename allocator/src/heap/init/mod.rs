//! Start-up, changes of settings, thread exit and `fork`.

mod background;
mod change;
mod fork;
mod load;
mod start;

pub(crate) use self::change::{follow_setting, set_parameter};
pub use self::fork::at_relocation;
pub(crate) use self::start::{start, with_cache};
