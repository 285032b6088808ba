//! The heap profile of this process for `pprof`, with the names of its functions.
//!
//! ```
//! #[global_allocator]
//! static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
//!
//! tapmalloc::profile::start(512 << 10)?;
//! // Later, as in the handler of /debug/pprof/heap:
//! let gzipped = tapmalloc_pprof::heap()?;
//! # assert_eq!(gzipped[..2], [0x1f, 0x8b]);
//! # Ok::<(), tapmalloc::profile::Error>(())
//! ```

#[cfg(native)]
mod names;

use tapmalloc::profile::{self, Error};

/// Returns the profile that [`tapmalloc::profile`] keeps, gzipped. It has the functions, inlined ones too,
/// and the lines that the program's files know of, so whoever reads it needs none of those files.
///
/// It reads them anew each time, and keeps nothing. In an async program, call it where blocking is allowed.
///
/// # Errors
/// As for [`tapmalloc::profile::write`].
pub fn heap() -> Result<Vec<u8>, Error> {
    #[cfg(native)]
    {
        use std::io::Write;

        let mut names = names::Names::default();
        let mut output = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        profile::write_named(
            &mut |module, address, each| names.look_up(module, address, each),
            &mut |bytes| output.write_all(bytes).expect("a vector takes any bytes"),
        )?;
        Ok(output.finish().expect("a vector takes any bytes"))
    }
    #[cfg(not(native))]
    profile::write(|_| {}).map(|()| Vec::new())
}
