//! Whether a sleeping thread's stack has room for the frame of a signal.
//!
//! The thread may wake and end at any time, so only the kernel reads its memory.

use core::cell::RefCell;
use core::ops::Range;

use crate::os::c_library::threads;
use crate::os::maps::{self, Backing};
use crate::os::raw::{self, pointer};
use crate::os::{futex, others, schedule};

/// The smallest page of any supported machine.
const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();
/// The frame where the kernel does not state its size.
const OLD_FRAME: usize = 5120;
/// The red zone, and our handler's frames.
const HANDLER: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Enough,
    /// Its stack is nearly full, or it is on a fiber's or an alternate stack, whose end nobody knows.
    Doubtful,
    /// Its own stack cannot be found, as with musl or under an emulator.
    Unknown,
}

pub(super) fn of(thread: u32, stack_pointer: usize) -> Room {
    // The number of the last page that was copied, and its words.
    let last = RefCell::new((0, [0; PAGE / WORD]));
    let read = |address: usize| {
        let (number, words) = &mut *last.try_borrow_mut().ok()?;
        if core::mem::take(number) != address / PAGE || address < PAGE {
            others::read_words(address - address % PAGE, words).ok()?;
        }
        *number = address / PAGE;
        Some(words[address % PAGE / WORD])
    };
    let stack = match mark_of(thread) {
        Some(_) if thread == schedule::process_id() => {
            // The first thread of a fork may be on a stack that libc made.
            (mark_of(thread).and_then(|mark| threads::stack_of(mark, &read))).or_else(main_stack)
        }
        mark => mark.and_then(|mark| threads::stack_of(mark, &read)),
    };
    let Some(stack) = stack else {
        return Room::Unknown;
    };
    // SAFETY: the call only reads what the kernel gave the process.
    let frame = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
    let lowest = stack_pointer.saturating_sub(frame.max(OLD_FRAME) + HANDLER);
    // A fiber's stack may be an array in a frame.
    let bottom = threads::bottom_of_context();
    let mut above = (stack_pointer.next_multiple_of(WORD)..stack.end).step_by(WORD);
    let is_enough = stack.start <= lowest
        && stack_pointer < stack.end
        && futex::is_readable(lowest)
        && above.all(|address| read(address).is_some_and(|word| Some(word) != bottom));
    if is_enough {
        Room::Enough
    } else {
        Room::Doubtful
    }
}

/// The head of the thread's list of robust mutexes, which lies in its descriptor.
fn mark_of(thread: u32) -> Option<usize> {
    let (mut head, mut length) = (0_usize, 0_usize);
    let arguments = [
        thread as usize,
        pointer(&raw mut head),
        pointer(&raw mut length),
    ];
    // SAFETY: the kernel writes one word to each place.
    unsafe { raw::call(libc::SYS_get_robust_list, arguments) }.ok()?;
    (head != 0).then_some(head)
}

/// With the gap below it, into which it may grow.
fn main_stack() -> Option<Range<usize>> {
    let (mut stack, mut last_end) = (None, 0);
    maps::each_mapping(&mut |mapping| {
        if mapping.backing == Backing::MainStack {
            stack = Some(last_end..mapping.range.end);
        }
        last_end = mapping.range.end;
    });
    stack
}
