//! The live allocations, in order of address.
//!
//! There are two arrays, and the low bit of `version` says which is current. A writer builds the
//! next state in the other and then steps the version. A reader searches the current one and tries
//! again if the version has moved. So a reader never waits, not even for a writer that a signal has
//! interrupted or a `fork` has left behind. The price is that each change copies the table.
//!
//! Invariant: records do not overlap. A store that has been outgrown stays mapped, for readers.
//!
//! Calls only `sync`; loom compiles this file.

use core::ops::Range;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::atomic::{AtomicPtr, AtomicUsize, fence};
use crate::sync::{Turn, const_fn};

const FIRST_CAPACITY: usize = if cfg!(loom) { 1 } else { 63 };

/// One allocation. It is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) memory_type: u32,
    pub(crate) device: i32,
    /// The first version of the table that has it.
    pub(crate) version: usize,
}

impl Record {
    /// `None` if the range is empty or wraps.
    pub(crate) fn new(memory_type: u32, device: i32, start: usize, size: usize) -> Option<Self> {
        Some(Self {
            start,
            end: start.checked_add(size).filter(|_| size != 0)?,
            memory_type,
            device,
            version: 0,
        })
    }

    pub(crate) fn overlaps(&self, range: &Range<usize>) -> bool {
        self.start < range.end && range.start < self.end
    }
}

#[derive(Default)]
#[repr(C)]
struct Cell([AtomicUsize; 4]);

impl Cell {
    fn get(&self) -> Record {
        let [start, end, owner, version] = self.0.each_ref().map(|word| word.load(Relaxed));
        Record {
            start,
            end,
            memory_type: (owner >> 32) as u32,
            device: owner as i32,
            version,
        }
    }

    fn set(&self, record: Record) {
        let owner = (record.memory_type as usize) << 32 | record.device as u32 as usize;
        let words = [record.start, record.end, owner, record.version];
        for (place, word) in self.0.iter().zip(words) {
            place.store(word, Relaxed);
        }
    }
}

/// The head of a mapping in which the two arrays follow.
#[repr(C)]
struct Store {
    capacity: usize,
    lengths: [AtomicUsize; 2],
}

struct Array<'a> {
    length: &'a AtomicUsize,
    cells: &'a [Cell],
}

impl<'a> Array<'a> {
    /// The array for `version`, unless `store` is null.
    fn of(store: *const Store, version: usize) -> Option<Self> {
        // SAFETY: it is null or came from `new_store`, which put two arrays behind it, for good.
        unsafe {
            let head = store.as_ref()?;
            let first = store.add(1).cast::<Cell>().add(version % 2 * head.capacity);
            Some(Self {
                length: &head.lengths[version % 2],
                cells: slice::from_raw_parts(first, head.capacity),
            })
        }
    }

    fn used(&self) -> &'a [Cell] {
        let length = self.length.load(Relaxed);
        self.cells.get(..length).unwrap_or_default()
    }

    fn fill(&self, records: impl Iterator<Item = Record>) {
        let written = self.cells.iter().zip(records);
        let length = written.fold(0, |length, (cell, record)| {
            cell.set(record);
            length + 1
        });
        self.length.store(length, Relaxed);
    }
}

/// Gives that many bytes, aligned for a word, which are never taken back.
pub(crate) type Source = fn(usize) -> Option<NonNull<u8>>;

fn new_store(capacity: usize, source: Source) -> Option<*mut Store> {
    let size = size_of::<Store>() + 2 * capacity * size_of::<Cell>();
    let store = source(size)?.cast::<Store>().as_ptr();
    let lengths = Default::default();
    // SAFETY: the memory is fresh, and has room for the head and two arrays.
    unsafe {
        store.write(Store { capacity, lengths });
        let cells = store.add(1).cast::<Cell>();
        (0..2 * capacity).for_each(|index| cells.add(index).write(Cell::default()));
    }
    Some(store)
}

#[repr(C)]
pub(crate) struct Table {
    version: AtomicUsize,
    store: AtomicPtr<Store>,
    writer: Turn,
}

impl Table {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                version: AtomicUsize::new(0),
                store: AtomicPtr::new(ptr::null_mut()),
                writer: Turn::new(),
            }
        }
    }

    pub(crate) fn version(&self) -> usize {
        self.version.load(Acquire)
    }

    fn array(&self, version: usize) -> Option<Array<'_>> {
        Array::of(self.store.load(Acquire), version)
    }

    /// The lowest record that ends above `address`.
    pub(crate) fn first_after(&self, address: usize) -> Option<Record> {
        loop {
            let version = self.version();
            let cells = self.array(version)?.used();
            let index = cells.partition_point(|cell| cell.0[1].load(Relaxed) <= address);
            let found = cells.get(index).map(Cell::get);
            fence(Acquire);
            if self.version.load(Relaxed) == version {
                return found;
            }
        }
    }

    /// The record that holds `address`.
    pub(crate) fn find(&self, address: usize) -> Option<Record> {
        self.first_after(address).filter(|it| it.start <= address)
    }

    /// Adds `record`, in place of any that it overlaps. False if there is no memory.
    pub(crate) fn insert(&self, record: Record, source: Source) -> bool {
        self.writer.take(|| {
            self.make_room(source).is_some_and(|()| {
                self.step(|old, next, version| {
                    let old = || old.iter().map(Cell::get);
                    let below = old().take_while(|it| it.end <= record.start);
                    let above = old().skip_while(|it| it.start < record.end);
                    next.fill(below.chain([Record { version, ..record }]).chain(above));
                })
            })
        })
    }

    pub(crate) fn remove(&self, select: impl Fn(&Record) -> bool) {
        let keep = |record: &Record| !select(record);
        self.writer
            .take(|| self.step(|old, next, _| next.fill(old.iter().map(Cell::get).filter(keep))));
    }

    fn step(&self, build: impl FnOnce(&[Cell], Array<'_>, usize)) -> bool {
        let version = self.version();
        let Some((old, next)) = self.array(version).zip(self.array(version + 1)) else {
            return false;
        };
        // A reader from the version before that sees one of these stores sees this version too.
        fence(Release);
        build(old.used(), next, version + 1);
        self.version.store(version + 1, Release);
        true
    }

    fn make_room(&self, source: Source) -> Option<()> {
        let version = self.version();
        let (used, capacity) = match self.array(version) {
            Some(array) if array.used().len() < array.cells.len() => return Some(()),
            Some(array) => (array.used(), 2 * array.cells.len() + 1),
            None => (&[][..], FIRST_CAPACITY),
        };
        let store = new_store(capacity, source)?;
        Array::of(store, version)?.fill(used.iter().map(Cell::get));
        self.store.store(store, Release);
        Some(())
    }
}
