//! Look-up, registration and eviction.
//!
//! A hit is two atomic operations on its own entry. A miss lists its entry where the handler will
//! find it, then asks whether a release is in flight, then registers. So a release that was
//! announced earlier is either over or seen in flight, and a later one finds the entry.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, mem, ptr};

use tapmalloc::device::{self, MemoryType};
use tapmalloc::events::{self, Kind, Subscription};
use tapmalloc::{backstop, hooks};

use crate::entry::Entry;
use crate::hints::Hints;
use crate::index::Index;
use crate::store::Store;
use crate::{Error, Invalidation, Options, Registrar, Registration, SetupError};

/// Keeps registrations for reuse until their pages go, or their room is needed.
///
/// Any number of threads may share one. It may not be used from an event handler, except for
/// [`invalidate`](Self::invalidate). The child of a `fork` must make a new one.
pub struct RegistrationCache<R: Registrar> {
    store: Store<R>,
    options: Options,
    hints: Hints<R::Key>,
    page_size: usize,
    misses: AtomicU64,
    evictions: AtomicU64,
    subscription: Option<Subscription>,
}

/// What a cache holds, and what it has done. Hits are not counted, which would slow them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The registrations that count against the limit.
    pub count: usize,
    /// Their bytes.
    pub bytes: usize,
    /// Look-ups that called the registrar.
    pub misses: u64,
    /// Registrations dropped to make room.
    pub evictions: u64,
    /// Registrations dropped because their pages went.
    pub invalidations: u64,
}

impl<R: Registrar> RegistrationCache<R> {
    /// An empty cache over `registrar`.
    ///
    /// # Errors
    /// If it could not hear of releases in the way that `options` asks.
    pub fn new(registrar: R, options: Options) -> Result<Self, SetupError> {
        if let Invalidation::Hooks | Invalidation::Backstop = options.invalidation {
            hooks::install().map_err(SetupError::Hooks)?;
        }
        if options.invalidation == Invalidation::Backstop {
            backstop::start().map_err(SetupError::Backstop)?;
        }
        let store = Store::new(registrar, options.invalidation);
        let subscription = (options.invalidation != Invalidation::Manual).then(|| {
            let shared = Arc::clone(&store.shared);
            events::subscribe(Kind::VM_UNMAPPED | Kind::MEM_TYPE_FREE, move |event| {
                let start = event.address.addr();
                shared.invalidate(start..start.saturating_add(event.size));
            })
        });
        Ok(Self {
            subscription: subscription.transpose().map_err(SetupError::Events)?,
            store,
            options,
            hints: Hints::new(),
            page_size: page_size(),
            misses: AtomicU64::new(0),
            evictions: AtomicU64::new(0),
        })
    }

