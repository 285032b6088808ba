//! Hears another crate release pages, in a program that keeps the system's allocator.
//!
//!     cargo run --example watch_releases

use std::error::Error;

use memmap2::MmapMut;
use tapmalloc::events::{Kind, Queue};

fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", tapmalloc::hooks::check()?);

    // A queue takes the events down, so that this code may lock and print as it likes.
    let mut releases = Queue::new(Kind::VM_UNMAPPED, 256)?;

    let map = MmapMut::map_anon(1 << 20)?;
    let address = map.as_ptr().addr();
    drop(map);

    let mut heard = false;
    releases.drain(|event| {
        println!("released {} bytes at {:p}", event.size, event.address);
        heard |= event.address.addr() == address;
    });
    assert!(heard);
    Ok(())
}
