//! The example of docs/cache.md.

use std::io;
use std::ops::Range;

use tapmalloc_cache::{Options, Registrar, RegistrationCache};

struct Card;
struct MemoryRegion(Range<usize>);

impl Registrar for Card {
    type Key = MemoryRegion;
    type Error = io::Error;

    fn register(&self, pages: Range<usize>) -> io::Result<MemoryRegion> {
        Ok(MemoryRegion(pages))
    }

    fn deregister(&self, key: MemoryRegion, pages: Range<usize>) {
        assert_eq!(key.0, pages);
    }
}

fn send(key: &MemoryRegion, buffer: &[u8]) {
    assert!(key.0.contains(&buffer.as_ptr().addr()));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (card, buffer) = (Card, vec![0_u8; 1 << 20]);
    let cache = RegistrationCache::new(card, Options::new().byte_limit(1 << 30))?;
    let registration = cache.get(buffer.as_ptr(), buffer.len())?;
    send(registration.key(), &buffer);
    Ok(())
}
