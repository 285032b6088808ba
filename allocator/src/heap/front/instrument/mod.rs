//! The heap's calls while an instrument is on: checking, perturbing, counting, sampling or events.
//!
//! [`general`] serves every mode. Checking alone is meant to be left on, so it has short cuts for cached
//! blocks, which leave to `general` whatever is out of the ordinary. Sampling alone sends only its samples here.

pub(super) mod checked;
mod events;
pub(super) mod general;
pub(super) mod scrub;
mod stale;
