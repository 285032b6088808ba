//! What is known of code addresses: their rules and their modules.
//!
//! Nobody tells us of a `dlclose`. Instead a module that was loaded later, a *plugin*, is
//! identified again in every stack that it appears in; if another has taken its place, the caller
//! clears everything.

use super::loader::Loader;
use super::object::Object;
use super::rule::{Base, Rule, Workspace};
use super::spread;
use crate::bytes::checksum;
use crate::{Module, Record};

const SLOT_BITS: u32 = 14;
const SLOTS: usize = 1 << SLOT_BITS;
const PROBES: usize = 4;
const MODULES: usize = 4096;
pub(super) const PATH_LENGTH: usize = libc::PATH_MAX as usize;

/// One return address. Zeros are an empty slot.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Site {
    address: u64,
    pub rule: Rule,
    pub traits: Traits,
}

/// What a walk keeps of a site: its module's number, or 0 for none, and flags above that.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits(u32);

impl Traits {
    /// It lies in libtapmalloc, whose frames tell the user nothing.
    pub const HIDDEN: u32 = 1 << 16;
    pub const UNUSUAL: u32 = 1 << 17;
    pub const READS_FRAME_POINTER: u32 = 1 << 18;
    pub const RESTORES_FRAME_POINTER: u32 = 1 << 19;
    pub const PLUGIN: u32 = 1 << 20;

    #[inline(always)]
    pub fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    pub fn add(&mut self, flag: u32) {
        self.0 |= flag;
    }

    #[inline(always)]
    pub fn module(self) -> u16 {
        self.0 as u16
    }
}

/// Generated code, which ends a stack. It is not cached: a library may be loaded there later.
static IN_NO_MODULE: Site = Site {
    address: 0,
    rule: Rule::END,
    traits: Traits(Traits::UNUSUAL),
};

#[derive(Clone, Copy)]
struct Known {
    /// Some address of its code.
    address: u64,
    bias: u64,
    identity: u64,
    /// Where its build id lies, which `identity` is the start of.
    build_id: u64,
    plugin: bool,
}

/// Zeros are the empty cache. Module 0 stands for none.
pub(super) struct Code {
    sites: [Site; SLOTS],
    module_count: u16,
    modules: [Known; MODULES],
    workspace: Workspace,
    path: [u8; PATH_LENGTH],
}

impl Code {
    pub fn clear(&mut self) {
        self.sites.fill(Site::default());
        self.module_count = 0;
    }

    pub fn has_room_for(&self, modules: usize) -> bool {
        usize::from(self.module_count) + modules < MODULES
    }

    #[cold]
    pub fn define_frame(
        &self,
        caller: u32,
        traits: Traits,
        address: u64,
        emit: &mut dyn FnMut(&Record),
    ) {
        let module = u32::from(traits.module());
        let address = address.wrapping_sub(self.modules[module as usize % MODULES].bias);
        emit(&Record::Frame {
            caller,
            module,
            address,
        });
    }

    /// Looks `address` up, and emits its module if that is new.
    #[inline(always)]
    pub fn site(&mut self, address: u64, loader: &Loader, emit: &mut dyn FnMut(&Record)) -> &Site {
        let slot = (spread(address) >> (64 - SLOT_BITS)) as usize;
        if self.sites[slot].address != address {
            return self.learn(address, slot, loader, emit);
        }
        &self.sites[slot]
    }

