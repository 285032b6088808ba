//! What `std` would otherwise provide.

use core::panic::PanicInfo;

#[panic_handler]
fn panic(_info: &PanicInfo<'_>) -> ! {
    let message = b"tapmalloc: internal error; please report it with a core dump\n";
    // SAFETY: the message is readable for its length.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::abort()
    }
}

// The precompiled `core` names this in its unwinding tables. Nothing unwinds here.
core::arch::global_asm!(".weak rust_eh_personality", ".hidden rust_eh_personality",);
