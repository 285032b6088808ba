//! Follows `execve`, so that no descendant goes unseen without a word.
//!
//! libc's own function is patched, which catches `system`, `posix_spawn` and `execvp` too. The caller may
//! be the child of a `vfork`, on a small stack, so nothing here changes what the parent relies on.

use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;
use core::{iter, mem, ptr};

use tapmalloc_reloc::Hook;
use tapmalloc_trace::Notice;

use super::channel::{Channel, VARIABLE};
use super::tracker::Tracker;
use crate::os::line::Text;
use crate::os::raw::{self, pointer};
use crate::os::tls::thread_area;
use crate::os::{errno, file};
use crate::record::descendants;
use crate::record::support::IS_SANDBOXED;

type Strings = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD=";

pub(super) static EXECVE: Hook = Hook::new(c"execve", execve as *const ());
pub(super) static FEXECVE: Hook = Hook::new(c"fexecve", fexecve as *const ()).optional();

// The address and the length of the last environment that was made on this thread. After a `vfork` it
// stays mapped in the parent, until the next takes its place.
thread_area!(mod last: Cell<[usize; 2]>);

/// The entry of an `LD_PRELOAD` that is this library.
pub(super) fn library_in(entry: &[u8]) -> Option<&[u8]> {
    let mut paths = entry
        .strip_prefix(PRELOAD)?
        .split(|byte| b" :".contains(byte));
    paths.find(|path| {
        let name = path.rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(b"libtapmalloc.so"))
    })
}

/// # Safety
/// `entries` is null, or holds C strings up to a null, which outlive the result.
unsafe fn each<'a>(mut entries: Strings) -> impl Iterator<Item = &'a [u8]> + Clone {
    // SAFETY: the walk ends at the null.
    iter::from_fn(move || unsafe {
        let entry = *entries.as_ref().filter(|entry| !entry.is_null())?;
        entries = entries.add(1);
        Some(CStr::from_ptr(entry).to_bytes())
    })
}

/// `entries` with the two variables that the leak check needs, if either is missing, as under `env -i`.
/// A zero follows each entry.
fn completed<'a>(
    channel: &'a Channel,
    entries: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<Strings> {
    // The loader takes the last.
    let preload = entries.clone().filter(|it| it.starts_with(PRELOAD)).last();
    let library = channel.library.get();
    let has_library = library.is_empty() || preload.and_then(library_in).is_some();
    if has_library && entries.clone().any(|entry| entry.starts_with(VARIABLE)) {
        return None;
    }
    let is_kept =
        |it: &&[u8]| !it.starts_with(VARIABLE) && (has_library || !it.starts_with(PRELOAD));
    let others = preload
        .and_then(|it| it.get(PRELOAD.len()..))
        .unwrap_or_default();
    let separator: &[u8] = if others.is_empty() { b"" } else { b":" };
    let text = PRELOAD.iter().chain(library).chain(separator).chain(others);
    let list_length = (entries.clone().count() + 3) * size_of::<usize>();
    let length = list_length + text.clone().count() + 1;
    let start = raw::map(length, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0).ok()?;
    // SAFETY: the last environment has served its call. The new mapping is zeros, with room for the
    // list and its null, and for the text and its zero.
    unsafe {
        let [old, old_length] = last::with(|it| it.replace([start.addr().get(), length]));
        if old != 0 {
            raw::unmap(old, old_length);
        }
        let new_preload = start.add(list_length).as_ptr();
        text.enumerate()
            .for_each(|(index, &byte)| new_preload.add(index).write(byte));
        let kept = entries
            .filter(is_kept)
            .chain([channel.entry.get()])
            .map(<[u8]>::as_ptr);
        for (index, entry) in kept
            .chain((!has_library).then_some(new_preload.cast_const()))
            .enumerate()
        {
            start.cast::<*const u8>().add(index).write(entry);
        }
    }
    Some(start.as_ptr().cast_const().cast())
}

