//! x86-64: writes the stub and the trampoline, and stores a jump into live code.
#![allow(unsafe_code)]

mod decode;
mod site;

use self::decode::Instruction;
pub use self::site::plan;
use self::site::{CACHE_LINE, JUMP_LENGTH, Plan, SCRATCH, Undo, branch_target, instructions, undo};
use super::draft::Draft;
use super::record::{Edit, Function, Record};
use crate::arch::ENDBR64;

fn near_jump(from: usize, to: usize) -> Option<[u8; JUMP_LENGTH]> {
    let distance = i32::try_from(to.wrapping_sub(from + JUMP_LENGTH) as isize).ok()?;
    let [a, b, c, d] = distance.to_le_bytes();
    Some([0xe9, a, b, c, d])
}

fn jump(out: &mut Draft, to: usize) -> Option<()> {
    if let Some(near) = near_jump(out.here(), to) {
        return out.push(&near);
    }
    out.push(&[0xff, 0x25, 0, 0, 0, 0])?; // jmp [rip]
    out.push(&to.to_le_bytes())
}

/// Undoes the lead-in from `start` on, last instruction first.
fn unwind(
    function: &Function<'_>,
    start: usize,
    end: usize,
    mut spare: u16,
    out: &mut Draft,
) -> Option<()> {
    if start == end {
        return Some(());
    }
    let (_, first) = instructions(function, start).next()?;
    let step = undo(function.at(start), &first, &mut spare)?;
    unwind(function, start + first.length, end, spare, out)?;
    match step {
        Undo::Nothing => Some(()),
        Undo::Pop(register @ 8..) => out.push(&[0x41, 0x58 + register - 8]),
        Undo::Pop(register) => out.push(&[0x58 + register]),
        Undo::Release(size) => out.push(&[0x48, 0x83, 0xc4, size as u8]), // add rsp, size
    }
}

/// Writes code that does what `instruction` did at `address`.
fn relocate(
    function: &Function<'_>,
    address: usize,
    instruction: &Instruction,
    out: &mut Draft,
) -> Option<()> {
    let code = function.at(address).get(..instruction.length)?;
    match (
        branch_target(address, instruction),
        instruction.displacement,
    ) {
        (Some(target), _) if matches!(instruction.opcode, 0xe9 | 0xeb) => jump(out, target),
        (Some(target), _) => {
            let opposite = 0x70 | (instruction.opcode as u8 & 0xf ^ 1);
            out.push(&[opposite, JUMP_LENGTH as u8])?;
            out.push(&near_jump(out.here(), target)?)
        }
        (None, Some(offset)) => {
            let (head, tail) = code.split_at_checked(offset)?;
            let (old, tail) = tail.split_first_chunk()?;
            let moved = address.wrapping_sub(out.here()) as i64;
            let new = i32::try_from(i64::from(i32::from_le_bytes(*old)) + moved).ok()?;
            out.push(head)?;
            out.push(&new.to_le_bytes())?;
            out.push(tail)
        }
        (None, None) => out.push(code),
    }
}

pub fn emit(
    function: &Function<'_>,
    plan: &Plan,
    replacement: usize,
    out: &mut Draft,
) -> Option<Record> {
    let Plan { lead_in, site, .. } = plan;
    let trampoline = out.here();
    out.push(&ENDBR64)?;
    out.push(function.at(lead_in.start).get(..lead_in.len())?)?;
    instructions(function, site.start)
        .take_while(|(address, _)| *address < site.end)
        .try_for_each(|(address, instruction)| relocate(function, address, &instruction, out))?;
    jump(out, site.end)?;

    let stub = out.here();
    unwind(function, lead_in.start, lead_in.end, SCRATCH, out)?;
    jump(out, replacement)?;

    let to_stub = |from| function.edit(from, &near_jump(from, stub)?);
    let to_relay = |relay| function.edit(site.start, &[0xeb, (relay - (site.start + 2)) as u8]);
    let (relay, site) = match plan.relay {
        Some(relay) => (Some(to_stub(relay)?), to_relay(relay)?),
        None => (None, to_stub(site.start)?),
    };
    Some(Record {
        function: function.entry,
        trampoline,
        relay,
        site,
        needs_one_thread: plan.needs_one_thread,
    })
}

/// # Safety
/// The edit's cache line is writable and holds all of it, and no one else writes that line.
pub unsafe fn store(edit: Edit) {
    let address = edit.address.min((edit.address | (CACHE_LINE - 1)) - 7);
    let difference = (edit.old ^ edit.new) << (8 * (edit.address - address));
    // SAFETY: the eight bytes lie in the edit's line, and only the edit's own change.
    unsafe {
        core::arch::asm!("lock xor [{}], {}", in(reg) address, in(reg) difference, options(nostack))
    };
}
