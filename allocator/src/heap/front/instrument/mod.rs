//! The heap's calls while an instrument is on: checking, perturbing, counting, sampling or events.
//!
//! [`general`] serves every mode. Checking alone and sampling alone are meant to be left on, so each
//! has a short cut for cached blocks, which leaves to `general` whatever is out of the ordinary.

pub(super) mod checked;
mod events;
pub(super) mod general;
pub(super) mod sampled;
pub(super) mod scrub;
mod stale;
