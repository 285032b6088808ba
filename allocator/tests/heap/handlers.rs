//! Event handlers that use the heap in every way, from the middle of each call that raises one.

use std::sync::{Arc, Mutex};

use tapmalloc::events::{self, Kind};

use crate::driver::{Driver, Script, assert_nothing_is_left};
use crate::seeded;

/// Runs scripts while a handler runs one of its own, a few steps at one event in `every`.
fn run_with_handler(seed: u64, kinds: Kind, every: usize) {
    let mut guest = Driver::default();
    (guest.shares_heap, guest.starts_no_thread) = (true, true);
    let script = Script(seeded(seed, 300_000).leak());
    let state = Arc::new(Mutex::new((guest, script, 0_usize)));
    let shared = Arc::clone(&state);
    let subscription = events::subscribe(kinds, move |_| {
        // The handler's own calls raise events too.
        let Ok(mut state) = shared.try_lock() else {
            return;
        };
        let (guest, script, count) = &mut *state;
        *count += 1;
        if count.is_multiple_of(every) && !script.is_over() {
            (0..script.below(12)).for_each(|_| guest.step(script));
            match script.below(8) {
                0 => _ = tapmalloc::trim(),
                1 => tapmalloc::check().unwrap(),
                2 => while guest.take(0).is_some() {},
                _ => {}
            }
        }
    });
    for seed in seed + 1..seed + 3 {
        let mut driver = Driver::default();
        (driver.shares_heap, driver.tunes) = (true, seed % 2 == 0);
        driver.run(Script(&seeded(seed, 8000)));
    }
    drop(subscription.unwrap());
    let (guest, _, count) = &mut *state.lock().unwrap();
    assert!(*count / every >= 20, "the handler saw only {count} events");
    guest.run(Script(&[]));
    assert_nothing_is_left();
}

isolated! {
    fn at_each_mapping(TAPMALLOC_MMAP_HOOK_MODE = "none", TAPMALLOC_TRIM_THRESHOLD = "0") {
        run_with_handler(7000, Kind::VM_MAPPED, 1);
    }

    fn at_each_release(TAPMALLOC_MMAP_HOOK_MODE = "none", TAPMALLOC_TRIM_THRESHOLD = "0") {
        run_with_handler(7100, Kind::VM_UNMAPPED, 3);
    }

    fn at_mappings_and_releases_with_checks(TAPMALLOC_MMAP_HOOK_MODE = "none", TAPMALLOC_CHECK = "1") {
        run_with_handler(7200, Kind::VM_MAPPED | Kind::VM_UNMAPPED, 1);
    }

    fn at_block_events(TAPMALLOC_MMAP_HOOK_MODE = "none") {
        run_with_handler(7300, Kind::ALLOC | Kind::FREE | Kind::REALLOC, 37);
    }
}
