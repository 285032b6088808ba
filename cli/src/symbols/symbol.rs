//! One frame of a resolved stack.

use std::path::Path;

/// A place in the source, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    /// The demangled name, or else the address within the module.
    pub function: String,
    /// That name with its return type, which only a C++ template's has.
    pub signature: Option<String>,
    /// What the debug information calls it, where that is only the last part of the name, as for a static
    /// C++ function.
    pub debug_name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of the executable or library.
    pub module: Option<String>,
    pub inlined: bool,
}

impl Symbol {
    pub fn module_name(&self) -> Option<&str> {
        Path::new(self.module.as_ref()?).file_name()?.to_str()
    }
}
