//! Hooks in a Rust program that keeps the system's allocator.

#![allow(unsafe_code)]

use std::{io, ptr};

use memmap2::{MmapMut, RemapOptions, UncheckedAdvice};
use tapmalloc::events::{self, Event, Kind, Subscriber, Subscription};
use tapmalloc::hooks::{self, Mode, orig};

use crate::{Notes, PAGE, turn};

/// Wraps `handler` so that it hears only the calling thread.
fn here(handler: impl Fn(&mut Event) + Send + Sync) -> impl Fn(&mut Event) + Send + Sync {
    // SAFETY: `pthread_self` has no preconditions.
    let identity = || unsafe { libc::pthread_self() };
    let this_thread = identity();
    move |event| {
        if identity() == this_thread {
            handler(event);
        }
    }
}

fn listen(
    subscriber: Subscriber,
    handler: impl Fn(&mut Event) + Send + Sync + 'static,
) -> Subscription {
    let handler = here(handler);
    subscriber
        .listen(move |event| handler(&mut { *event }))
        .unwrap()
}

#[test]
fn a_third_party_crate_is_heard_while_its_pages_hold_their_data() {
    let (_turn, notes) = (turn(), Notes::new());
    let heard = notes.clone();
    let _subscription = listen(
        Subscriber::new(Kind::VM_MAPPED | Kind::VM_UNMAPPED),
        move |event| {
            // Taking notes may grow libc's heap.
            if ![PAGE, 2 * PAGE].contains(&event.size) {
                return;
            }
            // SAFETY: this thread's other events are about the map below, and come while it exists.
            let first = unsafe { event.address.cast::<u8>().read_volatile() };
            heard.add((event.kind, event.cause, event.size, first));
        },
    );
    let mut map = MmapMut::map_anon(PAGE).unwrap();
    map[0] = 1;
    // SAFETY: nothing borrows the map.
    unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) }.unwrap();
    map[0] = 2;
    // SAFETY: nothing borrows the map, so it may move.
    unsafe { map.remap(2 * PAGE, RemapOptions::new().may_move(true)) }.unwrap();
    map[0] = 3;
    drop(map);
    let expected = [
        (Kind::VM_MAPPED, Kind::MMAP, PAGE, 0),
        (Kind::VM_UNMAPPED, Kind::MADVISE, PAGE, 1),
        (Kind::VM_UNMAPPED, Kind::MREMAP, PAGE, 2),
        (Kind::VM_MAPPED, Kind::MREMAP, 2 * PAGE, 2),
        (Kind::VM_UNMAPPED, Kind::MUNMAP, 2 * PAGE, 3),
    ];
    assert_eq!(notes.take(), expected);
}

#[test]
fn an_interceptor_changes_arguments_and_a_listener_cannot() {
    let (_turn, notes) = (turn(), Notes::new());
    let early = Subscriber::new(Kind::MMAP).priority(-1);
    // SAFETY: the caller gets all that it asked for.
    let _doubling = unsafe { early.intercept(here(|call| call.size *= 2)) }.unwrap();
    // SAFETY: changes from priority 0 on do not count.
    let _late = unsafe { Subscriber::new(Kind::MMAP).intercept(|call| call.result = 8) }.unwrap();
    let heard = notes.clone();
    let _last = listen(Subscriber::new(Kind::MMAP).priority(1), move |call| {
        heard.add((call.size, call.result.cast_unsigned()));
    });
    let map = MmapMut::map_anon(PAGE).unwrap();
    assert_eq!(notes.take(), [(2 * PAGE, map.as_ptr().addr())]);
    // SAFETY: the second half was mapped too.
    unsafe { map.as_ptr().add(2 * PAGE - 1).read_volatile() };
}

#[test]
fn an_interceptor_can_fail_a_call() {
    let _turn = turn();
    let refuse = here(|call| call.supply_result(-1, libc::EDQUOT));
    // SAFETY: any `mmap` may fail.
    let _refusing = unsafe { Subscriber::new(Kind::MMAP).priority(-1).intercept(refuse) }.unwrap();
    let error = MmapMut::map_anon(PAGE).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded);
}

#[test]
fn orig_calls_raise_nothing() {
    let (_turn, notes) = (turn(), Notes::new());
    let (heard, kinds) = (notes.clone(), Kind::from_bits(0x3ff));
    let _subscription = listen(Subscriber::new(kinds), move |event| heard.add(event.kind));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the pages are this test's own.
    unsafe {
        let pages = orig::mmap(ptr::null_mut(), 3 * PAGE, libc::PROT_READ, flags, -1, 0);
        assert_eq!(orig::madvise(pages, PAGE, libc::MADV_DONTNEED), 0);
        assert_eq!(
            orig::mremap(pages, 3 * PAGE, 2 * PAGE, 0, ptr::null_mut()),
            pages
        );
        assert_eq!(orig::munmap(pages, PAGE), 0);
        assert_eq!(notes.take(), []);
        assert_eq!(libc::munmap(pages.byte_add(PAGE), PAGE), 0);
    }
    assert_eq!(notes.take(), [Kind::VM_UNMAPPED, Kind::MUNMAP]);
}

#[test]
fn the_health_check_sees_the_hooked_routes_and_explains_the_rest() {
    let _turn = turn();
    let health = hooks::check().unwrap();
    assert_eq!(Ok(health.mode()), hooks::install());
    let unseen = health.routes().iter().filter(|route| !route.is_seen());
    let expected: &[&str] = match health.mode() {
        Mode::Reloc => &["libc_internal", "inline_syscall"],
        _ => &["inline_syscall"],
    };
    assert_eq!(
        Vec::from_iter(unseen.map(|route| route.name())),
        expected,
        "{health}"
    );
    let reason = health.route("inline_syscall").unwrap().reason().unwrap();
    assert!(health.to_string().contains(reason));
}

#[test]
fn only_events_about_pages_can_be_external() {
    let refusal = hooks::set_external(Kind::MUNMAP | Kind::VM_UNMAPPED);
    assert_eq!(refusal, Err(events::Error::UnsuitableKinds(Kind::MUNMAP)));
}
