//! The client of the PowerDNS workload: four connections, to each of which the server
//! gives a thread, ask about a zone whose answers it may not cache.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const CONNECTIONS: u64 = 4;
const QUERIES: u16 = 400;
const HOSTS: u32 = 200;
/// The types of record A, MX and TXT.
const TYPES: [u16; 3] = [1, 15, 16];

const SETTINGS: &[&str] = &[
    "--no-config",
    "--launch=bind",
    "--local-address=127.0.0.1",
    // Or it would ask its makers whether it is up to date.
    "--security-poll-suffix=",
    "--cache-ttl=0",
    "--query-cache-ttl=0",
    "--max-cache-entries=1000",
    "--max-packet-cache-entries=1000",
    "--no-shuffle",
    "--disable-syslog",
    "--write-pid=no",
];

fn zone() -> String {
    let mut random = fastrand::Rng::with_seed(0);
    let mut zone = String::from("$TTL 60\n@ SOA ns root 1 60 60 60 60\n");
    for host in 0..HOSTS {
        for rank in 0..random.u32(1..12) {
            let (other, text) = (random.u32(..HOSTS), "t".repeat(random.usize(..40)));
            zone += &format!("host{host} MX {rank} host{other}\nhost{host} A 192.0.2.{rank}\n");
            zone += &format!("host{host} TXT \"{rank}{text}\"\n");
        }
    }
    zone
}

/// Messages as RFC 1035 sends them over TCP, each after its length.
fn queries(seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut all = Vec::new();
    for id in 0..QUERIES {
        let mut message = [id, 0, 1, 0, 0, 0].map(u16::to_be_bytes).concat();
        for label in [&format!("host{}", random.u32(..HOSTS)), "zone", "test", ""] {
            message.push(label.len() as u8);
            message.extend(label.bytes());
        }
        let kind = TYPES[random.usize(..TYPES.len())];
        message.extend([kind, 1].map(u16::to_be_bytes).concat());
        all.extend((message.len() as u16).to_be_bytes());
        all.extend(message);
    }
    all
}

pub struct Client {
    address: SocketAddr,
    /// Holds the control socket, for whose path the cache may lie too deep.
    sockets: TempDir,
}

impl Client {
    /// Writes the zone into `folder`, and adds to `server` the arguments that serve it.
    pub fn new(server: &mut Command, folder: &Path) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let at = folder.display();
        fs::write(folder.join("zone"), zone())?;
        let zones = format!("zone \"zone.test\" {{ type native; file \"{at}/zone\"; }};\n");
        fs::write(folder.join("named.conf"), zones)?;
        let sockets = TempDir::new()?;
        server.args(SETTINGS).args([
            format!("--local-port={}", address.port()),
            format!("--bind-config={at}/named.conf"),
            format!("--socket-dir={}", sockets.path().display()),
        ]);
        Ok(Self { address, sockets })
    }

    /// Sends the queries, stops the server and returns its replies.
    pub fn converse(&self, server: &mut Child) -> Result<Vec<u8>> {
        // The launcher's time limit ends this wait, if nothing else does.
        while !self.ping().is_ok_and(|reply| reply.contains("PONG")) {
            ensure!(server.try_wait()?.is_none(), "the server did not start");
            thread::sleep(Duration::from_millis(1));
        }
        let replies = thread::scope(|scope| {
            let start = |seed| scope.spawn(move || self.ask(&queries(seed)));
            let clients: Vec<_> = (0..CONNECTIONS).map(start).collect();
            let replies = clients.into_iter().map(|client| client.join());
            let replies =
                replies.map(|replies| replies.map_err(|_| anyhow!("a client panicked"))?);
            replies.collect::<Result<Vec<_>>>()
        })?;
        // Its own QUIT command sleeps for a second.
        kill_process(Pid::from_child(server), Signal::TERM)?;
        Ok(replies.concat())
    }

    fn ping(&self) -> Result<String> {
        let mut stream = UnixStream::connect(self.sockets.path().join("pdns.controlsocket"))?;
        stream.write_all(b"RPING\n")?;
        stream.shutdown(Shutdown::Write)?;
        Ok(std::io::read_to_string(stream)?)
    }

    fn ask(&self, queries: &[u8]) -> Result<Vec<u8>> {
        let mut stream = TcpStream::connect(self.address)?;
        // They fit in the socket's buffer, so this does not wait for us to read.
        stream.write_all(queries)?;
        stream.shutdown(Shutdown::Write)?;
        let mut replies = Vec::new();
        stream.read_to_end(&mut replies)?;
        let (mut rest, mut answered) = (&replies[..], 0);
        while let [high, low, _, _, _, status, _, _, _, answers, ..] = *rest {
            ensure!(
                status & 15 == 0 && answers > 0,
                "the server refused a query"
            );
            let length = usize::from(u16::from_be_bytes([high, low]));
            rest = rest.get(2 + length..).unwrap_or_default();
            answered += 1;
        }
        ensure!(answered == QUERIES, "the server hung up early");
        Ok(replies)
    }
}
