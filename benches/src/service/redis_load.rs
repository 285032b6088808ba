//! Redis as a cache: filled past its limit while some keys expire, flushed, then idle.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Result, ensure};

use super::timetable::{STEPS, Timetable};
use crate::redis::encode;

pub const ARGUMENTS: &[&str] = &["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"];
const FILLING: Range<u32> = 50..450;
const FLUSH: u32 = 500;
const WRITES_IN_STEP: u32 = 150;

/// Each step's commands and their count. Every command's reply is one line.
pub static SCRIPT: LazyLock<Vec<(String, u32)>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    let step = |step| {
        let mut commands = encode(&["SET", &format!("status:{}", step % 100), "up"]);
        if step == FLUSH {
            return (commands + &encode(&["FLUSHALL"]), 2);
        }
        let writes = WRITES_IN_STEP * u32::from(FILLING.contains(&step));
        for write in 0..writes {
            let least = 64 << random.u32(..7);
            let value = "v".repeat(random.usize(least..2 * least));
            let key = format!("{step}:{write}");
            commands += &match random.u32(..4) {
                0 => encode(&["SET", &key, &value, "PX", "1000"]),
                1 => encode(&["HSET", &format!("hash:{step}:{}", write % 8), &key, &value]),
                _ => encode(&["SET", &key, &value]),
            };
        }
        (commands, 1 + writes)
    };
    (0..STEPS).map(step).collect()
});

/// Returns the number of replies.
pub fn drive(stream: &TcpStream, timetable: &mut Timetable) -> Result<usize> {
    stream.set_nodelay(true)?;
    let (mut writer, mut reader) = (stream, BufReader::new(stream));
    let (mut reply, mut replies) = (String::new(), 0);
    for (step, (commands, count)) in (0..).zip(&*SCRIPT) {
        timetable.await_step(step);
        writer.write_all(commands.as_bytes())?;
        for _ in 0..*count {
            reply.clear();
            ensure!(reader.read_line(&mut reply)? > 0, "the server hung up");
            ensure!(!reply.starts_with('-'), "the server said {reply}");
            replies += 1;
        }
    }
    Ok(replies)
}
