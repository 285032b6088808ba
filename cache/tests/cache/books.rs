//! Look-up, reference counts and eviction, against a registrar that keeps books.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::{ptr, thread};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tapmalloc::device::SoftwareBuffer;
use tapmalloc::events::{self, Event, Kind};
use tapmalloc_cache::{Error, Invalidation, Options, Registrar, RegistrationCache, SetupError};
use tapmalloc_harness::Allocator;

use crate::alone;

/// A whole number of pages on any machine.
const UNIT: usize = 64 << 10;
const REFUSED: usize = 1000;
const PANICS: usize = 1001;

/// The number of registrations so far, and the live ones.
#[derive(Clone, Default)]
pub(crate) struct Books(Arc<Mutex<(usize, Live)>>);

type Live = BTreeMap<usize, Range<usize>>;

impl Books {
    pub(crate) fn live(&self) -> Live {
        self.0.lock().unwrap().1.clone()
    }
}

impl Registrar for Books {
    type Key = usize;
    type Error = &'static str;

    fn register(&self, pages: Range<usize>) -> Result<usize, &'static str> {
        match pages.start / UNIT {
            REFUSED => return Err("refused"),
            PANICS => panic::resume_unwind(Box::new(())),
            _ => {}
        }
        let (count, live) = &mut *self.0.lock().unwrap();
        *count += 1;
        live.insert(*count, pages);
        Ok(*count)
    }

    fn deregister(&self, key: usize, pages: Range<usize>) {
        assert_eq!(self.0.lock().unwrap().1.remove(&key), Some(pages));
    }
}

fn manual(options: Options) -> (RegistrationCache<Books>, Books) {
    let (books, options) = (Books::default(), options.invalidation(Invalidation::Manual));
    (
        RegistrationCache::new(books.clone(), options).unwrap(),
        books,
    )
}

fn at(unit: usize) -> *const u8 {
    ptr::without_provenance(unit * UNIT)
}

fn key(cache: &RegistrationCache<Books>, unit: usize, units: usize) -> usize {
    *cache.get(at(unit), units * UNIT).unwrap().key()
}

#[test]
fn a_part_hits_and_a_larger_range_takes_the_place_of_its_parts() {
    let (cache, books) = manual(Options::new());
    assert_eq!(
        [key(&cache, 1, 4), key(&cache, 2, 1), key(&cache, 4, 2)],
        [1, 1, 2]
    );
    assert_eq!([key(&cache, 1, 8), key(&cache, 2, 1)], [3, 3]);
    assert_eq!(books.live(), BTreeMap::from([(3, UNIT..9 * UNIT)]));
}

#[test]
fn eviction_spares_what_is_held_and_what_was_just_used() {
    let (cache, books) = manual(Options::new().byte_limit(3 * UNIT));
    let held = cache.get(at(1), UNIT).unwrap();
    assert_eq!([2, 3, 2, 4].map(|unit| key(&cache, unit, 1)), [2, 3, 2, 4]);
    assert_eq!(Vec::from_iter(books.live().into_keys()), [1, 2, 4]);
    assert_eq!(
        (cache.stats().evictions, cache.stats().bytes),
        (1, 3 * UNIT)
    );
    let too_big = cache.get(at(10), 4 * UNIT).unwrap();
    assert!(held.is_cached() && !too_big.is_cached());
    drop(too_big);
    assert_eq!(Vec::from_iter(books.live().into_keys()), [1, 2, 4]);
}

#[test]
fn a_stale_registration_lasts_until_its_last_holder_drops() {
    let (cache, books) = manual(Options::new());
    let first = cache.get(at(1), 1).unwrap();
    let second = first.clone();
    cache.invalidate(at(1), 1);
    assert_eq!(key(&cache, 1, 1), 2);
    drop(first);
    assert!(books.live().contains_key(second.key()));
    drop(second);
    assert_eq!(Vec::from_iter(books.live().into_keys()), [2]);
}

#[test]
fn failures_leave_nothing_behind() {
    let (cache, _) = manual(Options::new());
    for size in [0, usize::MAX, usize::MAX - UNIT] {
        assert_eq!(cache.get(at(1), size).unwrap_err(), Error::BadRange);
    }
    assert_eq!(
        cache.get(at(REFUSED), 1).unwrap_err(),
        Error::Refused("refused")
    );
    assert!(panic::catch_unwind(AssertUnwindSafe(|| key(&cache, PANICS, 1))).is_err());
    assert_eq!((cache.stats().count, key(&cache, 1, 1)), (0, 1));
}

