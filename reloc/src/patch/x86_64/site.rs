//! Chooses the instruction to replace.
//!
//! A jump takes five bytes. A shorter instruction takes a two-byte jump to a relay in dead padding
//! nearby. If that fails too, and the instruction is one that the stub can undo, such as `push`,
//! it joins the lead-in and the next one is tried. As a last resort, a process with one thread may
//! have several instructions replaced.

use core::iter::successors;
use core::ops::Range;

use super::decode::{Instruction, decode};
use crate::arch::ENDBR64;
use crate::patch::record::Function;

pub const JUMP_LENGTH: usize = 5;
/// Instruction fetch sees a store whole or not at all, if it stays within a line.
pub const CACHE_LINE: usize = 64;

/// How far to look for branches in a function whose size is unknown.
const ASSUMED_SIZE: usize = 1024;
const LONGEST_LEAD_IN: usize = 32;

pub struct Plan {
    /// From after the landing pad up to the site, or to an earlier patch's short jump.
    pub lead_in: Range<usize>,
    /// The instructions that move to the trampoline.
    pub site: Range<usize>,
    pub needs_one_thread: bool,
    pub relay: Option<usize>,
}

/// What the stub does about an instruction of the lead-in.
#[derive(Clone, Copy)]
pub enum Undo {
    Nothing,
    Pop(u8),
    Release(i8),
}

pub fn instructions<'a>(
    function: &'a Function<'_>,
    start: usize,
) -> impl Iterator<Item = (usize, Instruction)> + 'a {
    let at = |address| Some((address, decode(function.at(address))?));
    successors(at(start), move |(address, last)| at(address + last.length))
}

pub fn branch_target(address: usize, instruction: &Instruction) -> Option<usize> {
    Some((address + instruction.length).wrapping_add_signed(instruction.branch?))
}

/// `spare` has a bit for each register that may be overwritten, and gains those that are pushed.
pub fn undo(code: &[u8], instruction: &Instruction, spare: &mut u16) -> Option<Undo> {
    const RSP: u8 = 4;
    let low_register = |bits: u8| bits & 7 | (instruction.rex & 1) << 3;
    match (instruction.opcode, instruction.modrm, code) {
        _ if instruction.prefixed => None,
        (0x90, ..) if instruction.rex == 0 => Some(Undo::Nothing),
        (push @ 0x50..=0x57, ..) if low_register(push as u8) != RSP => {
            *spare |= 1 << low_register(push as u8);
            Some(Undo::Pop(low_register(push as u8)))
        }
        (0x89, Some(modrm @ 0xc0..), _) if *spare >> low_register(modrm) & 1 != 0 => {
            Some(Undo::Nothing)
        }
        (_, _, [0x48, 0x83, 0xec, size, ..]) => Some(Undo::Release(*size as i8)),
        _ => None,
    }
}

/// `r10` and `r11` carry nothing into a C function.
pub const SCRATCH: u16 = 0b11 << 10;

pub fn plan(function: &Function<'_>, is_taken: &dyn Fn(usize) -> bool) -> Option<Plan> {
    let has_pad = function.at(function.entry).starts_with(&ENDBR64);
    let start = function.entry + if has_pad { ENDBR64.len() } else { 0 };
    one_instruction(function, start, is_taken).or_else(|| several_instructions(function, start))
}

fn one_instruction(
    function: &Function<'_>,
    start: usize,
    is_taken: &dyn Fn(usize) -> bool,
) -> Option<Plan> {
    // Where a symbol has no size, a branch to the start may be another function's tail call.
    let first_guarded = start + usize::from(function.size == 0);
    let mut spare = SCRATCH;
    for (site, instruction) in instructions(function, start) {
        if site - start > LONGEST_LEAD_IN || is_branched_to(function, first_guarded..site + 1) {
            return None;
        }
        let plan = |at, length, relay| Plan {
            lead_in: start..site,
            site: at..at + length,
            needs_one_thread: false,
            relay,
        };
        let fits = |length| instruction.length >= length && is_in_one_line(site, length);
        if let Some(relay) = earlier_relay(function, site, &instruction) {
            return Some(plan(relay, JUMP_LENGTH, None));
        }
        if is_movable(&instruction) {
            if fits(JUMP_LENGTH) {
                return Some(plan(site, instruction.length, None));
            }
            if fits(2)
                && let Some(relay) = padding(function, site, is_taken)
            {
                return Some(plan(site, instruction.length, Some(relay)));
            }
        }
        undo(function.at(site), &instruction, &mut spare)?;
    }
    None
}

