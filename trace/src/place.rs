//! The line of a crash report that relates the faulty address to a block. The allocator writes it
//! for the blocks that it remembers, and the command for those that a trace does.

use core::fmt;

/// Where an address lies, from the start of a block of some size.
pub struct Place {
    address: u64,
    start: u64,
    size: u64,
}

impl Place {
    /// That of `address`, from the block of `size` bytes at `start`.
    pub fn new(address: u64, start: u64, size: u64) -> Self {
        Self {
            address,
            start,
            size,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            address,
            start,
            size,
        } = *self;
        let offset = address.abs_diff(start);
        let (distance, relation) = match offset.checked_sub(size) {
            _ if address < start => (offset, "before"),
            Some(beyond) if offset != 0 => (beyond, "after"),
            _ => (offset, "into"),
        };
        let ending = if distance == 1 { "" } else { "s" };
        write!(
            formatter,
            "the address is {distance} byte{ending} {relation} "
        )?;
        write!(formatter, "the {size}-byte block at {start:#x}")
    }
}
