//! The one harness for tests that need a process of their own.
//!
//! It builds the library in release ([`shared_library`], [`static_library`]), compiles C and C++
//! files ([`Build`]) and runs a child under a time limit ([`Run`]). Everything here panics on
//! failure, with the command and its output, and is safe from parallel threads and processes.
//!
//! ```no_run
//! use tapmalloc_harness::{Allocator, Build, Run};
//!
//! let program = Build::program("shim-c/tests/programs/corners.c").compile();
//! for allocator in Allocator::BOTH {
//!     Run::new(&program).arg("size_zero").on(allocator).succeeds();
//! }
//! ```

mod build;
mod outcome;
mod run;
mod workspace;

pub use build::Build;
pub use outcome::Outcome;
pub use run::{Allocator, Run};
pub use workspace::{cargo, root, scratch, shared_library, static_library, target};
