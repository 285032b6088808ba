//! Subscribing, delivering and unsubscribing; the in-flight signal; queued delivery.

#[path = "../../../allocator/src/event/readers.rs"]
mod readers;
#[path = "../../../allocator/src/event/registry.rs"]
mod registry;
#[path = "../../../allocator/src/event/ring.rs"]
mod ring;

mod delivery;
mod in_flight;
mod queue;

use crate::model;
