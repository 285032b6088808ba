//! The one harness for tests that need a process of their own.
//!
//! It builds the library in release ([`shared_library`], [`static_library`]), compiles C and C++
//! files ([`Build`]) and runs a child under a time limit ([`Run`]). Everything here panics on
//! failure, with the command and its output, and is safe from parallel threads and processes.
//!
//! For another architecture, as in `scripts/aarch64`, set `CARGO_BUILD_TARGET`, `CC` and `CXX`, and
//! let the kernel start an emulator. For another C library, run the tests under `scripts/toolchain`.
//!
//! ```no_run
//! use tapmalloc_harness::{Allocator, Build, Run};
//!
//! let program = Build::program("shim-c/tests/programs/corners.c").compile();
//! for allocator in Allocator::BOTH {
//!     Run::new(&program).arg("size_zero").on(allocator).succeeds();
//! }
//! ```

mod allocator;
mod build;
mod outcome;
mod paths;
mod run;
mod skip;
mod workspace;

pub use allocator::Allocator;
pub use build::Build;
pub use outcome::Outcome;
pub use paths::{is_musl, is_other_libc, profile_folder, root, scratch, target};
pub use run::Run;
pub use skip::skip;
pub use workspace::{asserting_library, cargo, openable_library, shared_library, static_library};
