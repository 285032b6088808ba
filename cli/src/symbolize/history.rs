//! Finds the life of a block in the trace that the parent process is writing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::Path;

use anyhow::Result;
use tapmalloc_trace::{Operation, Place};

use super::frame::Frame;
use super::printer::Printer;
use crate::reader::{Call, Catalog, Item, Process, Trace};

/// Prints who freed and allocated the last block that held `address`, if a trace knows.
pub fn print(address: u64, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let Some(mut trace) = parents_trace() else {
        return Ok(());
    };
    let (allocated, freed) = match life_of(address, &mut trace) {
        // In a sample, the block's address may have had other lives since.
        Ok(Some(life)) if life.1.is_none() || trace.header.sample_interval == 0 => life,
        Ok(_) => return writeln!(printer.output, "  the trace knows of no block there"),
        Err(error) => return writeln!(printer.output, "  the trace cannot be read: {error:#}"),
    };
    let place = Place::new(address, allocated.event.address, allocated.event.size);
    writeln!(printer.output, "  {place}")?;
    for (deed, call) in [("freed", freed), ("allocated", Some(allocated))] {
        let Some(call) = call else { continue };
        writeln!(printer.output, "  {deed} by thread {}:", call.thread)?;
        if call.event.stack == 0 {
            let advice = "a trace keeps no stack of a free; TAPMALLOC_GUARD_RATE=1 does";
            writeln!(printer.output, "    {advice}")?;
        }
        printer.frames(&frames_of(&trace.catalog, call.event.stack))?;
    }
    Ok(())
}

/// The recorder keeps its file mapped, under whatever name it was given.
fn parents_trace() -> Option<Trace> {
    let maps = fs::read(format!("/proc/{}/maps", parent_id())).ok()?;
    let lines = maps.split(|&byte| byte == b'\n');
    let shared = lines.filter(|line| line.split(|&byte| byte == b' ').nth(1) == Some(b"rw-s"));
    let paths: BTreeSet<_> = shared
        .filter_map(|line| line.get(line.iter().position(|&byte| byte == b'/')?..))
        .map(|path| Path::new(OsStr::from_bytes(path)))
        .collect();
    // Opening a device could have effects.
    let files = paths.into_iter().filter(|path| path.is_file());
    let traces = files.filter_map(|path| Process::open(path, File::open(path).ok()?).ok());
    let own = traces.filter(|process| process.header.process == parent_id());
    Trace::new(vec![own.max_by_key(|process| process.header.unix_start)?]).ok()
}

/// The last call that made a block with `address` in it, and the first to give that up.
fn life_of(address: u64, trace: &mut Trace) -> Result<Option<(Call, Option<Call>)>> {
    let mut life: Option<(Call, Option<Call>)> = None;
    trace.replay(|item| {
        let &Item::Call(call @ Call { event, .. }) = item else {
            return Ok(());
        };
        let given_up = match event.operation {
            Operation::Alloc => None,
            Operation::Realloc => Some(event.old_address),
            Operation::Free => Some(event.address),
            _ => return Ok(()),
        };
        let holds = address.wrapping_sub(event.address) < event.size.max(1);
        match &mut life {
            _ if holds && event.operation != Operation::Free => life = Some((call, None)),
            Some((made, freed @ None)) if given_up == Some(made.event.address) => {
                *freed = Some(call)
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(life)
}

/// One stack of the trace, so that no other's names are looked up.
fn frames_of(catalog: &Catalog, stack: u32) -> Vec<Frame> {
    let stacks = iter::successors(Some(stack), |&stack| Some(catalog.stacks[stack].caller));
    let frame = |(stack, number)| {
        let location = catalog.locations[catalog.stacks[stack].location];
        Frame {
            margin: "    ".into(),
            number,
            module: catalog.modules[location.module].clone(),
            address: location.address,
        }
    };
    let stacks = stacks.take_while(|&stack| stack != 0);
    stacks.zip(0..).map(frame).collect()
}
