//! Facts about the running process.

use core::ffi::{CStr, c_char, c_ulong};
use core::{ptr, slice};

use tapmalloc_reloc::find_object;

pub(crate) use super::c_library::is_single_threaded;
use super::{bypass, c_library, errno};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// A value, never 0, that no other live thread has, and that the child of a `fork` inherits.
#[inline]
pub(crate) fn thread_identity() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// An entry of the auxiliary vector, or 0.
pub(crate) fn auxiliary(key: c_ulong) -> usize {
    errno::preserve(|| c_library::getauxval(key) as usize)
}

/// True in set-user-id programs and the like, whose environment is not to be trusted.
pub(crate) fn is_secure() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}

/// Milliseconds on a clock that never goes back and needs no system call. It ticks every few.
#[inline]
pub(crate) fn coarse_milliseconds() -> u64 {
    let now = super::time::read(libc::CLOCK_MONOTONIC_COARSE);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// Nanoseconds since 1970.
pub(crate) fn unix_nanoseconds() -> u64 {
    super::time::nanoseconds(libc::CLOCK_REALTIME)
}

/// How many processors this thread may run on, if the kernel says.
pub(crate) fn processors() -> Option<usize> {
    let mut set = [0_u64; 16];
    let arguments = [0, size_of_val(&set), set.as_mut_ptr().expose_provenance()];
    // SAFETY: the kernel writes no more than the size it is given. libc's call may be wrapped.
    let is_known = unsafe { bypass::system_call(libc::SYS_sched_getaffinity, arguments) } > 0;
    is_known.then(|| set.iter().map(|word| word.count_ones() as usize).sum())
}

/// The entries of an environment, each `NAME=value`.
pub(crate) struct Environment(*const *const c_char);

/// Where the environment lies in `stack`, if that begins as the kernel leaves it to a new program:
/// a count, the arguments, the environment, and an auxiliary vector that holds `known_entry`.
fn environment_in(stack: &[usize], known_entry: [usize; 2]) -> Option<&[usize]> {
    let (&count, rest) = stack.split_first()?;
    let [0, environment @ ..] = rest.get(count..)? else {
        return None;
    };
    let end = environment.iter().position(|&word| word == 0)?;
    let (vector, _) = environment.get(end + 1..)?.as_chunks::<2>();
    let mut entries = vector.iter().take_while(|[key, _]| *key != 0);
    entries.any(|&it| it == known_entry).then_some(environment)
}

impl Environment {
    /// The process's environment. It is empty until libc's constructor has run.
    pub(crate) fn current() -> Self {
        // SAFETY: as with `getenv`, no other thread may change the environment meanwhile.
        Self(unsafe { environ })
    }

    /// This environment, or if there is none yet, the one that the program was started with.
    /// `None` if that cannot be found.
    pub(crate) fn or_initial(self) -> Option<Self> {
        if self.0.is_null() {
            Self::initial()
        } else {
            Some(self)
        }
    }

    #[cold]
    fn initial() -> Option<Self> {
        let variable = find_object(|object| object.symbol(c"__libc_stack_end"))?;
        // SAFETY: the loader's variable is a pointer, set before any other code runs.
        let start = unsafe { variable.cast::<*const usize>().read() };
        // The kernel puts these bytes above the three lists.
        let random = auxiliary(libc::AT_RANDOM);
        let length = random.checked_sub(start.addr())? / size_of::<usize>();
        if start.is_null() || !start.is_aligned() {
            return None;
        }
        // SAFETY: both ends lie in the first thread's stack, above all its frames.
        let stack = unsafe { slice::from_raw_parts(start, length) };
        let entries = environment_in(stack, [libc::AT_RANDOM as usize, random])?;
        Some(Self(entries.as_ptr().cast()))
    }

    /// The environment as a constructor sees it, when `environ` may not be set yet.
    ///
    /// # Safety
    /// `third_argument` is the constructor's, or what is in its register where libc passes none.
    pub(crate) unsafe fn of_constructor(third_argument: *const *const c_char) -> Self {
        const EMPTY: &[*const c_char; 1] = &[ptr::null()];
        let entries = match c_library::CONSTRUCTORS_HAVE_ARGUMENTS {
            true => third_argument,
            false => Self::current().0,
        };
        // After `clearenv`, a constructor is given null.
        Self(if entries.is_null() {
            EMPTY.as_ptr()
        } else {
            entries
        })
    }

    /// The array of the entries that are left, which ends in null.
    #[cfg(feature = "record")]
    pub(crate) fn as_ptr(&self) -> *const *const c_char {
        self.0
    }
}

impl Iterator for Environment {
    type Item = &'static CStr;

    fn next(&mut self) -> Option<&'static CStr> {
        // SAFETY: the array is null or null-terminated, and libc never frees its strings.
        unsafe {
            let entry = *self.0.as_ref().filter(|entry| !entry.is_null())?;
            self.0 = self.0.add(1);
            Some(CStr::from_ptr(entry))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stack_as_the_kernel_lays_it_out_has_an_environment() {
        let stack = [2, 101, 102, 0, 201, 202, 0, 6, 4096, 25, 777, 0, 0];
        assert_eq!(environment_in(&stack, [25, 777]), Some(&stack[4..]));
        assert_eq!(environment_in(&stack, [25, 778]), None);
        for skipped in 1..stack.len() {
            let found = environment_in(&stack[skipped..], [25, 777]);
            assert_eq!(found, None, "{skipped}");
        }
    }
}
