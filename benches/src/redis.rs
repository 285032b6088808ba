//! The client of the Redis workload. It sends one long pipeline, prepared in
//! advance, so that the server is what is timed.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

/// The reply to the pipeline's last command.
const LAST_REPLY: &[u8] = b"+OK\r\n";

pub const SHUTDOWN: &[u8] = b"SHUTDOWN NOSAVE\r\n";

/// One command in Redis's protocol.
pub fn encode(words: &[&str]) -> String {
    let mut command = format!("*{}\r\n", words.len());
    for word in words {
        command += &format!("${}\r\n{word}\r\n", word.len());
    }
    command
}

static PIPELINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    let mut pipeline = String::new();
    let mut send = |words: &[&str]| pipeline += &encode(words);
    for _ in 0..12_000 {
        let longest = 32 << random.u32(..6);
        let value = "v".repeat(random.usize(8..longest));
        let mut key = |kind: &str, count: u32| format!("{kind}:{}", random.u32(..count));
        send(&["SET", &key("text", 30_000), &value]);
        send(&["APPEND", &key("text", 30_000), &value]);
        send(&["HSET", &key("hash", 500), &key("field", 100), &value]);
        send(&["LPUSH", &key("list", 200), &value, &value]);
        send(&["RPOP", &key("list", 200)]);
        send(&[
            "ZADD",
            &key("rank", 20),
            &key("", 9999)[1..],
            &key("member", 9999),
        ]);
        send(&["DEL", &key("text", 30_000)]);
    }
    send(&["QUIT"]);
    pipeline.into_bytes()
});

pub struct Client {
    address: SocketAddr,
    /// Another process could take the port first. Only our server knows this.
    password: String,
}

impl Client {
    /// Adds to `server` the arguments that let this client, and no other, use it.
    pub fn new(server: &mut Command, folder: &Path) -> Result<Self> {
        LazyLock::force(&PIPELINE);
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let password = format!("{:x}", fastrand::u128(..));
        server.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
        server.args(["--requirepass", &password, "--save", "", "--dir"]);
        server.arg(folder);
        Ok(Self { address, password })
    }

    /// Sends the pipeline, stops the server and returns its replies.
    pub fn converse(&self, server: &mut Child) -> Result<Vec<u8>> {
        let stream = self.connect(server)?;
        let mut replies = Vec::new();
        thread::scope(|scope| -> Result<()> {
            let writer = scope.spawn(|| (&stream).write_all(&PIPELINE));
            (&stream).read_to_end(&mut replies)?;
            Ok(writer
                .join()
                .map_err(|_| anyhow!("the writer panicked"))??)
        })?;
        ensure!(replies.ends_with(LAST_REPLY), "the server hung up early");
        let refused = replies.windows(2).any(|pair| pair == b"\n-");
        ensure!(!refused, "the server refused a command");
        self.connect(server)?.write_all(SHUTDOWN)?;
        Ok(replies)
    }

    /// The launcher's time limit ends this wait, if nothing else does.
    pub fn connect(&self, server: &mut Child) -> Result<TcpStream> {
        loop {
            if let Ok(mut stream) = TcpStream::connect(self.address) {
                stream.set_read_timeout(Some(Duration::from_secs(60)))?;
                stream.write_all(format!("AUTH {}\r\n", self.password).as_bytes())?;
                let mut reply = [0; 5];
                stream.read_exact(&mut reply)?;
                ensure!(&reply == b"+OK\r\n", "another server took the port");
                return Ok(stream);
            }
            ensure!(server.try_wait()?.is_none(), "the server did not start");
            thread::sleep(Duration::from_micros(500));
        }
    }
}
