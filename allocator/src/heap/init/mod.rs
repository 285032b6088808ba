//! Start-up, thread exit and `fork`.

mod fork;
mod lifecycle;

pub(crate) use self::lifecycle::{set_parameter, with_cache};
