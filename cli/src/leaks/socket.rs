//! Takes the processes' notices, each on a connection of its own to an abstract Unix socket.
//!
//! Anyone on the machine can connect, so a connection that does not start with the run's token is
//! dropped. Nothing here blocks: a process may be stopped halfway through a notice.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use crate::symbols::files::hexadecimal;

/// Beyond this many unfinished notices, new connections wait their turn.
const MOST_OPEN: usize = 256;

/// A whole notice.
pub struct Message<'a> {
    /// The sender's process, as our own namespace numbers it, and its user.
    pub sender: libc::ucred,
    pub kind: u8,
    pub body: &'a [u8],
}

pub struct Socket {
    listener: UnixListener,
    name: String,
    token: String,
    /// In order of arrival, each with what it has sent.
    open: Vec<(UnixStream, Vec<u8>)>,
}

impl Socket {
    pub fn open() -> io::Result<Self> {
        let mut random = [0; 32];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let name = format!("tapmalloc-leaks-{}", hexadecimal(&random[..16]));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            name,
            token: hexadecimal(&random[16..]),
            open: Vec::new(),
        })
    }

    /// What the processes need to know.
    pub fn address(&self) -> String {
        format!("{}:{}", self.name, self.token)
    }

    /// Those that become readable when there is something to [serve](Self::serve).
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let listener = (self.open.len() < MOST_OPEN).then(|| self.listener.as_raw_fd());
        (self.open.iter().map(|(stream, _)| stream.as_raw_fd())).chain(listener)
    }

    /// Passes each notice that is complete to `take`, in order, and sends back what that returns. False if
    /// more connections may be waiting.
    pub fn serve(&mut self, mut take: impl FnMut(Message<'_>) -> Vec<u8>) -> io::Result<bool> {
        let mut is_drained = false;
        while self.open.len() < MOST_OPEN && !is_drained {
            match self.listener.accept() {
                Ok((stream, _)) => {
                    stream.set_nonblocking(true)?;
                    self.open.push((stream, Vec::new()));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => is_drained = true,
                Err(error)
                    if error.raw_os_error() == Some(libc::EMFILE) && !self.open.is_empty() =>
                {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        let token = self.token.as_bytes();
        self.open.retain_mut(|(stream, bytes)| {
            let read = |bytes: &mut Vec<u8>, most| Read::take(&*stream, most).read_to_end(bytes);
            let first = read(bytes, token.len().saturating_sub(bytes.len()) as u64);
            if !bytes
                .iter()
                .zip(token)
                .all(|(found, expected)| found == expected)
            {
                return false;
            }
            let result = first.and_then(|_| read(bytes, u64::MAX));
            if result.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return true;
            }
            if let (Some([kind, body @ ..]), Some(sender)) =
                (bytes.get(token.len()..), sender(stream))
            {
                let answer = take(Message {
                    sender,
                    kind: *kind,
                    body,
                });
                // The sender may have been killed.
                _ = stream.write_all(&answer);
            }
            false
        });
        Ok(is_drained)
    }
}

fn sender(stream: &UnixStream) -> Option<libc::ucred> {
    let mut sender = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of_val(&sender) as libc::socklen_t;
    let (level, option, place) = (
        libc::SOL_SOCKET,
        libc::SO_PEERCRED,
        (&raw mut sender).cast(),
    );
    // SAFETY: the kernel writes no more than that length.
    (unsafe { libc::getsockopt(stream.as_raw_fd(), level, option, place, &raw mut length) } == 0)
        .then_some(sender)
}
