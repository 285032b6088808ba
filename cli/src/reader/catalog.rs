//! All that a trace defines, with each module, location and stack held once for all lanes and processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tapmalloc_trace::{ENTRIES, Event, Module, Operation, Scan};

use crate::table::Table;

/// The file that a module was loaded from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleFile {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
}

/// An instruction: an address in the terms of a module's file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: u32,
    pub address: u64,
}

/// The innermost frame of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The rest of the stack. Its number is lower, and 0 is the empty stack.
    pub caller: u32,
    pub location: u32,
}

/// A record about named buffers. See [`Record`](tapmalloc_trace::Record) for the fields.
#[derive(Clone, Debug)]
pub enum Mark {
    Phase(String),
    Buffer {
        id: u32,
        address: u64,
        size: u64,
        access: u32,
        name: String,
    },
    BufferEnd(u32),
    Touched {
        address: u64,
        size: u64,
        access: u32,
    },
}

/// What the records of one process say, other than items and stacks.
#[derive(Default)]
pub struct Facts {
    /// The program's arguments.
    pub command: Vec<String>,
    /// Each with its time in ticks, in no particular order.
    pub marks: Vec<(u64, Mark)>,
    pub peak_resident: u64,
    /// How the scan at its end went, if it ended by `exit` or `_exit`.
    pub scan: Option<Scan>,
}

#[derive(Default)]
pub struct Catalog {
    /// The arguments of the process that the trace is named after.
    pub command: Vec<String>,
    /// The last name of each thread.
    pub threads: BTreeMap<u32, String>,
    pub memory_types: BTreeMap<u32, String>,
    /// The time of the last item.
    pub run_time: u64,
    /// The same moment in nanoseconds since 1970.
    pub unix_end: Option<u64>,
    pub modules: Table<ModuleFile>,
    pub locations: Table<Location>,
    pub stacks: Table<Frame>,
    /// For the stacks that have called something other than `malloc`, its place in [`ENTRIES`].
    entries: Vec<u8>,
}

impl Catalog {
    pub fn module(&mut self, module: &Module<'_>) -> u32 {
        let path = OsStr::from_bytes(module.path).into();
        self.modules.number(ModuleFile {
            path,
            build_id: module.build_id.into(),
        })
    }

    /// The function that `stack` called for its blocks.
    pub fn entry(&self, stack: u32) -> &'static str {
        ENTRIES[self.entries.get(stack as usize).map_or(0, |&it| it.into())]
    }

    pub fn note_entry(&mut self, stack: u32, entry: u32) {
        if self.entries.len() <= stack as usize {
            self.entries.resize(stack as usize + 1, 0);
        }
        self.entries[stack as usize] = (entry as usize % ENTRIES.len()) as u8;
    }

    /// Takes the entry out of the flags of an event whose stack is one of ours.
    #[inline(always)]
    pub(super) fn note_call(&mut self, event: &mut Event) {
        let entry = match event.operation {
            Operation::Realloc => 2,
            Operation::Alloc if event.flags & Event::ZEROED != 0 => 1,
            _ => event.flags >> Event::ENTRY_SHIFT & 15,
        };
        if entry != 0 {
            event.flags &= !(15 << Event::ENTRY_SHIFT);
            self.note_entry(event.stack, entry);
        }
    }

    pub fn stack(&mut self, caller: u32, module: u32, address: u64) -> u32 {
        let location = self.locations.number(Location { module, address });
        self.stacks.number(Frame { caller, location })
    }
}
