//! The loader's list of objects, and the two locks behind it.
//!
//! `dl_iterate_phdr` holds the *list lock*. It is recursive, keeps objects from being added or
//! unmapped, and serves as this crate's one mutex. But an object joins the list before it is
//! relocated, under the *load lock*, which `dlopen` holds throughout and which we can only wait
//! for. So the list is *settled*, with every object relocated, if we waited for the load lock and
//! nothing has been added since before we did. That is glibc; `c_library` makes musl look the same.
#![allow(unsafe_code)]

use core::ffi::{c_char, c_int, c_void};
use core::mem::{MaybeUninit, transmute};
use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::c_library::{LOADER_LIBRARIES, PROGRAM_IS_UNNAMED, with_list_lock};
use crate::fork::Walk;
use crate::{Error, LIBC, Object, arch, sys};

/// How often a request that needs a settled list tries for one.
const ATTEMPTS: usize = 1000;

/// Proof that this thread holds the list lock.
pub struct Locked {
    pub settled: bool,
}

type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
type Step = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;
type Iterate = unsafe extern "C" fn(Option<Step>, *mut c_void) -> c_int;

/// libc's own `dl_iterate_phdr`. A wrapper may allocate, or answer from a cache without the lock.
///
/// It is found with one call of whatever the name is bound to. If that is a wrapper, and its
/// `malloc` comes back here, the answer is `None` rather than a recursion without end.
fn own_iterate() -> Option<Iterate> {
    static FOUND: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
    static SEEKER: AtomicUsize = AtomicUsize::new(0);
    if FOUND.load(Relaxed).is_null() {
        let this_thread = arch::thread_pointer();
        if SEEKER.compare_exchange(0, this_thread, Relaxed, Relaxed) == Err(this_thread) {
            return None;
        }
        let mut own = None;
        iterate_with(libc::dl_iterate_phdr, &mut |info| {
            // SAFETY: `info` is the loader's, and the object is dropped within the callback.
            let object = unsafe { Object::new(info, false) };
            own = (object.is_named(LIBC))
                .then(|| object.function(c"dl_iterate_phdr"))
                .flatten();
            own.is_some()
        });
        let found = own.unwrap_or(libc::dl_iterate_phdr as *const ());
        FOUND.store(found.cast_mut(), Relaxed);
    }
    // SAFETY: that is the function's type.
    unsafe { transmute::<*mut (), Option<Iterate>>(FOUND.load(Relaxed)) }
}