    #[cold]
    #[inline(never)]
    fn learn(
        &mut self,
        address: u64,
        first: usize,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record),
    ) -> &Site {
        let mut slots = (0..PROBES).map(|probe| (first + probe) % SLOTS);
        let slot = slots.find(|&slot| [address, 0].contains(&self.sites[slot % SLOTS].address));
        let slot = slot.unwrap_or(first) % SLOTS;
        if self.sites[slot].address != address {
            let Some(object) = loader.object_at(address) else {
                return &IN_NO_MODULE;
            };
            let module = self.number(&object, address, loader, emit);
            let rule = Rule::find(&object, address, &mut self.workspace).unwrap_or(Rule::END);
            let flags = [
                (Traits::HIDDEN, object.is_our_library()),
                (Traits::UNUSUAL, !rule.is_usual()),
                (Traits::READS_FRAME_POINTER, rule.reads_frame_pointer()),
                (Traits::RESTORES_FRAME_POINTER, rule.saved != Base::Nothing),
                (
                    Traits::PLUGIN,
                    self.modules[usize::from(module) % MODULES].plugin,
                ),
            ];
            let traits = flags.iter().fold(module.into(), |all, &(flag, on)| {
                all | (flag * u32::from(on))
            });
            self.sites[slot] = Site {
                address,
                rule,
                traits: Traits(traits),
            };
        }
        &self.sites[slot]
    }

    fn number(
        &mut self,
        object: &Object,
        address: u64,
        loader: &Loader,
        emit: &mut dyn FnMut(&Record),
    ) -> u16 {
        let (bias, identity) = (object.bias, identity(object));
        if let Some(number) = (1..=self.module_count).find(|&number| {
            let known = &self.modules[usize::from(number) % MODULES];
            (known.bias, known.identity) == (bias, identity)
        }) {
            return number;
        }
        self.module_count += 1;
        self.modules[usize::from(self.module_count) % MODULES] = Known {
            address,
            bias,
            identity,
            build_id: object.build_id().as_ptr() as u64,
            plugin: !loader.is_permanent(object),
        };
        let path = absolute_path(object.name(), &mut self.path).unwrap_or(object.name());
        emit(&Record::Module(Module {
            path,
            build_id: object.build_id(),
            bias,
        }));
        self.module_count
    }

    /// Whether a plugin that is on the stack still lies where it was seen.
    #[inline(never)]
    pub fn is_still_loaded(&self, module: u16, loader: &Loader) -> bool {
        let known = &self.modules[usize::from(module) % MODULES];
        let same = |now: Object| (now.bias, identity(&now)) == (known.bias, known.identity);
        loader.word_in_first_page(known.address, known.build_id) == Some(known.identity)
            || loader.object_at(known.address).is_some_and(same)
    }
}

/// Tells an object from another that is loaded at the same address later.
fn identity(object: &Object) -> u64 {
    match object.build_id().first_chunk() {
        Some(&start) => u64::from_ne_bytes(start),
        None => {
            let index = object.unwind_index().unwrap_or_default();
            spread(index.as_ptr() as u64 + index.len() as u64) ^ u64::from(checksum(object.name()))
        }
    }
}

/// The file of an object that has no name or a relative one, since the report is made elsewhere.
pub(super) fn absolute_path<'a>(
    name: &[u8],
    buffer: &'a mut [u8; PATH_LENGTH],
) -> Option<&'a [u8]> {
    // The links in `/proc/self` are gone once the first thread has exited, but an emulator knows
    // only those, and lets the others lead to itself.
    let links = match name {
        [] => &[c"/proc/self/exe", c"/proc/thread-self/exe"][..],
        [b'/', ..] => return None,
        _ => &[c"/proc/thread-self/cwd"],
    };
    let mut length = links.iter().find_map(|link| {
        let [link, target] = [link.as_ptr().cast(), buffer.as_mut_ptr().cast_const()]
            .map(|it| it.expose_provenance());
        let arguments = [libc::AT_FDCWD as usize, link, target, PATH_LENGTH, 0, 0];
        // SAFETY: the link is a C string, and the kernel writes within the buffer. The call goes round libc,
        // where a wrapper could wait for the loader's lock.
        usize::try_from(unsafe { tapmalloc_reloc::system_call(libc::SYS_readlinkat, arguments) })
            .ok()
    })?;
    if !name.is_empty() {
        for &byte in b"/".iter().chain(name.strip_prefix(b"./").unwrap_or(name)) {
            *buffer.get_mut(length)? = byte;
            length += 1;
        }
    }
    buffer.get(..length)
}
