//! An object's dynamic symbols: look-up through its hash table, and versions.
//!
//! Every index comes from the object's own tables, which the loader trusts as well.
#![allow(unsafe_code)]

use core::ffi::CStr;
use core::iter::successors;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::c_library::LIBC;
use crate::object::Object;
use crate::{arch, elf};

/// A symbol's name with its hash, which for a hook is worked out at compile time.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub text: &'a CStr,
    gnu_hash: u32,
}

impl<'a> Name<'a> {
    pub const fn new(text: &'a CStr) -> Self {
        let (mut rest, mut gnu_hash) = (text.to_bytes(), 5381u32);
        while let [byte, tail @ ..] = rest {
            gnu_hash = gnu_hash.wrapping_mul(33).wrapping_add(*byte as u32);
            rest = tail;
        }
        Self { text, gnu_hash }
    }

    fn sysv_hash(self) -> u32 {
        self.text.to_bytes().iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        })
    }
}

#[repr(C)]
struct Entry {
    name: u32,
    info: u8,
    _other: u8,
    section: u16,
    value: AtomicUsize,
    size: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Symbol<'a> {
    object: &'a Object,
    index: u32,
}

/// Reads the `index`th `T` of a table.
///
/// # Safety
/// The table is mapped for `'a` and is that long.
unsafe fn item<'a, T>(table: usize, index: u32) -> &'a T {
    // SAFETY: the table is mapped, and has an item at that index.
    unsafe { &*(table as *const T).add(index as usize) }
}

/// Follows a list of version records, in which each gives the distance to the next.
///
/// # Safety
/// `first` is zero or the head of such a list, mapped for `'a`.
unsafe fn records<'a, T: 'a>(
    first: usize,
    next: fn(&T) -> u32,
) -> impl Iterator<Item = (usize, &'a T)> {
    // SAFETY: each address is that of a record of the mapped list.
    let at = |address| (address, unsafe { item::<T>(address, 0) });
    successors(
        (first != 0).then(|| at(first)),
        move |&(address, record)| (next(record) != 0).then(|| at(address + next(record) as usize)),
    )
}

impl<'a> Symbol<'a> {
    fn entry(self) -> &'a Entry {
        // SAFETY: the index comes from the object's own tables.
        unsafe { item(self.object.tables.symbols, self.index) }
    }

    pub fn name(self) -> &'a CStr {
        self.object.string(self.entry().name)
    }

    /// Compares without measuring the name first: most differ in the first byte.
    pub fn is_named(self, name: &CStr) -> bool {
        let own = self.object.tables.strings + self.entry().name as usize;
        // SAFETY: the comparison stops at the first difference, so at the name's end at the latest.
        let same = |(at, byte): (u32, &u8)| unsafe { item::<u8>(own, at) } == byte;
        (0..).zip(name.to_bytes_with_nul()).all(same)
    }

    /// The distance from the object's base. The loader reads it at every look-up.
    pub fn value(self) -> &'a AtomicUsize {
        &self.entry().value
    }

    /// For an indirect function, this is the resolver.
    pub fn address(self) -> usize {
        let value = self.value().load(Ordering::Relaxed);
        match self.entry().section {
            elf::SHN_ABS => value,
            _ => self.object.base().wrapping_add(value),
        }
    }

    pub fn size(self) -> usize {
        self.entry().size
    }

    fn kind(self) -> u8 {
        self.entry().info & 0xf
    }

    pub fn is_indirect(self) -> bool {
        self.kind() == elf::STT_GNU_IFUNC
    }

    pub fn is_function(self) -> bool {
        let known = matches!(
            self.kind(),
            elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE
        );
        known && self.entry().section != elf::SHN_ABS
    }

    /// A program that is not PIE has undefined symbols with an address: that of its PLT stub.
    pub fn is_defined(self) -> bool {
        self.entry().section != elf::SHN_UNDEF && self.entry().info >> 4 != elf::STB_LOCAL
    }

    fn version_index(self) -> u16 {
        match self.object.tables.version_indices {
            0 => 0,
            // SAFETY: the table has an entry for each symbol.
            table => unsafe { *item(table, self.index) },
        }
    }

    /// The version that the symbol defines, or that a reference asks for.
    pub fn version(self) -> Option<&'a CStr> {
        let index = self.version_index() & !elf::VERSION_HIDDEN;
        if index < elf::FIRST_VERSION {
            return None;
        }
        let tables = &self.object.tables;
        // SAFETY: the lists are the object's own, and each record leads to its names.
        let name = unsafe {
            let defined = records::<elf::VersionDefinition>(tables.defined_versions, |it| it.next)
                .filter(|(_, version)| version.index == index)
                .map(|(at, version)| *item::<u32>(at + version.names as usize, 0));
            let needed = records::<elf::NeededFile>(tables.needed_versions, |it| it.next)
                .map(|(at, file)| at + file.versions as usize)
                .flat_map(|first| records::<elf::NeededVersion>(first, |it| it.next))
                .filter(|(_, version)| version.index & !elf::VERSION_HIDDEN == index)
                .map(|(_, version)| version.name);
            defined.chain(needed).next()
        };
        name.map(|offset| self.object.string(offset))
    }
}

