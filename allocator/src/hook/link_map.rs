//! Walks the loader's list of objects without taking its lock.
//!
//! `fork` does not reset the lock behind `dl_iterate_phdr`. If the `dlclose` hook took it, a child
//! could inherit it held, and hang in a `dlclose` that glibc alone would have finished. The same
//! goes for a subscription that looks for new libraries.
//!
//! So another thread may unload an object during the walk. Every read goes through the kernel,
//! which refuses a bad address, and every link is checked against the link back. Only what
//! `<link.h>` and the ELF format declare is read. At any surprise the walk gives up.

use core::ops::Range;
use core::{mem, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::os::others;

/// A list that seems longer than this has changed under the walk.
const MOST_OBJECTS: usize = 1 << 16;
/// Linkers write about a dozen.
const MOST_PROGRAM_HEADERS: usize = 32;

/// The public head of `struct link_map`.
#[derive(Clone, Copy)]
struct Link {
    address: usize,
    /// What the loader added to the addresses in the file.
    bias: usize,
    path: usize,
    dynamic: usize,
    next: usize,
    previous: usize,
}

/// Visits the addresses of each object that closing `handle` could unload. `None` if it gave up,
/// perhaps after some visits.
pub(super) fn each_unloadable(handle: usize, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
    let own = Link::at(handle)?;
    // The loader was in the program's list before any `dlopen`, so it and all before it stay.
    let loader = own.first()?.loader_bias();
    // An object that is loaded again may get its old link, at the end of the list. A walk forwards
    // could follow it there, past objects that stayed. A walk backwards only meets those twice.
    let mut link = own.last()?;
    for _ in 0..MOST_OBJECTS {
        if loader == Some(link.bias) {
            return Some(());
        }
        visit(link.span()?);
        if link.previous == 0 {
            return loader.is_none().then_some(());
        }
        link = link.previous()?;
    }
    None
}

/// Whether `is_wanted` holds for some object in the namespace of `handle`. It is given the first
/// bytes of the file's name, padded with zeros. `None` if the walk gave up.
pub(crate) fn any_file_name(handle: usize, is_wanted: impl Fn(&[u8]) -> bool) -> Option<bool> {
    let mut link = Link::at(handle)?.last()?;
    for _ in 0..MOST_OBJECTS {
        let is_found = is_wanted(&link.file_name()?);
        if is_found || link.previous == 0 {
            return Some(is_found);
        }
        link = link.previous()?;
    }
    None
}

impl Link {
    fn at(address: usize) -> Option<Self> {
        let [bias, path, dynamic, next, previous] = words_at(address)?;
        Some(Self {
            address,
            bias,
            path,
            dynamic,
            next,
            previous,
        })
    }

    fn next(self) -> Option<Self> {
        Self::at(self.next).filter(|next| next.previous == self.address)
    }

    /// The first bytes after the path's last slash.
    fn file_name(self) -> Option<[u8; 16]> {
        // An aligned piece lies in one page, so it is readable if the path ends inside it.
        const PIECE: usize = size_of::<[usize; 16]>();
        let (mut name, mut length, mut piece) = ([0; 16], 0, [[0; size_of::<usize>()]; 16]);
        for address in self.path..self.path.checked_add(libc::PATH_MAX as usize)? {
            if address == self.path || address.is_multiple_of(PIECE) {
                piece = words_at(address & !(PIECE - 1))?.map(usize::to_ne_bytes);
            }
            match *piece.as_flattened().get(address % PIECE)? {
                0 => return Some(name),
                b'/' => (name, length) = ([0; _], 0),
                byte => {
                    if let Some(place) = name.get_mut(length) {
                        (*place, length) = (byte, length + 1);
                    }
                }
            }
        }
        None
    }

    /// The first object of its namespace.
    fn first(mut self) -> Option<Self> {
        for _ in 0..MOST_OBJECTS {
            if self.previous == 0 {
                return Some(self);
            }
            self = self.previous()?;
        }
        None
    }

    /// The last object of its namespace.
    fn last(mut self) -> Option<Self> {
        for _ in 0..MOST_OBJECTS {
            if self.next == 0 {
                return Some(self);
            }
            self = self.next()?;
        }
        None
    }

    fn previous(self) -> Option<Self> {
        Self::at(self.previous).filter(|it| it.next == self.address)
    }

    /// If this is the program, where the loader is: its `DT_DEBUG` entry leads to `struct r_debug`.
    fn loader_bias(self) -> Option<usize> {
        const DT_NULL: usize = 0;
        const DT_DEBUG: usize = 21;
        let addresses = (self.dynamic..usize::MAX).step_by(size_of::<[usize; 2]>());
        let mut entries = addresses.map_while(words_at::<2>);
        let [_, debug] = entries.find(|&[tag, _]| tag == DT_NULL || tag == DT_DEBUG)?;
        let [_version, first, _breakpoint, _state, bias] = words_at(debug)?;
        (first == self.address).then_some(bias)
    }

    /// From the start of its first segment to the end of its last. A shared object is linked at
    /// address 0 and starts with its ELF header; the place of the dynamic section confirms that.
    fn span(self) -> Option<Range<usize>> {
        // SAFETY: an ELF header is eight words of integers, for which any bits are valid.
        let header = unsafe { mem::transmute::<[usize; 8], Elf64_Ehdr>(words_at(self.bias)?) };
        if !header.e_ident.starts_with(b"\x7fELF") {
            return None;
        }
        let mut room = [[0; 7]; MOST_PROGRAM_HEADERS];
        let room = room.get_mut(..header.e_phnum.into())?;
        let table = self.bias.wrapping_add(header.e_phoff as usize);
        others::read_words(table, room.as_flattened_mut()).ok()?;
        static_assertions::assert_eq_size!(Elf64_Phdr, [usize; 7]);
        // SAFETY: a program header is seven words of integers, for which any bits are valid.
        let segments: &[Elf64_Phdr] =
            unsafe { slice::from_raw_parts(room.as_ptr().cast(), room.len()) };
        let ranges_of = |kind| {
            let chosen = segments.iter().filter(move |it| it.p_type == kind);
            chosen.map(|segment| {
                let start = self.bias.wrapping_add(segment.p_vaddr as usize);
                start..start.saturating_add(segment.p_memsz as usize)
            })
        };
        let span = ranges_of(libc::PT_LOAD).reduce(|first, last| first.start..last.end);
        span.filter(|_| ranges_of(libc::PT_DYNAMIC).any(|it| it.start == self.dynamic))
    }
}

fn words_at<const COUNT: usize>(address: usize) -> Option<[usize; COUNT]> {
    let mut words = [0; COUNT];
    others::read_words(address, &mut words).ok()?;
    Some(words)
}
