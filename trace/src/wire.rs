//! What the encoder and the decoder must agree on: the tags, and the state that they keep in step.

/// The first byte of each record. Those below [`tag::FIRST_ESSENTIAL`] have a length, so a reader
/// can skip one that it does not know, and fields that a later release appended.
pub(crate) mod tag {
    pub const EVENT: u8 = 1;
    pub const MODULE: u8 = 2;
    pub const THREAD_NAME: u8 = 3;
    pub const COMMAND: u8 = 4;
    pub const RESIDENT: u8 = 5;
    pub const MEMORY_TYPE: u8 = 6;
    pub const PHASE: u8 = 0x10;
    pub const BUFFER: u8 = 0x11;
    pub const BUFFER_END: u8 = 0x12;
    pub const TOUCHED: u8 = 0x13;
    pub const LOST: u8 = 0x20;
    pub const POINTER: u8 = 0x21;
    pub const SCAN: u8 = 0x22;

    pub const FIRST_ESSENTIAL: u8 = 0x60;
    pub const FRAME: u8 = 0x60;
    pub const FORGET_STACKS: u8 = 0x61;
    pub const THREAD: u8 = 0x62;
    pub const CONTINUATION: u8 = 0x63;

    /// A short block event is `1ffd_ssss`: its form, whether details follow, and the low bits of
    /// its stack.
    pub const BLOCK: u8 = 0x80;
    pub const FORM: u8 = 0x60;
    pub const ALLOC: u8 = 0x00;
    pub const FREE: u8 = 0x20;
    pub const FREE_LATEST: u8 = 0x40;
    pub const REALLOC: u8 = 0x60;
    pub const DETAILS: u8 = 0x10;
    pub const STACK: u8 = 0x0f;
    pub const STACK_BITS: u32 = 4;
}

/// Blocks are aligned to this, so the distance between two is counted in it.
pub(crate) const ADDRESS_STEP: i64 = 16;
/// In place of a distance: the whole address follows.
pub(crate) const WHOLE_ADDRESS: u64 = 0;

/// The last short event of a stack, which its next one is likely to resemble.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guess {
    pub address: u64,
    pub size: u64,
    pub flags: u32,
    pub queue: u32,
}

const GUESSES: usize = 1024;

/// All that a lane remembers from record to record. It starts as zeros.
pub(crate) struct History {
    pub time: u64,
    /// The address of the latest short allocation.
    pub latest: u64,
    /// How many frames are defined.
    pub frames: u32,
    guesses: [Guess; GUESSES],
}

impl History {
    pub const fn new() -> Self {
        let guess = Guess {
            address: 0,
            size: 0,
            flags: 0,
            queue: 0,
        };
        Self {
            time: 0,
            latest: 0,
            frames: 0,
            guesses: [guess; GUESSES],
        }
    }

    /// In place, since the stack may be small.
    pub fn clear(&mut self) {
        (self.time, self.latest, self.frames) = (0, 0, 0);
        self.guesses.fill(Guess::default());
    }

    #[inline(always)]
    pub fn guess(&mut self, stack: u32) -> &mut Guess {
        &mut self.guesses[stack as usize % GUESSES]
    }
}