impl Object {
    /// The address of what the object itself defines under `name`, in its default version.
    ///
    /// Unlike `dlsym` this allocates nothing and never answers with a PLT stub. A redirected
    /// function gives its hook. Thread-local variables and indirect functions give `None`.
    pub fn symbol(&self, name: &CStr) -> Option<*const ()> {
        let symbol = self.definition(Name::new(name), None)?;
        let plain = !symbol.is_indirect() && symbol.kind() != elf::STT_TLS;
        plain.then(|| symbol.address() as *const ())
    }

    /// As [`symbol`](Self::symbol), except that an indirect function of libc's gives the one that
    /// it chooses. Any release of glibc may make more of its functions indirect.
    #[doc(hidden)]
    pub fn function(&self, name: &CStr) -> Option<*const ()> {
        let symbol = self.definition(Name::new(name), None)?;
        let address = match symbol.is_indirect() {
            false => symbol.is_function().then(|| symbol.address()),
            // SAFETY: the symbol names a resolver, and libc is relocated before any of our code runs.
            true => (self.is_named(LIBC)).then(|| unsafe { arch::call_resolver(symbol.address()) }),
        };
        address.map(|it| it as *const ())
    }

    /// The definition of `name` in exactly `version`, or else in the default one.
    pub(crate) fn definition(&self, name: Name<'_>, version: Option<&CStr>) -> Option<Symbol<'_>> {
        self.symbols_named(name).find(|symbol| {
            symbol.is_defined()
                && match version {
                    Some(_) => symbol.version() == version,
                    None => symbol.version_index() & elf::VERSION_HIDDEN == 0,
                }
        })
    }

    pub(crate) fn symbol_at(&self, index: u32) -> Symbol<'_> {
        Symbol {
            object: self,
            index,
        }
    }

    /// Every entry that a look-up of `name` would consider.
    pub(crate) fn symbols_named(&self, name: Name<'_>) -> impl Iterator<Item = Symbol<'_>> {
        let (first, chains) = self.bucket(name).unwrap_or((0, 0));
        let is_gnu = self.tables.gnu_hash != 0;
        let next = move |&index: &u32| {
            // SAFETY: the chains have a word for each symbol that a bucket leads to.
            let word: u32 = unsafe { *item(chains, index) };
            match is_gnu {
                true => (word & 1 == 0).then_some(index + 1),
                false => (word != 0).then_some(word),
            }
        };
        successors((first != 0).then_some(first), next)
            .map(|index| self.symbol_at(index))
            .filter(move |symbol| symbol.is_named(name.text))
    }

    /// The first symbol in `name`'s bucket, and where the chain word of symbol zero would lie.
    fn bucket(&self, name: Name<'_>) -> Option<(u32, usize)> {
        let (gnu, sysv) = (self.tables.gnu_hash, self.tables.sysv_hash);
        // SAFETY: a hash table's header gives the sizes of its parts, and indices are reduced
        // to them.
        unsafe {
            if gnu != 0 {
                let [count, unhashed, filter_words, _] = *item::<[u32; 4]>(gnu, 0);
                let filter: u64 = *item(gnu + 16, (name.gnu_hash / 64).checked_rem(filter_words)?);
                if filter >> (name.gnu_hash % 64) & 1 == 0 {
                    return None;
                }
                let buckets = gnu + 16 + filter_words as usize * 8;
                let chains = (buckets + count as usize * 4).wrapping_sub(unhashed as usize * 4);
                Some((*item(buckets, name.gnu_hash.checked_rem(count)?), chains))
            } else if sysv != 0 {
                let (count, buckets) = (*item::<u32>(sysv, 0), sysv + 8);
                let first = *item(buckets, name.sysv_hash().checked_rem(count)?);
                Some((first, buckets + count as usize * 4))
            } else {
                None
            }
        }
    }
}
