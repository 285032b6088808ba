//! Start-up, thread exit and `fork`.

mod background;
mod fork;
mod load;
mod start;

pub(crate) use self::start::{set_parameter, start, with_cache};
