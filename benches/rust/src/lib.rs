//! Rust workloads for the race. Each binary of this package runs them on another
//! global allocator, and each prints a sum that does not depend on the allocator.

mod calls;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use fastrand::Rng;
use serde_json::{Value, json};

/// Runs the workload that the first argument names.
pub fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("json") => println!("{}", json()),
        Some("btree") => println!("{}", btree()),
        Some("channels") => println!("{}", channels()),
        Some("calls") => calls::run(),
        _ => {
            eprintln!("name a workload: json, btree, channels or calls");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// Parses a document into a tree, edits a copy and prints it.
fn json() -> usize {
    let mut random = Rng::with_seed(0);
    let order = |number| {
        let lines = (0..random.usize(1..8))
            .map(|line| json!({"item": format!("item-{line}"), "count": number % 9}));
        json!({"id": number, "lines": Value::from_iter(lines), "note": "n".repeat(random.usize(..200))})
    };
    let text = Value::from_iter((0..5000).map(order)).to_string();
    let round = |round: usize| {
        let orders: Vec<Value> = serde_json::from_str(&text).expect("we printed it");
        let mut chosen: Vec<Value> = orders.iter().step_by(2).cloned().collect();
        for order in &mut chosen {
            order["history"] = json!([round, "seen"]);
        }
        Value::Array(chosen).to_string().len()
    };
    (0..5).map(round).sum()
}

/// Inserts, extends, removes and scans strings in an ordered map.
fn btree() -> usize {
    let mut random = Rng::with_seed(0);
    let mut map = BTreeMap::<String, Vec<String>>::new();
    let mut sum = 0;
    for _ in 0..180_000 {
        let key = format!("shelf/{}/{}", random.u32(..300), random.u32(..200));
        match random.u32(..8) {
            0 => sum += map.remove(&key).map_or(0, |values| values.concat().len()),
            1 => {
                let near = map.range(key..).take(8).map(|(key, _)| key.to_uppercase());
                sum += near.collect::<Vec<_>>().join(",").len();
            }
            _ => {
                let value = "v".repeat(random.usize(4..160));
                map.entry(key).or_default().push(value);
            }
        }
    }
    sum + map.len()
}

/// A pipeline of three threads, each of which frees what the one before allocated.
fn channels() -> usize {
    let (to_splitter, from_source) = mpsc::sync_channel::<Vec<String>>(64);
    let (to_sink, from_splitter) = mpsc::sync_channel::<Vec<Vec<String>>>(64);
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut random = Rng::with_seed(0);
            for _ in 0..1500 {
                let lines = (0..256).map(|_| "some words, ".repeat(random.usize(1..8)));
                to_splitter.send(lines.collect()).expect("it outlives us");
            }
        });
        scope.spawn(move || {
            for lines in from_source {
                let split = |line: String| line.split(',').map(String::from).collect();
                let fields = lines.into_iter().map(split).collect();
                to_sink.send(fields).expect("it outlives us");
            }
        });
        let fields = from_splitter.into_iter().flatten().flatten();
        fields.map(|field| field.len()).sum()
    })
}
