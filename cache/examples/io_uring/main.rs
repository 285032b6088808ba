//! Writes through io_uring's registered buffers, from a page that is replaced between two writes.

#![allow(unsafe_code)]

mod ring;

use std::error::Error;
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use memmap2::MmapMut;
use tapmalloc_cache::{Options, RegistrationCache};

fn main() -> Result<(), Box<dyn Error>> {
    // The table has room for those in use beyond the limit.
    let options = Options::new().count_limit(48).byte_limit(4 << 20);
    let cache = RegistrationCache::new(ring::Ring::new(64)?, options)?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(c"example".as_ptr(), 0)) };

    for text in [b"first", b"again"] {
        // The kernel gives the second mapping the address of the first.
        let mut page = MmapMut::map_anon(4096)?;
        page[..5].copy_from_slice(text);
        for _ in 0..1000 {
            let registration = cache.get(page.as_ptr(), 5)?;
            cache
                .registrar()
                .write(&file, &page[..5], *registration.key())?;
        }
        let mut written = [0; 5];
        file.read_exact_at(&mut written, 0)?;
        assert_eq!(&written, text);
        println!("{:p}: {:?}", page.as_ptr(), cache.stats());
    }
    Ok(())
}
