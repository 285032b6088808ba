//! Picks a sample of blocks, for the heap profile and for a recorder that samples.
//!
//! `malloc` counts bytes down to the next sample point. A sample stays where it would have been, so that
//! it shows which pages such blocks pin. To have its free noticed, its granule is marked in the page map,
//! or its chunk loses its class; other frees pay nothing.
//!
//! | Module | Its job |
//! |---|---|
//! | `mapped` | Memory for the tables, straight from the kernel. |
//! | `rates` | The sample intervals, and which blocks they pick. |
//! | `samples` | The live samples, and their marks. |
//! | `profile` | Starts and stops, and keeps stacks. |
//! | `request` | Serves the command, which asks from outside. |
//! | `call` | What one call of the heap means for all those. |
//!
//! The profile's lock is taken before the samples', and both before the rest of the heap's.

mod call;
mod mapped;
pub(crate) mod profile;
mod rates;
mod request;
mod samples;

#[cfg(feature = "record")]
pub(crate) use self::call::HAS_LOST_RECORDED;
pub(crate) use self::call::{Sampled, Verdict};
pub(crate) use self::mapped::Mapped;
pub(crate) use self::rates::passes;
pub(crate) use self::request::{REQUEST, attend};
pub(crate) use self::samples::{SAMPLES, may_have};
