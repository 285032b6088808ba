//! Captured stacks, against glibc's `backtrace`, which has an unwinder of its own.

#![allow(unsafe_code)]

use std::hint::black_box;

use tapmalloc_trace::{Depot, Loader, Record, Stacks, Unwinder};

struct Lane {
    unwinder: Box<Unwinder>,
    loader: Loader,
    biases: Vec<u64>,
    /// Caller and address.
    frames: Vec<(u32, u64)>,
    resets: usize,
}

impl Lane {
    fn new() -> Self {
        // SAFETY: zeroed memory is a valid unwinder.
        let unwinder = unsafe { Box::<Unwinder>::new_zeroed().assume_init() };
        Self {
            unwinder,
            loader: Loader::inspect(),
            biases: vec![0],
            frames: vec![(0, 0)],
            resets: 0,
        }
    }

    /// The return addresses of this function's callers, innermost first.
    #[inline(never)]
    fn capture(&mut self) -> Vec<u64> {
        let mut number = self
            .unwinder
            .capture(&self.loader, &mut |record| match *record {
                Record::Module(module) => self.biases.push(module.bias),
                Record::Frame {
                    caller,
                    module,
                    address,
                } => {
                    self.frames
                        .push((caller, address + self.biases[module as usize]));
                }
                _ => {
                    self.biases.truncate(1);
                    self.frames.truncate(1);
                    self.resets += 1;
                }
            });
        let mut stack = Vec::new();
        while number != 0 {
            let (caller, address) = self.frames[number as usize];
            stack.push(address + 1);
            number = caller;
        }
        stack.split_off(1)
    }

    #[inline(never)]
    fn compare(&mut self) {
        let mut expected = [0_u64; 256];
        // SAFETY: the buffer has room for that many addresses.
        let depth = unsafe { libc::backtrace(expected.as_mut_ptr().cast(), 255) };
        assert_eq!(self.capture()[1..], expected[1..depth as usize]);
    }
}

/// Calls `leaf` through one frame per digit of `path` in base 4. The digits 0 and 1 make frames
/// of one size, so that different stacks meet at the same stack pointer.
#[inline(never)]
fn descend(path: u128, lane: &mut Lane, leaf: fn(&mut Lane)) {
    #[repr(align(128))]
    struct Aligned(#[allow(dead_code)] u8);

    #[inline(never)]
    fn through<T>(path: u128, lane: &mut Lane, leaf: fn(&mut Lane), local: fn() -> T) {
        let local = local();
        descend(path, lane, leaf);
        black_box(&local);
    }

    match path % 4 {
        _ if path <= 1 => leaf(lane),
        0 => through(path / 4, lane, leaf, || 0_u8),
        1 => through(path / 4, lane, leaf, || 1_u16),
        2 => through(path / 4, lane, leaf, || Aligned(2)),
        _ => through(path / 4, lane, leaf, || [3_u8; 5000]),
    }
    black_box(path);
}

#[test]
fn stacks_that_share_frames_in_every_way_are_exact() {
    let mut lane = Lane::new();
    let mut random = 1_u64;
    let mut path = 1_u128 << 24;
    for _ in 0..10_000 {
        random = random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        path ^= 1 << ((random >> 33) % 24);
        descend(path >> (2 * (random >> 63)), &mut lane, Lane::compare);
    }
}

#[test]
fn a_repeated_stack_defines_no_new_frames() {
    let mut lane = Lane::new();
    let mut counts = Vec::new();
    for path in black_box([0x1234, 0x1235, 0x1234, 0x1235])
        .into_iter()
        .cycle()
        .take(black_box(4))
    {
        descend(path, &mut lane, Lane::compare);
        counts.push(lane.frames.len());
    }
    assert!(
        counts[0] < counts[1] && counts[1] == counts[3],
        "{counts:?}"
    );
}

#[test]
fn a_very_deep_stack_keeps_its_innermost_frames() {
    #[inline(never)]
    fn recurse(depth: usize, lane: &mut Lane) {
        if depth > 0 {
            recurse(depth - 1, lane);
        }
        if depth.is_multiple_of(7) {
            lane.compare();
        }
    }

    recurse(black_box(600), &mut Lane::new());
}

#[test]
fn a_full_table_starts_afresh() {
    let mut lane = Lane::new();
    let mut path = 1_u128;
    while lane.resets == 0 {
        path = path.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
        descend(path >> 8, &mut lane, |lane| drop(lane.capture()));
    }
    descend(path >> 8, &mut lane, Lane::compare);
}

/// Code that claims a caller beyond the end of its stack, as a coroutine's first frame may.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_wrong_rule_ends_the_stack_without_a_fault() {
    #[unsafe(naked)]
    extern "C" fn lie(lane: &mut Lane, inner: extern "C" fn(&mut Lane) -> usize) -> usize {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            "mov ebp, 0x8000",
            "shl rbp, 32",
            ".cfi_def_cfa rbp, 16",
            "call rsi",
            "pop rbp",
            "ret",
            ".cfi_endproc",
        )
    }

    extern "C" fn depth(lane: &mut Lane) -> usize {
        lane.capture().len()
    }

    assert_eq!(lie(&mut Lane::new(), depth), 2);
}

/// A depot, with a loader that took no lock.
fn depot() -> (Box<Depot>, &'static Loader) {
    // SAFETY: zeroed memory is a depot, and the place for a loader.
    unsafe {
        let place = Box::leak(Box::<Loader>::new_zeroed()).as_mut_ptr();
        let depot = Box::<Depot>::new_zeroed().assume_init();
        (depot, Loader::inspect_in_place(place))
    }
}

#[test]
fn a_depot_keeps_the_stack_that_glibc_finds() {
    let (mut depot, loader) = depot();
    let mut expected = [0_u64; 256];
    // SAFETY: the buffer has room for that many addresses.
    let depth = unsafe { libc::backtrace(expected.as_mut_ptr().cast(), 255) };
    let stack = depot.capture(loader).unwrap();
    let stacks = depot.stacks();
    let return_address = |number: u32| {
        let frame = stacks.frames()[number as usize];
        let (module, code) = stacks.module(frame.module).unwrap();
        assert!((code.start..code.end).contains(&(module.bias + frame.address)));
        module.bias + frame.address + 1
    };
    let found: Vec<u64> = stacks.walk(stack).map(return_address).collect();
    assert_eq!(found[1..], expected[1..depth as usize]);
    let program = std::env::current_exe().unwrap();
    assert_eq!(
        stacks.module(1).unwrap().0.path,
        program.as_os_str().as_encoded_bytes()
    );
}

#[test]
fn a_full_depot_refuses_new_stacks_and_still_knows_the_old() {
    #[inline(never)]
    fn capture(path: u64, depot: &mut Depot, loader: &Loader) -> Option<u32> {
        match path {
            ..=1 => depot.capture(loader),
            _ if path.is_multiple_of(2) => black_box(capture(path / 2, depot, loader)),
            _ => black_box(black_box(capture(black_box(path / 2), depot, loader))),
        }
    }
    let (mut depot, loader) = depot();
    let (count, mut stacks) = (Stacks::MOST_FRAMES as u64 / 8, Vec::new());
    for round in 0..black_box(count + 1) {
        stacks.push(capture((round % count) | 1 << 40, &mut depot, loader));
    }
    let [first, .., last, first_again] = stacks[..] else {
        unreachable!()
    };
    assert!(first.is_some() && last.is_none());
    assert_eq!(depot.stacks().frames().len(), Stacks::MOST_FRAMES);
    assert_eq!(first_again, first);
}
