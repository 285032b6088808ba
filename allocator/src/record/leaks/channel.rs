//! Talks to `tapmalloc leaks`, over an abstract Unix socket.
//!
//! Each notice takes a connection of its own. So it gets through after the program has closed its
//! descriptors, changed its user or entered a `chroot`, and no file is left behind. Anyone can see a
//! socket's name, so a notice starts with a token that only the run's processes have.

use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;

use tapmalloc_trace::Notice;

use crate::os::file::{self, Failure, File};
use crate::os::isolated;
use crate::os::raw::{self, pointer};
use crate::record::support::IS_SANDBOXED;
use crate::record::support::reserve;

pub(super) const VARIABLE: &[u8] = b"TAPMALLOC_LEAKS_SOCKET=";

/// Text in a buffer of its own, since programs overwrite their environment. Zeros are empty.
pub(super) struct Copy<const SIZE: usize> {
    bytes: [u8; SIZE],
    length: usize,
}

impl<const SIZE: usize> Copy<SIZE> {
    /// Takes as much of `parts` as leaves room for a zero.
    fn fill<'a>(&mut self, parts: impl IntoIterator<Item = &'a u8>) {
        let places = self.bytes.iter_mut().take(SIZE - 1);
        self.length = places.zip(parts).map(|(to, from)| *to = *from).count();
    }

    /// A zero follows it.
    pub(super) fn get(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

pub(super) struct Channel {
    /// The variable as it stands in an environment. Its value is `NAME:TOKEN`.
    pub(super) entry: Copy<160>,
    /// The path by which the library was preloaded, if it was.
    pub(super) library: Copy<4096>,
    command: Copy<4096>,
}

impl Channel {
    pub(super) fn new(value: &CStr, library: &[u8]) -> Result<&'static Self, Failure> {
        // SAFETY: the mapping is new and lasts for good, and zeros are valid for each field.
        let channel = unsafe { reserve::<Self>()?.as_mut() };
        channel.entry.fill(VARIABLE.iter().chain(value.to_bytes()));
        channel.library.fill(library);
        let command = &mut channel.command;
        command.length = file::read_small(c"/proc/thread-self/cmdline", &mut command.bytes).len();
        Ok(channel)
    }

    pub(super) fn begin(&self) {
        self.tell(Notice::Begin, self.command.get());
    }

    /// Sends a notice that has no answer. If it does not arrive, the command reports the gap.
    pub(super) fn tell(&self, notice: Notice, text: &[u8]) {
        self.connect(notice, &mut |connection| connection.send(text));
    }

    /// Lends `work` a connection on which `notice` has been sent. It makes only raw calls.
    pub(super) fn connect(
        &self,
        notice: Notice,
        work: &mut dyn FnMut(&Connection) -> Option<()>,
    ) -> Option<()> {
        if IS_SANDBOXED.load(Relaxed) {
            return None;
        }
        let value = self.entry.get().get(VARIABLE.len()..)?;
        let mut parts = value.split(|&byte| byte == b':');
        let (name, token) = (parts.next()?, parts.next()?);
        // The family, the zero that makes the name abstract, and the name.
        let mut address = [0_u8; size_of::<libc::sockaddr_un>()];
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let places = address
            .iter_mut()
            .zip(family.iter().chain(&[0]).chain(name));
        let length = places.map(|(to, from)| *to = *from).count();
        isolated::run(None, |_| {
            let kind =
                [libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC].map(|it| it as usize);
            // SAFETY: the call takes no pointer.
            let connection = Connection(unsafe { File::from_call(libc::SYS_socket, kind) }.ok()?);
            let arguments = [connection.0.0 as usize, pointer(&address), length];
            // SAFETY: the address is readable for that length.
            retry(|| unsafe { raw::call(libc::SYS_connect, arguments) })?;
            connection.send(token)?;
            connection.send(&[notice as u8])?;
            work(&connection)
        })
    }
}

fn retry(call: impl FnMut() -> Result<usize, c_int>) -> Option<usize> {
    let mut results = core::iter::repeat_with(call);
    results.find(|result| *result != Err(libc::EINTR))?.ok()
}

pub(super) struct Connection(File);

impl Connection {
    pub(super) fn send(&self, mut bytes: &[u8]) -> Option<()> {
        while !bytes.is_empty() {
            let arguments = [
                self.0.0 as usize,
                pointer(bytes),
                bytes.len(),
                libc::MSG_NOSIGNAL as usize,
            ];
            // SAFETY: the bytes are readable for their length.
            bytes = bytes.get(retry(|| unsafe { raw::call(libc::SYS_sendto, arguments) })?..)?;
        }
        Some(())
    }

    /// Ends the notice, and waits for the answer.
    pub(super) fn answer(&self) -> Option<[u64; 4]> {
        let (socket, mut words) = (self.0.0 as usize, [0_u64; 4]);
        let arguments = [
            socket,
            pointer(&raw mut words),
            size_of_val(&words),
            libc::MSG_WAITALL as usize,
        ];
        // SAFETY: the first call takes no pointer, and the words are writable for their length.
        let length = unsafe {
            raw::call(libc::SYS_shutdown, [socket, libc::SHUT_WR as usize]).ok()?;
            retry(|| raw::call(libc::SYS_recvfrom, arguments))?
        };
        (length == size_of_val(&words)).then(|| words.map(u64::from_le))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.close();
    }
}