    /// A registration that covers the `size` bytes at `address`: one from before if its pages have
    /// stayed, or else a new one. The memory is not touched.
    #[inline]
    pub fn get<T>(
        &self,
        address: *const T,
        size: usize,
    ) -> Result<Registration<'_, R>, Error<R::Error>> {
        let start = address.expose_provenance();
        // A range that wraps comes out empty.
        let range = start..start.wrapping_add(size);
        self.store.hear_backstop();
        if !range.is_empty()
            && self.store.shared.is_settled()
            && self.store.is_at_home()
            && let Some(entry) = self.hints.guess(&range)
            // SAFETY: the hints have only this cache's entries.
            && let Some(found) = unsafe { self.hold(entry) }
            && entry.covers(&range)
        {
            return Ok(found);
        }
        self.search(range)
    }

    /// # Safety
    /// `entry` is one of this cache's.
    #[inline]
    unsafe fn hold(&self, entry: &Entry<R::Key>) -> Option<Registration<'_, R>> {
        // SAFETY: it is this cache's, and only a filled entry gains a holder.
        entry.try_hold().then(|| unsafe { self.adopt(entry) })
    }

    /// Takes over the caller's hold on `entry`.
    ///
    /// # Safety
    /// The entry is one of this cache's, and is filled before the result is used.
    #[inline]
    unsafe fn adopt(&self, entry: &Entry<R::Key>) -> Registration<'_, R> {
        // SAFETY: the cache's entries live as long as it does, and the caller fills this one.
        unsafe { Registration::new(&self.store, &*ptr::from_ref(entry)) }
    }

    #[inline(never)]
    fn search(&self, range: Range<usize>) -> Result<Registration<'_, R>, Error<R::Error>> {
        if !self.store.is_at_home() {
            return Err(Error::Forked);
        }
        let end = range.end.checked_next_multiple_of(self.page_size);
        let end = end.filter(|_| !range.is_empty()).ok_or(Error::BadRange)?;
        self.store.deregister_dead();
        let index = self.store.shared.read();
        let near = index.overlapping(range.start..range.start + 1);
        let found = near
            .filter(|entry| entry.covers(&range))
            // SAFETY: the index has only this cache's entries.
            .find_map(|entry| unsafe { self.hold(entry) });
        drop(index);
        let found = match found {
            Some(found) => found,
            None => self.make(range.start & !(self.page_size - 1)..end)?,
        };
        // SAFETY: the entry came from this cache's index.
        unsafe { self.hints.note(range.start, found.entry) };
        Ok(found)
    }

    #[cold]
    fn make(&self, pages: Range<usize>) -> Result<Registration<'_, R>, Error<R::Error>> {
        self.misses.fetch_add(1, Relaxed);
        let mut index = self.store.shared.write();
        let has_room = self.make_room(&mut index, &pages);
        let entry = index.open(&pages);
        if has_room {
            index.list(&entry);
        }
        drop(index);
        // From here a failure or a panic drops the hold, and so gives the entry back.
        // SAFETY: this cache's index opened it, and it is filled before `made` is returned.
        let (made, unfinished) = (unsafe { self.adopt(&entry) }, Unfinished(&*entry));
        self.store.deregister_dead();
        let (address, size) = (ptr::without_provenance(pages.start), pages.len());
        let is_heard = || {
            self.options.invalidation != Invalidation::Backstop
                || backstop::watch(address, size).is_ok()
                || is_on_device(&pages)
        };
        let may_stay = has_room && !events::release_in_flight(address, size) && is_heard();
        let key = self
            .store
            .registrar
            .register(pages)
            .map_err(Error::Refused)?;
        match may_stay {
            true => mem::forget(unfinished),
            false => drop(unfinished),
        }
        // SAFETY: this thread opened the entry, and still holds it.
        unsafe { entry.fill(key) };
        Ok(made)
    }

    /// Evicts until `pages` fit, starting with the idle entries that they make redundant.
    fn make_room(&self, index: &mut Index<R::Key>, pages: &Range<usize>) -> bool {
        let Some(byte_room) = self.options.byte_limit.checked_sub(pages.len()) else {
            return false;
        };
        let is_inside = |it: Range<usize>| pages.start <= it.start && it.end <= pages.end;
        let evicted = |entry: &Entry<R::Key>| {
            self.evictions.fetch_add(1, Relaxed);
            // SAFETY: it is this cache's, and this thread's `try_evict` left it dead.
            unsafe { self.store.shared.dead.push(entry) };
        };
        let near = index.overlapping(pages.clone());
        let redundant = near.filter(|entry| is_inside(entry.pages()) && entry.try_evict(false));
        let numbers = Vec::from_iter(redundant.map(|entry| entry.number));
        for number in numbers {
            evicted(&index.withdraw(number));
        }
        while index.bytes() > byte_room || index.count() >= self.options.count_limit {
            match index.evict() {
                Some(entry) => evicted(&entry),
                None => return false,
            }
        }
        true
    }

    /// Rules out further hits on the `size` bytes at `address`. Events call for this by themselves;
    /// it is for releases that raise none. It never waits, and may be called from a handler.
    pub fn invalidate<T>(&self, address: *const T, size: usize) {
        let start = address.addr();
        self.store
            .shared
            .invalidate(start..start.saturating_add(size));
    }

    /// Deregisters the idle registrations whose pages have gone, which any look-up also does.
    /// Until then the device keeps those pages pinned.
    pub fn collect(&self) {
        self.store.collect();
    }

    /// Deregisters every idle registration, and the others as their last holders drop.
    pub fn clear(&self) {
        self.store.shared.invalidate(0..usize::MAX);
        self.store.deregister_dead();
    }

    /// The registrar that the cache was made with.
    pub fn registrar(&self) -> &R {
        &self.store.registrar
    }

    /// The figures, after a [`collect`](Self::collect). All zero in the child of a `fork`.
    pub fn stats(&self) -> Stats {
        if !self.store.is_at_home() {
            return Stats::default();
        }
        self.collect();
        let index = self.store.shared.read();
        Stats {
            count: index.count(),
            bytes: index.bytes(),
            misses: self.misses.load(Relaxed),
            evictions: self.evictions.load(Relaxed),
            invalidations: self.store.shared.invalidations.load(Relaxed),
        }
    }
}

/// Whether a provider will announce the release of all of `pages`.
fn is_on_device(pages: &Range<usize>) -> bool {
    let is_device = |at| device::memory_type(ptr::without_provenance(at)) != MemoryType::HOST;
    is_device(pages.start) && is_device(pages.end - 1)
}

/// Spoils an entry that its maker still holds, unless it is forgotten.
struct Unfinished<'a, K>(&'a Entry<K>);

impl<K> Drop for Unfinished<'_, K> {
    fn drop(&mut self) {
        _ = self.0.spoil();
    }
}

impl<R: Registrar> Drop for RegistrationCache<R> {
    fn drop(&mut self) {
        self.subscription = None;
        // In a child the registrations are the parent's, and not even their keys may be dropped.
        if !self.store.is_at_home() {
            return mem::forget(Arc::clone(&self.store.shared));
        }
        for entry in self.store.shared.read().all() {
            // SAFETY: no registration outlives the cache, and a handler never touches a key.
            if let Some(key) = unsafe { entry.take() } {
                self.store.registrar.deregister(key, entry.pages());
            }
        }
    }
}

impl<R: Registrar> fmt::Debug for RegistrationCache<R> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RegistrationCache")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

#[cfg(unix)]
fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cfg(not(unix))]
fn page_size() -> usize {
    4096
}
