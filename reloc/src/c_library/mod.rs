//! What differs between C libraries, and between versions of one, as far as this crate goes.

#![allow(unsafe_code)]

/// The address of a symbol that libc may lack, or null.
macro_rules! weak {
    ($name:literal) => {{
        let address: *const ();
        // SAFETY: this reads an entry of the GOT, which the loader has filled and never changes.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(
                concat!(".weak ", $name),
                concat!("adrp {0}, :got:", $name),
                concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        address
    }};
}

#[cfg(target_env = "gnu")]
mod glibc;
#[cfg(target_env = "musl")]
mod musl;

#[cfg(target_env = "gnu")]
pub use self::glibc::*;
#[cfg(target_env = "musl")]
pub use self::musl::*;
