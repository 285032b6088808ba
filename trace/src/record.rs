//! What a lane holds, apart from how it is laid out in bytes.

/// One entry of a lane.
///
/// Strings are bytes, as the program had them. Each lane numbers its own modules and its own
/// frames from 1, in the order of their records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// Memory was obtained or given back. The record's time is the end of the call.
    Event(Event),
    /// Defines the lane's next frame, and so the stack that ends in it.
    Frame {
        /// The frame that called this one, or 0 for the outermost.
        caller: u32,
        /// The module that holds the code, or 0 for none.
        module: u32,
        /// An address within the call instruction, less the module's bias.
        address: u64,
    },
    /// Defines the lane's next module.
    Module(Module<'a>),
    /// The lane's frames and modules are numbered from 1 again.
    ForgetStacks,
    /// The lane's next events come from the thread with this kernel id.
    Thread(u32),
    /// The file is a later piece of a recording, as its header says. A reader that would overlook
    /// that, and take it for the whole, stops here.
    Continuation,
    /// The name of the lane's current thread.
    ThreadName(&'a [u8]),
    /// The program's arguments, each ended by a zero byte.
    Command(&'a [u8]),
    /// The size of the process's resident set, in bytes.
    Resident {
        /// Now.
        current: u64,
        /// The greatest so far.
        peak: u64,
    },
    /// Names a value of [`Event::memory_type`].
    MemoryType {
        /// The value.
        id: u32,
        /// What its provider calls it.
        name: &'a [u8],
    },
    /// A phase of the run begins, with this name.
    Phase(&'a [u8]),
    /// The program named a buffer.
    Buffer {
        /// No other buffer of the trace has it.
        id: u32,
        /// Its first byte.
        address: u64,
        /// Its bytes.
        size: u64,
        /// What is tracked: an OR of [`Record::WRITE`] and [`Record::READ`].
        access: u32,
        /// What the program calls it.
        name: &'a [u8],
    },
    /// The buffer with this id is no longer tracked.
    BufferEnd(u32),
    /// Pages were used in the current phase. It holds for each tracked buffer that lies on them.
    Touched {
        /// The start of the first page.
        address: u64,
        /// The bytes of the pages.
        size: u64,
        /// An OR of [`Record::WRITE`], [`Record::READ`] and [`Record::LOST`].
        access: u32,
    },
    /// A scan found this block lost. A scan's blocks come in order of address.
    Lost(crate::Lost),
    /// The lane's last lost block holds a pointer to the lost block at this address.
    Pointer(u64),
    /// A scan has ended, or could not be made.
    Scan(crate::Scan),
    /// Something that a later release wrote and this one may skip. It cannot be encoded.
    Unknown,
}

impl Record<'_> {
    /// The access that changes a page.
    pub const WRITE: u32 = 1;
    /// The access that does not.
    pub const READ: u32 = 2;
    /// Tracking failed, so accesses may be missing.
    pub const LOST: u32 = 4;
}

/// An executable or a shared object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Module<'a> {
    /// Where its file was.
    pub path: &'a [u8],
    /// Its GNU build id, or nothing.
    pub build_id: &'a [u8],
    /// What the loader added to the addresses in its file.
    pub bias: u64,
}

impl Module<'_> {
    /// What a kept copy is filed under: the FNV-1a hash of its build id, or else of its path.
    #[doc(hidden)]
    pub fn key(&self) -> u64 {
        let bytes = if self.build_id.is_empty() {
            self.path
        } else {
            self.build_id
        };
        let mix = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
    }
}

/// What an [`Event`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// A heap block was allocated.
    Alloc = 0,
    /// A heap block was freed.
    Free = 1,
    /// The heap block at [`Event::old_address`] was resized.
    Realloc = 2,
    /// Pages were mapped.
    Map = 3,
    /// Pages were unmapped.
    Unmap = 4,
    /// Pages lost their contents and stay mapped.
    Discard = 5,
    /// Device memory was allocated.
    DeviceAlloc = 6,
    /// Device memory was freed.
    DeviceFree = 7,
}

impl Operation {
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        use Operation::*;
        [
            Alloc,
            Free,
            Realloc,
            Map,
            Unmap,
            Discard,
            DeviceAlloc,
            DeviceFree,
        ]
        .into_iter()
        .find(|&operation| operation as u64 == code)
    }
}

/// One call that obtained or gave back memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What the call did.
    pub operation: Operation,
    /// The innermost frame of its stack, or 0 for no stack.
    pub stack: u32,
    /// The ticks from its start to its end.
    pub duration: u64,
    /// The first byte of the memory.
    pub address: u64,
    /// The bytes asked for; 0 for a freed block.
    pub size: u64,
    /// Where a resized block was before.
    pub old_address: u64,
    /// An OR of [`Self::ZEROED`], [`Self::HEAP`] and [`Self::AFTER_GAP`].
    pub flags: u32,
    /// The arena or stream.
    pub queue: u32,
    /// The kind of device memory, or 0 for the host's.
    pub memory_type: u32,
    /// Which device of that kind.
    pub device: u32,
}

impl Event {
    /// The block was asked for with its bytes cleared.
    pub const ZEROED: u32 = 1;
    /// The pages are those of tapmalloc's own heap.
    pub const HEAP: u32 = 2;
    /// Sampling left out some of the thread's events just before this one.
    pub const AFTER_GAP: u32 = 4;
    /// The four bits from here on are 0, or the block's place in [`ENTRIES`](crate::ENTRIES).
    pub const ENTRY_SHIFT: u32 = 8;

    /// An event with every other field 0.
    #[doc(hidden)]
    pub const fn new(operation: Operation) -> Self {
        Self {
            operation,
            stack: 0,
            duration: 0,
            address: 0,
            size: 0,
            old_address: 0,
            flags: 0,
            queue: 0,
            memory_type: 0,
            device: 0,
        }
    }
}
