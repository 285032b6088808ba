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

/// Explores the schedules with up to three preemptions, unless `LOOM_MAX_PREEMPTIONS` says more.
fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(body);
}
