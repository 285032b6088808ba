//! Takes the place of a jemalloc, tcmalloc or mimalloc that the program links.
//!
//! The program's `malloc` is ours already. It may mix that with the allocator's own functions, so
//! those are redirected to the ones in `table`. Blocks of both heaps then go to either side.

use core::mem::transmute;

use tapmalloc::internal::Displaced;
use tapmalloc::internal::reloc::Object;

use super::hooks::{Hooks, room_for};
use super::table;

/// Has the heap give `object` its blocks back, and lists the hooks on it.
#[allow(
    clippy::missing_transmute_annotations,
    reason = "the fields have the types"
)]
pub(super) fn prepare(object: &Object) -> Option<Hooks> {
    // SAFETY: those are the functions' types.
    let displaced = unsafe {
        Displaced {
            free: transmute(object.function(c"free")?),
            realloc: transmute(object.function(c"realloc")?),
            usable_size: transmute(object.function(c"malloc_usable_size")?),
        }
    };
    let place = room_for(1)?.first_mut()?;
    Displaced::register(place.write(displaced));
    table::hooks_on(object)
}
