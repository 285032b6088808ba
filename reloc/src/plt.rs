//! PLT entries: those that wait for lazy binding, and those that no longer read their slot.
//!
//! With `glibc.cpu.plt_rewrite`, the loader turns the entries of an x86-64 object that was linked
//! with `-z mark-plt` into direct jumps. A new value in the slot then changes nothing.
#![allow(unsafe_code)]

use crate::{Error, Object, arch, elf};

/// The size and alignment of an entry that the loader may rewrite.
const ENTRY_SIZE: usize = 16;

/// The `N` bytes at `address`, if they are readable code of `object`.
fn code_at<const N: usize>(object: &Object, address: usize) -> Option<[u8; N]> {
    let access = libc::PROT_READ | libc::PROT_EXEC;
    let segment = object.segment_at(address)?;
    let is_code = segment.protection & access == access && address + N <= segment.range.end;
    // SAFETY: the bytes lie in a readable segment.
    is_code.then(|| unsafe { *(address as *const [u8; N]) })
}

/// Whether a jump slot of `object` that holds `target` waits for lazy binding.
pub fn is_unbound(object: &Object, target: usize) -> bool {
    code_at(object, target).is_some_and(arch::is_lazy_stub)
}

/// A direct jump that stands where a PLT entry's jump through its slot was.
pub struct DirectJump {
    address: usize,
    pub target: usize,
}

impl DirectJump {
    /// The one that has replaced the PLT jump of the relocation `entry`, if any has.
    pub fn of(object: &Object, entry: &elf::Rela) -> Option<Self> {
        if !cfg!(target_arch = "x86_64") || entry.kind != arch::JUMP_SLOT || entry.addend == 0 {
            return None;
        }
        let marked = object.base().wrapping_add_signed(entry.addend);
        let start = marked & !(ENTRY_SIZE - 1);
        let code: [u8; ENTRY_SIZE] = code_at(object, start)?;
        // The loader writes over the landing pad too, unless the processor enforces those.
        [start, marked].into_iter().find_map(|address| {
            let target = match *code.get(address - start..)? {
                // jmp
                [0xe9, a, b, c, d, ..] => {
                    (address + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize)
                }
                // jmpabs
                [0xd5, 0x00, 0xa1, ref rest @ ..] => usize::from_le_bytes(*rest.first_chunk()?),
                _ => return None,
            };
            (address + 8 <= start + ENTRY_SIZE).then_some(Self { address, target })
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn undo(&self, _: &Object, _: usize) -> Result<(), Error> {
        let address = self.address;
        Err(Error::NoObject { address })
    }

    /// Makes the entry jump through `slot` again, for good.
    #[cfg(target_arch = "x86_64")]
    pub fn undo(&self, object: &Object, slot: usize) -> Result<(), Error> {
        let address = self.address;
        let distance = i32::try_from(slot.wrapping_sub(address + 6) as isize).ok();
        let (distance, old) = distance
            .zip(code_at::<8>(object, address))
            .ok_or(Error::NoObject { address })?;
        let [a, b, c, d] = distance.to_le_bytes();
        let new = [0xff, 0x25, a, b, c, d, old[6], old[7]]; // jmp [rip + distance]
        let _window = crate::pages::Window::open(object, address..address + 8)?;
        // SAFETY: the eight bytes are writable and lie in one entry, so in one cache line. The old
        // jump is the entry's last instruction, so no thread can be in the middle of the new one.
        unsafe { arch::store_code(address, u64::from_le_bytes(new)) };
        Ok(())
    }
}
