//! Resolvers for hooks on indirect functions.
//!
//! The loader calls what such a symbol points to, and a symbol's type and value cannot change in
//! one store. So the type stays, and the value leads to a resolver that returns the replacement.

use core::sync::atomic::{AtomicUsize, Ordering};

static REPLACEMENTS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

extern "C" fn resolve<const INDEX: usize>() -> usize {
    REPLACEMENTS[INDEX].load(Ordering::Acquire)
}

/// The address of a resolver that returns `replacement` from now on, while there are any left.
pub fn resolver_for(replacement: usize) -> Option<usize> {
    let index = REPLACEMENTS.iter().position(|place| {
        let taken = place.compare_exchange(0, replacement, Ordering::AcqRel, Ordering::Acquire);
        taken.err().is_none_or(|holder| holder == replacement)
    })?;
    macro_rules! pick {
        ($($index:literal)*) => {
            match index {
                $($index => Some(resolve::<$index> as *const () as usize),)*
                _ => None,
            }
        };
    }
    pick!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
}