#[test]
fn threads_never_hold_a_wrong_or_dead_registration() {
    let (cache, books) = manual(Options::new().count_limit(4));
    thread::scope(|scope| {
        for seed in 1..5 {
            let (cache, books) = (&cache, &books);
            scope.spawn(move || {
                for step in 0..20_000 {
                    let unit = 1 + step * seed / 7 % 9;
                    let found = cache.get(at(unit), UNIT).unwrap();
                    let pages = books.0.lock().unwrap().1[found.key()].clone();
                    assert_eq!(pages, unit * UNIT..(unit + 1) * UNIT);
                    if step % 16 == seed {
                        cache.invalidate(at(unit), 1);
                        assert_ne!(key(cache, unit, 1), *found.key());
                    }
                }
            });
        }
    });
    cache.clear();
    assert_eq!(books.live(), BTreeMap::new());
}

#[test]
fn freeing_device_memory_invalidates() {
    alone(&["patch"], &[Allocator::Tapmalloc], |_| {
        for invalidation in [Invalidation::Hooks, Invalidation::Backstop] {
            let options = Options::new().invalidation(invalidation);
            let cache = RegistrationCache::new(Books::default(), options).unwrap();
            let buffer = SoftwareBuffer::new(0, UNIT).unwrap();
            assert!(cache.get(buffer.address(), UNIT).unwrap().is_cached());
            drop(buffer);
            assert_eq!(
                (cache.stats().invalidations, cache.registrar().live().len()),
                (1, 0)
            );
        }
    });
}

#[test]
fn without_hooks_there_is_no_cache_unless_the_program_emits() {
    alone(&["none"], &[Allocator::Glibc], |_| {
        let refusal = RegistrationCache::new(Books::default(), Options::new()).unwrap_err();
        assert!(matches!(refusal, SetupError::Hooks(_)));
        assert!(refusal.to_string().contains("TAPMALLOC_MMAP_HOOK_MODE"));
        let options = Options::new().invalidation(Invalidation::Events);
        let cache = RegistrationCache::new(Books::default(), options).unwrap();
        assert_eq!([key(&cache, 1, 1), key(&cache, 1, 1)], [1, 1]);
        events::emit(Event::new(Kind::VM_UNMAPPED, at(1).cast_mut().cast(), 1)).unwrap();
        assert_eq!(key(&cache, 1, 1), 2);
    });
}

#[test]
fn a_child_neither_uses_nor_ends_its_parents_registrations() {
    alone(&["patch"], &[Allocator::Glibc], |_| {
        let (cache, books) = manual(Options::new());
        assert_eq!([key(&cache, 1, 1), key(&cache, 1, 1)], [1, 1]);
        let mut status = -1;
        // SAFETY: no other thread is at work, and the child only exits.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let is_refused = cache.get(at(1), 1).err() == Some(Error::Forked);
                drop(cache);
                let is_new_one_fine = key(&manual(Options::new()).0, 1, 1) == 1;
                libc::_exit((!(is_refused && is_new_one_fine && books.live().len() == 1)).into());
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        assert_eq!(status, 0);
    });
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_sequence_keeps_the_books(
        steps in prop::collection::vec((0..8, 1..40_usize, 1..12_usize), 1..100),
    ) {
        let (cache, books) = manual(Options::new().byte_limit(24 * UNIT).count_limit(6));
        let (mut held, mut spoiled) = (Vec::new(), Vec::new());
        for (action, unit, units) in steps {
            let range = unit * UNIT..(unit + units) * UNIT;
            let before = books.live();
            if action < 2 {
                let overlaps = |it: &Range<usize>| it.start < range.end && range.start < it.end;
                spoiled.extend(before.iter().filter(|it| overlaps(it.1)).map(|it| *it.0));
                cache.invalidate(at(unit), range.len());
            } else if action == 2 {
                held.clear();
            } else {
                let covers = |it: &Range<usize>| it.start <= range.start && range.end <= it.end;
                let found = cache.get(at(unit), range.len()).unwrap();
                prop_assert!(covers(&books.live()[found.key()]) && !spoiled.contains(found.key()));
                let could_hit = before.iter().any(|it| covers(it.1) && !spoiled.contains(it.0));
                prop_assert_eq!(before.contains_key(found.key()), could_hit);
                spoiled.extend((!found.is_cached()).then_some(*found.key()));
                held.extend((action == 3).then_some(found));
            }
            let (stats, mut live) = (cache.stats(), books.live());
            prop_assert!(stats.bytes <= 24 * UNIT && stats.count <= 6);
            prop_assert!(held.iter().all(|it| live.contains_key(it.key())));
            live.retain(|key, _| held.iter().all(|it| it.key() != key));
            prop_assert!(live.keys().all(|key| !spoiled.contains(key)));
            prop_assert!(live.values().map(Range::len).sum::<usize>() <= stats.bytes);
        }
        drop(held);
        drop(cache);
        prop_assert!(books.live().is_empty());
    }
}
