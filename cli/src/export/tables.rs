//! Writes rows as CSV and as JSON.
//!
//! A row holds only numbers and our own words, so it needs no quoting and is written as it comes.
//! Names from the program appear only in JSON's tables.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::rows::{self, KINDS, OPERATIONS, Row};
use crate::analysis::TimeRange;
use crate::reader::Trace;

pub fn write_csv(trace: &mut Trace, range: TimeRange, output: &mut dyn Write) -> Result<()> {
    writeln!(
        output,
        "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Allocation_Size,Alloc_Flags,\
         Start_Timestamp,End_Timestamp,Address"
    )?;
    rows::for_each(trace, range, |row| {
        let Row {
            action,
            agent,
            queue,
            thread,
            size,
            flags,
            start,
            end,
            address,
        } = row;
        let (operation, kind) = OPERATIONS[*action as usize];
        let kind = KINDS[kind];
        writeln!(
            output,
            "{kind},{operation},{agent},{queue},{thread},{size},{flags},{start},{end},{address:#x}"
        )
    })?;
    Ok(())
}

pub fn write_json(trace: &mut Trace, range: TimeRange, output: &mut dyn Write) -> Result<()> {
    write!(output, "{{\"records\":[")?;
    let mut separator = "";
    let agents = rows::for_each(trace, range, |row| {
        let Row {
            action,
            agent,
            queue,
            thread,
            size,
            flags,
            start,
            end,
            address,
        } = row;
        let operation = *action as usize;
        let kind = OPERATIONS[operation].1;
        let separator = std::mem::replace(&mut separator, ",");
        write!(
            output,
            "{separator}\n{{\"kind\":{kind},\"operation\":{operation},\"agent_id\":{agent},\
             \"queue_id\":{queue},\"thread_id\":{thread},\"allocation_size\":{size},\
             \"alloc_flags\":{flags},\"start_timestamp\":{start},\"end_timestamp\":{end},\
             \"address\":\"{address:#x}\"}}"
        )
    })?;
    write!(output, "\n]")?;

    let catalog = &trace.catalog;
    let kinds = KINDS
        .iter()
        .zip(0..)
        .map(|(name, id)| json!({"id": id, "name": name}));
    let operations = (OPERATIONS.iter().zip(0..))
        .map(|((name, kind), id)| json!({"id": id, "name": name, "kind": kind}));
    let agents = agents
        .values()
        .iter()
        .zip(0..)
        .map(|((memory_type, device), id)| {
            let name = match catalog.memory_types.get(memory_type) {
                _ if id == 0 => "host".to_owned(),
                Some(name) => name.clone(),
                None => format!("memory type {memory_type}"),
            };
            let is_known = id != 0 && *device != u32::MAX;
            json!({"id": id, "name": name, "device": is_known.then_some(device)})
        });
    let threads = catalog
        .threads
        .iter()
        .map(|(id, name)| json!({"id": id, "name": name}));
    for (key, value) in [
        ("kinds", kinds.collect::<Value>()),
        ("operations", operations.collect()),
        ("agents", agents.collect()),
        ("threads", threads.collect()),
        ("command", json!(catalog.command)),
        ("process", json!(trace.header.process)),
        ("sample_interval", json!(trace.header.sample_interval)),
    ] {
        write!(output, ",\n\"{key}\":{value}")?;
    }
    Ok(writeln!(output, "}}")?)
}
