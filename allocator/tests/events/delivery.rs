use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tapmalloc::events::{self, Error, Event, Flags, Kind, Subscriber, Subscription};

use crate::{Notes, PAGE, QUIET, at, emit, turn};

#[test]
fn handlers_run_by_priority_and_then_by_age() {
    let (_turn, notes) = (turn(), Notes::new());
    let listen = |name: char, priority| {
        let notes = notes.clone();
        let subscriber = Subscriber::new(QUIET).priority(priority);
        subscriber.listen(move |_| notes.add(name)).unwrap()
    };
    let gone = listen('x', 0);
    let _first = [('e', i32::MAX), ('c', 0), ('a', i32::MIN), ('b', -1)].map(|(n, p)| listen(n, p));
    // The next one gets the lowest slot, and must still come after its elder.
    drop(gone);
    let _last = listen('d', 0);
    emit(PAGE);
    assert_eq!(String::from_iter(notes.take()), "abcde");
}

#[test]
fn bad_requests_are_refused() {
    let _turn = turn();
    let refusal = |subscriber: Subscriber| subscriber.listen(|_| ()).unwrap_err();
    let unknown = Kind::from_bits(1 << 30);
    assert_eq!(refusal(Subscriber::new(Kind::NONE)), Error::NoKinds);
    assert_eq!(
        refusal(Subscriber::new(QUIET | unknown)),
        Error::UnknownKinds(unknown)
    );
    assert_eq!(
        refusal(Subscriber::new(QUIET).existing()),
        Error::UnsuitableKinds(QUIET)
    );
    for kinds in [Kind::MUNMAP, Kind::ALLOC | Kind::FREE] {
        let error = events::emit(Event::new(kinds, at(PAGE), 1)).unwrap_err();
        assert_eq!(error, Error::UnsuitableKinds(kinds));
    }
}

#[test]
fn one_subscriber_too_many_is_refused_and_its_closure_dropped() {
    let (_turn, owner) = (turn(), Arc::new(()));
    let listen = || {
        let held = Arc::clone(&owner);
        events::subscribe(QUIET, move |_| drop(Arc::clone(&held)))
    };
    let mut all: Vec<_> = (0..64).map(|_| listen().unwrap()).collect();
    assert_eq!(listen().unwrap_err(), Error::TooManySubscribers);
    assert_eq!(Arc::strong_count(&owner), 65);
    all.pop();
    all.push(listen().unwrap());
    drop(all);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn emitted_pages_are_rounded_out_and_in_flight_until_the_result_drops() {
    let (_turn, notes) = (turn(), Notes::new());
    let heard = notes.clone();
    let _subscription = events::subscribe(Kind::VM_UNMAPPED, move |event| {
        if event.flags == Flags::EXTERNAL {
            let in_flight = events::release_in_flight(event.address, 1);
            heard.add((event.address.addr(), event.size, in_flight));
        }
    });
    let release = events::emit(Event::new(Kind::VM_UNMAPPED, at(PAGE + 1), PAGE - 2)).unwrap();
    assert_eq!(notes.take(), [(PAGE, PAGE, true)]);
    let in_flight = |address| events::release_in_flight(at(address), 1);
    assert_eq!(
        [PAGE - 1, PAGE, 2 * PAGE - 1, 2 * PAGE].map(in_flight),
        [false, true, true, false]
    );
    drop(release);
    assert!(!in_flight(PAGE));
}

#[test]
fn dropping_waits_for_its_own_calls_and_no_others() {
    let _turn = turn();
    let (entered, entry) = mpsc::channel();
    let (gate, finished) = (Arc::new(Barrier::new(2)), Arc::new(AtomicBool::new(false)));
    let slow = events::subscribe(QUIET, {
        let (gate, finished) = (Arc::clone(&gate), Arc::clone(&finished));
        move |_| {
            entered.send(()).unwrap();
            gate.wait();
            thread::sleep(Duration::from_millis(30));
            finished.store(true, SeqCst);
        }
    });
    let behind = events::subscribe(QUIET, |_| unreachable!("called after its end"));
    let caller = thread::spawn(|| drop(emit(PAGE)));
    entry.recv().unwrap();
    drop(behind);
    gate.wait();
    drop(slow);
    assert!(finished.load(SeqCst));
    caller.join().unwrap();
}

#[test]
fn a_closure_that_ends_its_own_subscription_outlives_the_call() {
    let (_turn, notes) = (turn(), Notes::new());
    let own: Arc<Mutex<Option<Subscription>>> = Arc::default();
    let (held, heard) = (Arc::clone(&own), notes.clone());
    let subscription = events::subscribe(QUIET, move |_| {
        drop(held.lock().unwrap().take());
        heard.add(Arc::strong_count(&held));
    });
    *own.lock().unwrap() = Some(subscription.unwrap());
    emit(PAGE);
    emit(PAGE);
    assert_eq!(notes.take(), [2]);
    drop(events::subscribe(QUIET, |_| ()));
    assert_eq!(Arc::strong_count(&own), 1);
}

#[test]
fn more_threads_than_reader_slots_can_be_in_a_handler_at_once() {
    const THREADS: usize = 300;
    let (_turn, calls) = (turn(), Arc::new(AtomicUsize::new(0)));
    let (all_inside, counted) = (Barrier::new(THREADS), Arc::clone(&calls));
    let _subscription = events::subscribe(QUIET, move |event| {
        all_inside.wait();
        if events::release_in_flight(event.address, 1) {
            counted.fetch_add(1, SeqCst);
        }
    });
    thread::scope(|scope| {
        for thread in 1..=THREADS {
            scope.spawn(move || drop(emit(thread * PAGE)));
        }
    });
    assert_eq!(calls.load(SeqCst), THREADS);
    assert!(!events::release_in_flight(at(0), THREADS * PAGE));
}

#[test]
fn existing_mappings_come_before_subscribing_returns() {
    let (_turn, notes) = (turn(), Notes::new());
    let places = [(&raw const notes).addr(), (turn as *const ()).addr()];
    let heard = notes.clone();
    let _subscription = Subscriber::new(Kind::VM_MAPPED)
        .existing()
        .listen(move |event| {
            let range = event.address.addr()..event.address.addr() + event.size;
            if event.flags.contains(Flags::EXISTING) {
                places
                    .iter()
                    .filter(|it| range.contains(it))
                    .for_each(|&it| heard.add(it));
            }
        });
    assert_eq!(notes.take(), [places[1], places[0]]);
}