fn announce(channel: &Channel, path: &[u8]) {
    channel.connect(Notice::Exec, &mut |connection| {
        let mut folder = [0; 512];
        if let Some(length) = file::working_folder(&mut folder).filter(|_| !path.starts_with(b"/"))
        {
            connection.send(folder.get(..length)?)?;
            connection.send(b"/")?;
        }
        connection.send(path.strip_prefix(b"./").unwrap_or(path))
    });
}

/// Makes `call`, which returns only if it fails to run the program at `path`.
///
/// # Safety
/// `path` and `environment` are as `execve` takes them.
unsafe fn follow(
    path: *const c_char,
    environment: Strings,
    call: &dyn Fn(Strings) -> c_int,
) -> c_int {
    if IS_SANDBOXED.load(Relaxed) {
        return call(environment);
    }
    // A search of `PATH` tries many that are not there.
    // SAFETY: the kernel checks the path.
    if unsafe {
        raw::call(
            libc::SYS_faccessat,
            [libc::AT_FDCWD as usize, pointer(path), 0],
        )
    }
    .is_err_and(|error| [libc::ENOENT, libc::ENOTDIR, libc::EFAULT].contains(&error))
    {
        return call(environment);
    }
    // SAFETY: the caller lends both, and the kernel could read the path.
    let (path, entries) = unsafe { (CStr::from_ptr(path), each(environment)) };
    // Another socket is that of a `tapmalloc leaks` within this one, which answers for its own program.
    let is_ours = |channel: &&Channel| {
        !(entries.clone()).any(|entry| entry.starts_with(VARIABLE) && entry != channel.entry.get())
    };
    let channel = Tracker::get().and_then(|tracker| tracker.channel);
    match channel {
        Some(channel) if is_ours(&channel) => announce(channel, path.to_bytes()),
        Some(channel) => channel.tell(Notice::Exec, b""),
        None => {}
    }
    descendants::count_exec(1);
    let was_untraced = descendants::settle_fork();
    let result = call(
        channel
            .filter(is_ours)
            .and_then(|it| completed(it, entries))
            .unwrap_or(environment),
    );
    was_untraced.then(descendants::count_fork);
    descendants::count_exec(-1);
    channel.inspect(|channel| channel.tell(Notice::ExecFailed, b""));
    result
}

unsafe extern "C" fn execve(
    path: *const c_char,
    arguments: Strings,
    environment: Strings,
) -> c_int {
    type Execve = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
    // SAFETY: the original is libc's `execve`, and gets what the program gave, or an equal environment.
    unsafe {
        let original = mem::transmute::<*const (), Execve>(EXECVE.original());
        follow(path, environment, &|environment| {
            original(path, arguments, environment)
        })
    }
}

unsafe extern "C" fn fexecve(file: c_int, arguments: Strings, environment: Strings) -> c_int {
    let mut path = Text::<32>::ending_in(0);
    _ = write!(path, "/proc/self/fd/{file}");
    // libc's own may go on to `execve`, and the call would be counted twice.
    let call = |environment: Strings| {
        let (empty, flags) = (pointer(c""), libc::AT_EMPTY_PATH as usize);
        let all = [
            file as usize,
            empty,
            pointer(arguments),
            pointer(environment),
            flags,
        ];
        let by_path = [
            pointer(path.as_bytes()),
            pointer(arguments),
            pointer(environment),
        ];
        // SAFETY: the kernel checks the lists. Before Linux 3.19 it has only the second call.
        let error = unsafe {
            match raw::call(libc::SYS_execveat, all) {
                Err(libc::ENOSYS) => raw::call(libc::SYS_execve, by_path).err(),
                result => result.err(),
            }
        };
        errno::set(error.unwrap_or(0));
        -1
    };
    // SAFETY: the path is a C string, and the environment is the program's.
    unsafe { follow(ptr::from_ref(path.as_bytes()).cast(), environment, &call) }
}
