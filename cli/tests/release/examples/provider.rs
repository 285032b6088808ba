//! The provider of docs/device-memory.md.

use std::ffi::c_void;

use tapmalloc::device::{self, MemoryType};

fn card_free(_address: *mut c_void) -> Result<(), ()> {
    Ok(())
}

fn main() -> Result<(), device::Error> {
    let (card, address, size) = (0, std::ptr::without_provenance_mut(1 << 40), 4096);
    let fpga = MemoryType::register(c"fpga")?;
    device::allocated(fpga, card, address, size)?;
    assert_eq!(device::memory_type(address), fpga);
    device::free(address, || card_free(address).is_ok())?;
    assert_eq!(device::memory_type(address), MemoryType::HOST);
    Ok(())
}
