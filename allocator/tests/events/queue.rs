use tapmalloc::events::{Error, Flags, Kind, Queue};

use crate::{PAGE, QUIET, emit, turn};

fn drain(queue: &mut Queue) -> Vec<(usize, usize, Flags)> {
    let mut releases = Vec::new();
    queue.drain(|event| {
        assert_eq!(event.kind, QUIET);
        releases.push((event.address.addr(), event.size, event.flags));
    });
    releases
}

#[test]
fn each_release_comes_out_once_lap_after_lap() {
    let _turn = turn();
    let mut queue = Queue::new(QUIET, 3).unwrap();
    for lap in 0..10 {
        let addresses = [1, 2, 3].map(|page| (lap + page) * PAGE);
        addresses.iter().for_each(|&address| drop(emit(address)));
        assert_eq!(
            drain(&mut queue),
            addresses.map(|it| (it, PAGE, Flags::NONE))
        );
    }
    assert_eq!(drain(&mut queue), []);
}

#[test]
fn a_full_queue_reports_everything_and_then_recovers() {
    let _turn = turn();
    let mut queue = Queue::new(QUIET | Kind::FREE, 2).unwrap();
    (1..=3).for_each(|page| drop(emit(page * PAGE)));
    assert_eq!(
        drain(&mut queue).last(),
        Some(&(0, usize::MAX, Flags::OVERFLOW))
    );
    emit(PAGE);
    assert_eq!(drain(&mut queue), [(PAGE, PAGE, Flags::NONE)]);
}

#[test]
fn bad_queues_are_refused() {
    let refusal = |kinds, capacity| Queue::new(kinds, capacity).unwrap_err();
    assert_eq!(refusal(Kind::MMAP, 1), Error::UnsuitableKinds(Kind::MMAP));
    for capacity in [usize::MAX, 1 << 62, 1 << 55] {
        assert_eq!(refusal(QUIET, capacity), Error::OutOfMemory);
    }
}
