//! The clients of the tokio server: one that makes a small request at every step, and
//! two crowds that connect, keep many large requests in flight, and leave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::timetable::{STEPS, Timetable};

/// A crowd's first step, and its requests in each.
const CROWDS: [(u32, usize); 2] = [(50, 10), (380, 5)];
const CONNECTIONS: usize = 32;
/// In steps: how long a crowd sends, how long a request waits, and when the crowd leaves.
const SENDING: u32 = 60;
const WAIT: u32 = 40;
const STAY: u32 = 120;
/// The regular client reads its replies this many at a time.
const PIPELINED: u32 = 50;

fn connect(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    Ok(stream)
}

/// Returns the number of bytes in the replies.
pub fn drive(port: u16, timetable: &mut Timetable) -> Result<usize> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut send = |mut stream: &TcpStream, most_rows: u32, wait: Duration| {
        let (user, rows) = (random.u32(..), random.u32(1..most_rows));
        let request = serde_json::json!({"user": user, "rows": rows, "wait_us": wait.as_micros()});
        stream.write_all(format!("{request}\n").as_bytes())
    };
    let regular = connect(port)?;
    let mut regular_replies = BufReader::new(&regular);
    let (mut crowd, mut bytes) = (Vec::new(), 0);
    for step in 0..STEPS {
        timetable.await_step(step);
        for (first, requests) in CROWDS {
            match step.checked_sub(first) {
                Some(age @ 0..SENDING) => {
                    while crowd.len() < CONNECTIONS {
                        crowd.push(connect(port)?);
                    }
                    let turns = crowd.iter().cycle().skip(age as usize * requests);
                    for stream in turns.take(requests) {
                        send(stream, 400, timetable.step * WAIT)?;
                    }
                }
                Some(STAY) => {
                    for mut stream in crowd.drain(..) {
                        stream.shutdown(Shutdown::Write)?;
                        bytes += io::copy(&mut stream, &mut io::sink())? as usize;
                    }
                }
                _ => {}
            }
        }
        send(&regular, 4, Duration::ZERO)?;
        // Waiting for each reply would hold up the crowd whenever the server is busy.
        if (step + 1) % PIPELINED == 0 {
            for _ in 0..PIPELINED {
                let reply = regular_replies.skip_until(b'\n')?;
                ensure!(reply > 0, "the server hung up");
                bytes += reply;
            }
        }
    }
    Ok(bytes)
}
