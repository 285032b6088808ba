//! Other objects in the process that define `malloc`.
//!
//! | It comes | And is | Then |
//! |---|---|---|
//! | before us | a wrapper, or the program's own allocator | `new` and `delete` go through it ([`wrapper`]) |
//! | between us and libc | jemalloc, tcmalloc or mimalloc | its own functions serve our blocks ([`displace`]) |
//! | between us and libc | a sanitizer | we say that it is blind |
//!
//! Nothing here is exported, since libraries take a symbol such as `mallocx` for proof that jemalloc
//! is in charge. And nothing here is in a table of pointers, which every process would pay to relocate.

mod blocks;
mod displace;
mod hooks;
mod mallctl;
mod table;
mod wrapper;

use core::ptr;

use tapmalloc::internal::reloc::{LIBC, Object, find_object};
use tapmalloc::internal::report;

use self::hooks::Hooks;
use self::wrapper::Operators;
use crate::cpp_runtime::is_ours;

/// Runs at load, only in a process that has such an object.
#[cold]
#[inline(never)]
pub(crate) fn meet() {
    let mut survey = Survey::default();
    find_object(|object| survey.visit(object));
    if let Some(operators) = survey.operators {
        operators.route();
    }
    if let Some(hooks) = survey.displaced {
        hooks
            .install("the functions of the program's own allocator cannot take tapmalloc's blocks");
    }
}

/// What one walk over the objects, in load order, has found so far.
#[derive(Default)]
struct Survey {
    is_wrapped: bool,
    is_past_us: bool,
    is_past_libc: bool,
    operators: Option<Operators>,
    displaced: Option<Hooks>,
}

impl Survey {
    /// Ends the walk if libc comes before us, since then we are nobody's `malloc`.
    #[inline(never)]
    fn visit(&mut self, object: &Object) -> Option<()> {
        let defines = |name| object.function(name).is_some();
        self.is_past_libc |= object.is_named(LIBC);
        if !self.is_past_us {
            self.is_past_us = is_ours(ptr::without_provenance_mut(object.span().start));
            if !self.is_past_us {
                self.is_wrapped |= defines(c"malloc") || defines(c"free");
            } else if self.is_wrapped {
                self.operators = Operators::of(object);
            }
            return self.is_past_libc.then_some(());
        }
        if !self.is_past_libc && defines(c"malloc") {
            if defines(c"mallocx") || defines(c"tc_malloc") || defines(c"mi_malloc") {
                self.displaced = self.displaced.take().or_else(|| displace::prepare(object));
                return None;
            }
            // Each sanitizer that has a heap of its own defines this.
            if defines(c"__sanitizer_get_allocated_size") {
                report(format_args!(
                    "the sanitizer in {} cannot watch the heap while tapmalloc takes the place of \
                     its malloc; to keep it, run the program without tapmalloc",
                    object.path().to_str().unwrap_or("this program")
                ));
            }
        }
        self.operators.as_mut()?.look_in(object);
        None
    }
}
