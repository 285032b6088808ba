//! All that a trace defines, with each module, location and stack held once for all lanes and processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tapmalloc_trace::Module;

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
}

#[derive(Default)]
pub struct Catalog {
    /// The arguments of the first process.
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
}

impl Catalog {
    pub fn module(&mut self, module: &Module<'_>) -> u32 {
        let path = OsStr::from_bytes(module.path).into();
        self.modules.number(ModuleFile {
            path,
            build_id: module.build_id.into(),
        })
    }

    pub fn stack(&mut self, caller: u32, module: u32, address: u64) -> u32 {
        let location = self.locations.number(Location { module, address });
        self.stacks.number(Frame { caller, location })
    }
}
