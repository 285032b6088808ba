//! Numbers that nobody outside the process can guess, with no system call.

use core::hash::Hasher;

use super::process::auxiliary;

/// A number for each `purpose`, which stays the same for the life of the process.
///
/// It comes from the 16 random bytes that the kernel gives each program. libc makes its stack
/// canary and pointer guard from those too, so they go through a keyed hash that does not leak them.
pub(crate) fn secret(purpose: &str) -> u64 {
    let bytes = core::ptr::with_exposed_provenance::<[u64; 2]>(auxiliary(libc::AT_RANDOM));
    // SAFETY: the entry is 0, or the address of 16 bytes on the first stack.
    let key = (!bytes.is_null()).then(|| unsafe { bytes.read_unaligned() });
    let [first, second] = key.unwrap_or_default();
    // Its successor is not in `core`, and takes no key.
    #[allow(deprecated)]
    let mut hasher = core::hash::SipHasher::new_with_keys(first, second);
    hasher.write(purpose.as_bytes());
    hasher.finish()
}

/// The size of the address space, and whether the kernel has randomised it. Debuggers and
/// `setarch -R` turn that off, so that addresses repeat from run to run.
pub(crate) fn address_space() -> (usize, bool) {
    // The program's name is the last thing on the first stack, which is otherwise moved down.
    let name = auxiliary(libc::AT_EXECFN);
    let end = name.next_power_of_two();
    let slack = 2 * libc::PATH_MAX as usize;
    (end.clamp(1 << 39, 1 << 47), end - name > slack)
}
