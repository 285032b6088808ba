//! Keeps the table of blocks up to date, from the first allocation on.

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::caution;
use super::channel::Channel;
use super::depots::Depots;
use super::entry;
use super::table::{Origin, Table};
use crate::crash::{Deed, History, Source};
use crate::event::{Event, Kind};
use crate::hub;
use crate::os::file::Failure;
use crate::os::schedule;
use crate::record::support::{reserve, reserve_unlisted, subscribe};
use crate::record::wipe::WipedOnFork;
use crate::sync::Slot;

pub(super) struct Tracker {
    pub(super) table: Table,
    /// Present if stacks are kept.
    pub(super) depots: Option<&'static Depots>,
    pub(super) channel: Option<&'static Channel>,
    /// The id of this process, once it has begun. A fork finds 0 here.
    owner: &'static AtomicU32,
    wiped: WipedOnFork,
    /// How many forks lie between the program's start and this process.
    generation: AtomicU32,
    /// Roughly how many blocks this process has allocated, if it is a fork.
    allocations: AtomicU32,
    /// There was no memory for some block's entry.
    pub(super) has_missed: AtomicBool,
    /// A call of plain `malloc` has arrived.
    pub(super) has_heard_malloc: AtomicBool,
}

const MOST_COUNTED: u32 = 1 << 24;

static TRACKER: Slot<Tracker> = Slot::empty();

impl Tracker {
    pub(super) fn get() -> Option<&'static Self> {
        // SAFETY: it was filled in before it was published, and lasts for good.
        TRACKER.get().map(|tracker| unsafe { tracker.as_ref() })
    }

    /// It may run inside the first `malloc`, so it allocates nothing.
    pub(super) fn start(
        channel: Option<&'static Channel>,
        keeps_stacks: bool,
    ) -> Result<(), Failure> {
        let (place, owner) = (reserve::<Self>()?, reserve_unlisted::<AtomicU32>()?);
        let depots = keeps_stacks.then(reserve::<Depots>).transpose()?;
        // SAFETY: the mappings are new and last for good. Zeros are valid for each field that is not
        // written here, and the handler takes a `Tracker`.
        unsafe {
            let (new, prepare) = (place.as_ptr(), |it: &NonNull<_>| {
                Depots::prepare(it.as_ptr())
            });
            (*new).depots = depots.inspect(prepare).map(|depots| depots.as_ref());
            (*new).channel = channel;
            (&raw mut (*new).owner).write(owner.as_ref());
            (&raw mut (*new).wiped)
                .write(WipedOnFork::new(owner.addr().get(), size_of::<AtomicU32>()));
            owner.as_ref().store(schedule::process_id(), Relaxed);
            hub::OWN
                .largest_cleared
                .store(caution::largest_cleared(), Relaxed);
            // Just after the recorder, which reads the entry too.
            subscribe(Kind::BLOCKS, i32::MIN + 1, on_block, new.cast())?;
        }
        TRACKER.publish(place);
        Source::LeakCheck.set(recall);
        Ok(())
    }

    /// Lets the depots hear of stacks that are unmapped. That takes the hooks, which may allocate.
    pub(super) fn watch_unmaps(&self) -> Result<(), Failure> {
        self.depots.map_or(Ok(()), |depots| {
            let argument = ptr::from_ref(depots).cast_mut().cast();
            // SAFETY: the handler takes the depots, which last for good.
            unsafe { subscribe(Kind::VM_UNMAPPED, i32::MIN + 1, on_unmap, argument) }
        })
    }

    /// False in a fork that ran no handler and has yet to allocate, and in the child of a `vfork`.
    pub(super) fn has_own_blocks(&self) -> bool {
        self.wiped.refresh();
        self.owner.load(Relaxed) == schedule::process_id()
    }

    /// Whether the block at `address` is from before the fork that began this process.
    pub(super) fn is_inherited(&self, address: usize) -> bool {
        let origin = self.table.origin(address).unwrap_or_default();
        !origin.is_of(self.generation.load(Relaxed))
    }

    pub(super) fn allocations_of_fork(&self) -> Option<u32> {
        (self.generation.load(Relaxed) != 0).then(|| self.allocations.load(Relaxed))
    }

    /// Comes before a process's first block, and before its first scan.
    #[inline(always)]
    pub(super) fn enter(&self) {
        self.wiped.refresh();
        if self.owner.load(Relaxed) == 0 {
            self.begin_fork();
        }
    }

    /// For the fork handler. It stands in for `MADV_WIPEONFORK` on emulators that ignore it.
    pub(super) fn enter_child(&self) {
        if !self.has_own_blocks() {
            self.owner.store(0, Relaxed);
            self.begin_fork();
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_fork(&self) {
        if self.owner.swap(schedule::process_id(), Relaxed) == 0 {
            self.generation.fetch_add(1, Relaxed);
            self.allocations.store(0, Relaxed);
            self.depots.inspect(|depots| depots.retire_busy());
            self.channel.inspect(|channel| channel.begin());
        }
    }

    #[inline(always)]
    fn add(&self, event: &Event) {
        self.enter();
        let entry = entry::take(event);
        if entry == 0 && !self.has_heard_malloc.load(Relaxed) {
            self.has_heard_malloc.store(true, Relaxed);
        }
        let generation = self.generation.load(Relaxed);
        // The count stops, so that busy threads do not go on fighting for it.
        if let Some(count @ ..MOST_COUNTED) = self.allocations_of_fork() {
            self.allocations.store(count + 1, Relaxed);
        }
        // Without stacks, only a fork needs origins, to tell its own blocks.
        let stack =
            (self.depots.map(|depots| depots.capture())).or((generation != 0).then_some((0, 0)));
        let origin = stack.map(|stack| Origin::new(stack, entry, generation));
        if (self.table.insert(event.address.addr(), event.size, origin)).is_none() {
            self.has_missed.store(true, Relaxed);
        }
    }
}

/// The last block that started at `address`, for the report of a crash. The stacks of frees are not kept.
fn recall(address: usize) -> Option<History> {
    let tracker = Tracker::get()?;
    let ((size, is_live), origin) = (tracker.table.size(address)?, tracker.table.origin(address)?);
    let (depot, stack) = Some(origin.stack()).filter(|&(_, stack)| stack != 0)?;
    Some(History {
        start: address,
        size,
        allocated: Deed { thread: 0, stack },
        freed: (!is_live).then_some(Deed {
            thread: 0,
            stack: 0,
        }),
        stacks: tracker.depots?.stacks(depot)?,
    })
}

unsafe extern "C" fn on_block(event: *mut Event, tracker: *mut c_void) {
    // SAFETY: a handler is given a valid event, and the tracker that it was subscribed with.
    let (event, tracker) = unsafe { (&*event, &*tracker.cast::<Tracker>()) };
    if event.kind == Kind::FREE {
        return tracker.table.remove(event.address.addr());
    }
    // The new block first, so that what it holds is never out of the table.
    tracker.add(event);
    if event.kind == Kind::REALLOC && event.old_address != event.address {
        tracker.table.remove(event.old_address.addr());
    }
}

unsafe extern "C" fn on_unmap(event: *mut Event, depots: *mut c_void) {
    // SAFETY: a handler is given a valid event, and the depots that it was subscribed with.
    let (event, depots) = unsafe { (&*event, &*depots.cast::<Depots>()) };
    if event.cause != Kind::MADVISE {
        depots.count_unmap();
    }
}