fn several_instructions(function: &Function<'_>, start: usize) -> Option<Plan> {
    let (last, instruction) = instructions(function, start)
        .take_while(|(_, instruction)| is_movable(instruction))
        .find(|(address, instruction)| address + instruction.length >= start + JUMP_LENGTH)?;
    let site = start..last + instruction.length;
    let is_safe = site.end <= function.entry + function.size
        && is_in_one_line(start, JUMP_LENGTH)
        && !is_branched_to(function, site.clone());
    is_safe.then_some(Plan {
        lead_in: start..start,
        site,
        needs_one_thread: true,
        relay: None,
    })
}

fn is_in_one_line(address: usize, length: usize) -> bool {
    address % CACHE_LINE + length <= CACHE_LINE
}

/// A short jump to a jump that leaves the segment is someone's patch. The second is replaced.
fn earlier_relay(function: &Function<'_>, site: usize, short: &Instruction) -> Option<usize> {
    let relay = branch_target(site, short).filter(|_| short.opcode == 0xeb)?;
    let jump = decode(function.at(relay)).filter(|it| it.opcode == 0xe9)?;
    let leaves = function.at(branch_target(relay, &jump)?).is_empty();
    (leaves && is_in_one_line(relay, JUMP_LENGTH)).then_some(relay)
}

/// A call would leave the trampoline on the stack, where no unwinder knows it. A system call or a
/// string operation is restarted at its own address, which would then hold our jump.
fn is_movable(instruction: &Instruction) -> bool {
    let extension = instruction.modrm.map(|modrm| modrm >> 3 & 7);
    !matches!(
        (instruction.opcode, extension),
        (0xe8 | 0xe0..=0xe3 | 0xa4..=0xa7 | 0xaa..=0xaf | 0xcd | 0x105, _) | (0xff, Some(2 | 3)) | (0xc7, Some(7))
    )
}

fn is_branched_to(function: &Function<'_>, range: Range<usize>) -> bool {
    let size = if function.size == 0 {
        ASSUMED_SIZE
    } else {
        function.size
    };
    instructions(function, function.entry)
        .take_while(|(address, _)| *address < function.entry + size)
        .filter_map(|(address, instruction)| branch_target(address, &instruction))
        .any(|target| range.contains(&target))
}

/// Finds filler between a jump or return and the aligned code after it, within a short jump of `site`.
fn padding(
    function: &Function<'_>,
    site: usize,
    is_taken: &dyn Fn(usize) -> bool,
) -> Option<usize> {
    let ends_flow = |it: &Instruction| {
        let is_indirect_jump =
            it.opcode == 0xff && it.modrm.is_some_and(|modrm| modrm >> 3 & 7 == 4);
        is_indirect_jump || matches!(it.opcode, 0xc3 | 0xe9 | 0xeb | 0x10b)
    };
    let is_filler = |it: &Instruction| it.rex == 0 && matches!(it.opcode, 0x90 | 0xcc | 0x11f);
    let is_dead = |&start: &usize| {
        let end = instructions(function, start)
            .take_while(|(_, instruction)| is_filler(instruction))
            .map(|(address, instruction)| address + instruction.length)
            .take_while(|&end| end <= start.next_multiple_of(16))
            .last();
        end.is_some_and(|end| {
            end % 8 == 0 && end - start >= JUMP_LENGTH && !is_branched_to(function, start..end)
        })
    };
    instructions(function, site)
        .map(|(address, instruction)| (address + instruction.length, instruction))
        .take_while(|(end, _)| end - (site + 2) <= i8::MAX as usize)
        .filter_map(|(end, instruction)| ends_flow(&instruction).then_some(end))
        .find(|start| !is_taken(*start) && is_dead(start))
}
