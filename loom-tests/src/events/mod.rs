//! Subscribing, delivering and unsubscribing; the in-flight signal; queued delivery.

#[path = "../../../allocator/src/event/registry.rs"]
mod registry;
#[path = "../../../allocator/src/event/ring.rs"]
mod ring;
#[path = "../../../allocator/src/event/seats.rs"]
mod seats;

mod delivery;
mod in_flight;
mod queue;

use crate::model;
