//! A JSON service on tokio, on the process's `malloc`. It prints the loopback port that
//! it listens on, and serves until its standard input closes.
//!
//! A request and its reply are a line each. Every request is a task, which builds its
//! rows, holds them while it waits as if for a database, and updates a session.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

const WORKERS: usize = 4;
const SESSIONS: u64 = 1000;
const MOST_ROWS: u64 = 1000;

/// Each user's latest request.
type Sessions = Arc<Mutex<HashMap<u64, Value>>>;

fn main() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKERS)
        .enable_all()
        .build()?;
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    println!("port {}", listener.local_addr()?.port());
    runtime.spawn(async move {
        let sessions = Sessions::default();
        loop {
            let (stream, _) = listener.accept().await.expect("cannot accept");
            tokio::spawn(serve(stream, sessions.clone()));
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

async fn serve(stream: TcpStream, sessions: Sessions) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.into_split();
    let (outbox, mut replies) = mpsc::channel::<String>(16);
    tokio::spawn(async move {
        while let Some(reply) = replies.recv().await {
            writer.write_all(reply.as_bytes()).await?;
        }
        io::Result::Ok(())
    });
    let mut lines = BufReader::new(reader).lines();
    while let Some(line) = lines.next_line().await? {
        let request = serde_json::from_str(&line)?;
        let (outbox, sessions) = (outbox.clone(), sessions.clone());
        tokio::spawn(async move { outbox.send(answer(request, sessions).await).await });
    }
    Ok(())
}

async fn answer(request: Value, sessions: Sessions) -> String {
    let number = |name: &str| request[name].as_u64().unwrap_or(0);
    let user = number("user");
    let mut random = fastrand::Rng::with_seed(user);
    let row = |id| {
        let note = "n".repeat(random.usize(..200));
        json!({"id": id, "item": format!("item-{user}-{id}"), "note": note, "tags": ["new", "paid"]})
    };
    let rows = Value::from_iter((0..number("rows").min(MOST_ROWS)).map(row));
    tokio::time::sleep(Duration::from_micros(number("wait_us"))).await;
    let mut sessions = sessions.lock().expect("no task panics");
    sessions.insert(user % SESSIONS, request);
    format!("{rows}\n")
}
