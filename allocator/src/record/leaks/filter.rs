//! Reads a seccomp filter, to tell whether it may do worse to a call than have it fail.

use core::ffi::c_long;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};

use super::memory::word_at;

/// This processor's `AUDIT_ARCH_` value.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") {
    0xc000_003e
} else {
    0xc000_00b7
};

pub(super) struct Filter {
    start: usize,
    length: usize,
}

struct Instruction {
    code: u32,
    /// How many to skip if a test holds, and if it does not.
    skips: [usize; 2],
    value: u32,
}

impl Instruction {
    fn is_mild_end(&self) -> bool {
        let mild = [
            libc::SECCOMP_RET_ALLOW,
            libc::SECCOMP_RET_LOG,
            libc::SECCOMP_RET_ERRNO,
        ];
        self.code == BPF_RET && mild.contains(&(self.value & libc::SECCOMP_RET_ACTION_FULL))
    }
}

impl Filter {
    /// The `sock_fprog` at `address`, if that can be read.
    pub(super) fn at(address: usize) -> Option<Self> {
        Some(Self {
            length: usize::from(word_at(address)? as u16),
            start: word_at(address + size_of::<usize>())?,
        })
    }

    fn get(&self, index: usize) -> Option<Instruction> {
        let half = |address: usize| Some((word_at(address & !4)? >> (address % 8 * 8)) as u32);
        let address = (index < self.length).then(|| self.start.wrapping_add(index * 8))?;
        let [low, high, yes, no] = half(address)?.to_le_bytes();
        Some(Instruction {
            code: u16::from_le_bytes([low, high]).into(),
            skips: [yes, no].map(usize::from),
            value: half(address + 4)?,
        })
    }

    pub(super) fn spares_all(&self) -> bool {
        let is_mild = |it: Instruction| it.code & 7 != BPF_RET || it.is_mild_end();
        (0..self.length).all(|index| self.get(index).is_some_and(is_mild))
    }

    /// False also where that depends on more than the call's number.
    pub(super) fn spares(&self, number: c_long) -> bool {
        let (mut next, mut loaded) = (0, 0);
        while let Some(it) = self.get(next) {
            let skip = |holds: bool| it.skips[usize::from(!holds)];
            next += 1;
            match (it.code & 7, it.code & !7, it.value) {
                (BPF_LD, BPF_ABS, 0) => loaded = number as u32,
                (BPF_LD, BPF_ABS, 4) => loaded = ARCHITECTURE,
                (BPF_JMP, BPF_JA, value) => next += value as usize,
                (BPF_JMP, BPF_JEQ, value) => next += skip(loaded == value),
                (BPF_JMP, BPF_JGT, value) => next += skip(loaded > value),
                (BPF_JMP, BPF_JGE, value) => next += skip(loaded >= value),
                (BPF_JMP, BPF_JSET, value) => next += skip(loaded & value != 0),
                _ => return it.is_mild_end() || self.spares_all(),
            }
        }
        false
    }
}