fn iterate_with(dl_iterate_phdr: Iterate, visit: Visit<'_>) {
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: `visit` is the closure passed below, and `info` is valid during the call.
        unsafe { (*visit.cast::<Visit<'_>>())(&*info).into() }
    }
    let walk = Walk::begin();
    let mut visit: Visit<'_> = &mut |info| walk.holding(|| visit(info));
    // SAFETY: the function is a `dl_iterate_phdr`, and the closure outlives the call.
    with_list_lock(|| _ = unsafe { dl_iterate_phdr(Some(step), (&raw mut visit).cast()) });
}

/// Calls `visit` under the list lock until it returns true.
fn iterate(visit: Visit<'_>) {
    if let Some(own) = own_iterate() {
        iterate_with(own, visit);
    }
}

/// Visits the loaded objects in load order until `visit` returns `Some`.
///
/// Other threads' `dlopen` and `dlclose` wait meanwhile, so `visit` must not call those, `dlsym`
/// or [`redirect`](crate::redirect), nor keep an address in an object that may go. A panic in it
/// aborts. Objects in other `dlmopen` namespaces are not listed.
///
/// ```
/// use tapmalloc_reloc::find_object;
///
/// assert!(find_object(|object| object.function(c"getpid")).is_some());
/// ```
pub fn find_object<T>(mut visit: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    let (mut found, mut first) = (None, true);
    iterate(&mut |info| {
        // SAFETY: the name is null or a string, and the object is dropped within the callback.
        let object = unsafe {
            let unnamed = info.dlpi_name.as_ref().is_none_or(|&first| first == 0);
            Object::new(info, first && (unnamed || !PROGRAM_IS_UNNAMED))
        };
        first = false;
        found = visit(&object);
        found.is_some()
    });
    found
}

/// Visits every loaded object in load order, under the rules of [`find_object`].
///
/// ```
/// tapmalloc_reloc::for_each_object(|object| {
///     for slot in object.relocations().filter(|slot| slot.name() == c"malloc") {
///         println!("{object:?}: {slot:?}");
///     }
/// });
/// ```
pub fn for_each_object(mut visit: impl FnMut(&Object)) {
    find_object(|object| {
        visit(object);
        None::<()>
    });
}

/// Visits objects until the first error.
pub fn try_each_object(mut visit: impl FnMut(&Object) -> Result<(), Error>) -> Result<(), Error> {
    find_object(|object| visit(object).err()).map_or(Ok(()), Err)
}

/// Waits for any `dlopen` under way in another thread, and returns the count of additions before.
fn wait_for_loads() -> u64 {
    let mut additions = 0;
    iterate(&mut |info| {
        additions = info.dlpi_adds;
        true
    });
    // SAFETY: `dladdr` takes the load lock, finds no object at null, and writes nothing.
    unsafe { libc::dladdr(ptr::null(), MaybeUninit::uninit().as_mut_ptr()) };
    additions
}

/// Runs `work` under the list lock. If it answers [`Error::Busy`], which it may do only while the
/// list is not settled, it is run again after the loads under way have ended.
pub fn locked<T>(work: impl FnMut(&Locked) -> Result<T, Error>) -> Result<T, Error> {
    attempt(None, work)
}

/// As [`locked`], but every object that was in the list before this call is relocated.
pub fn locked_after_loads<T>(work: impl FnMut(&Locked) -> Result<T, Error>) -> Result<T, Error> {
    attempt(Some(wait_for_loads()), work)
}

fn attempt<T>(
    mut settled_at: Option<u64>,
    mut work: impl FnMut(&Locked) -> Result<T, Error>,
) -> Result<T, Error> {
    for _ in 0..ATTEMPTS {
        let mut result = Err(Error::StaticExecutable);
        iterate(&mut |info| {
            let settled = settled_at == Some(info.dlpi_adds);
            result = work(&Locked { settled });
            true
        });
        if !matches!(result, Err(Error::Busy)) {
            return result;
        }
        if settled_at.is_some() {
            sys::yield_now();
        }
        settled_at = Some(wait_for_loads());
    }
    Err(Error::Busy)
}

/// Keeps the object that holds `address` loaded for good, as a library that installs hooks must.
///
/// This is the one function here in which the loader may call `malloc`. It does not for the
/// program, or for an object linked with `-z nodelete`.
///
/// # Errors
/// [`Error::NoObject`] if no loaded object holds the address.
pub fn pin(address: *const ()) -> Result<(), Error> {
    let address = address as usize;
    let missing = Error::NoObject { address };
    // A copy, since the loader frees its own when the object is closed.
    let mut path = [0u8; libc::PATH_MAX as usize];
    let permanent = find_object(|object| {
        object.contains(address).then(|| {
            let room = path.iter_mut().take(libc::PATH_MAX as usize - 1);
            room.zip(object.path().to_bytes())
                .for_each(|(to, from)| *to = *from);
            object.is_program() || object.is_nodelete()
        })
    });
    if permanent.ok_or(missing)? {
        return Ok(());
    }
    // Looked up, because a reference to `dlopen` makes the linker warn in static programs.
    let open = find_object(|object| {
        let is_libc = LOADER_LIBRARIES.iter().any(|name| object.is_named(name));
        is_libc.then(|| object.function(c"dlopen")).flatten()
    });
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: that is `dlopen`'s type, the path ends in a zero, and nothing new is loaded.
    let handle =
        unsafe { transmute::<*const (), Open>(open.ok_or(missing)?)(path.as_ptr().cast(), flags) };
    if handle.is_null() {
        Err(missing)
    } else {
        Ok(())
    }
}
