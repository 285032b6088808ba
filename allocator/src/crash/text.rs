//! The lines of a report after its first. `tapmalloc symbolize` reads them.

use core::fmt::Write;

use tapmalloc_trace::{Module, Place};

use super::history::History;
use crate::os::line::Text;

/// A deeper stack loses its outermost frames. In a Rust program built for debugging, some 50 are ours.
const MOST_FRAMES: u32 = 128;
/// Three stacks of long paths, and less than a socket holds.
const CAPACITY: usize = 96 << 10;

pub(super) struct Report {
    text: Text<CAPACITY>,
    /// The frames of the stack under way.
    frames: u32,
}

impl Report {
    pub(super) fn new() -> Self {
        let text = Text::ending_in(b'\n');
        Self { text, frames: 0 }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        // Each line was begun with a newline.
        self.text.as_bytes().get(1..).unwrap_or_default()
    }

    /// Says where `address` lies in the block, and who freed and allocated that.
    pub(super) fn history(&mut self, history: &History, address: usize) {
        let place = Place::new(address as u64, history.start as u64, history.size as u64);
        _ = write!(self.text, "\n  {place}");
        for (name, deed) in [
            ("freed", history.freed),
            ("allocated", Some(history.allocated)),
        ] {
            let Some(deed) = deed else { continue };
            self.heading(name, deed.thread);
            let stacks = history.stacks;
            for frame in (stacks.walk(deed.stack)).filter_map(|it| stacks.frames().get(it as usize))
            {
                let module = stacks.module(frame.module).map(|(module, _)| module);
                self.frame(module.as_ref(), frame.address);
            }
            if self.frames == 0 {
                self.text.extend(b"\n    its stack was not kept");
                if name == "freed" && deed.thread == 0 {
                    self.text
                        .extend(b"; run again with TAPMALLOC_GUARD_RATE=1 to see it");
                }
            }
        }
    }

    /// Begins the stack in which `thread` did the `deed`.
    pub(super) fn heading(&mut self, deed: &str, thread: u32) {
        _ = match thread {
            0 => write!(self.text, "\n  {deed} by:"),
            _ => write!(self.text, "\n  {deed} by thread {thread}:"),
        };
        self.frames = 0;
    }

    /// Adds the frame at `address`, which is in the terms of the module's file if it has one.
    pub(super) fn frame(&mut self, module: Option<&Module<'_>>, address: u64) {
        let (text, number) = (&mut self.text, self.frames);
        self.frames += 1;
        if number >= MOST_FRAMES {
            if number == MOST_FRAMES {
                text.extend(b"\n    and more");
            }
            return;
        }
        _ = write!(text, "\n    #{number} ");
        if let Some(module) = module {
            text.extend(module.path);
            text.extend(b"+");
        }
        _ = write!(text, "{address:#x}");
        if let Some(id @ [_, ..]) = module.map(|module| module.build_id) {
            text.extend(b" (BuildId: ");
            id.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
            text.extend(b")");
        }
    }
}
