//! aarch64: the site is the first instruction after the landing pad, and becomes one `b`.
//!
//! New code returns into the function by direct branches only, which BTI does not check.
#![allow(unsafe_code)]

use super::draft::Draft;
use super::record::{Edit, Function, Record};
use crate::arch::BTI_C;

const BTI_JC: u32 = 0xd503_24df;
const PACIASP: u32 = 0xd503_233f;
const PACIBSP: u32 = 0xd503_237f;
/// Turns either of the two into the `aut` instruction that undoes it.
const AUTHENTICATE: u32 = 0x80;
const X16: u32 = 16;
const BR_X16: u32 = 0xd61f_0200;

pub struct Plan {
    site: usize,
    /// A landing pad that also signs the return address.
    signing: Option<u32>,
}

/// How an instruction depends on its address.
enum Shape {
    Plain,
    Call,
    Jump(usize),
    /// A target, and the instruction with its offset cleared.
    Conditional(usize, u32),
    Address(usize),
    /// A literal's address, and a load of that size from `[x0]` into `x0`.
    Load(usize, u32),
    Unsupported,
}

fn word_at(function: &Function<'_>, address: usize) -> Option<u32> {
    function
        .at(address)
        .first_chunk()
        .copied()
        .map(u32::from_le_bytes)
}

fn shape(address: usize, word: u32) -> Shape {
    let signed = |low: u32, bits: u32| ((word << (32 - low - bits)) as i32 >> (32 - bits)) as isize;
    let target = |low, bits| address.wrapping_add_signed(signed(low, bits) * 4);
    let conditional = |bits| Shape::Conditional(target(5, bits), word & !(((1 << bits) - 1) << 5));
    let immediate = signed(5, 19) << 2 | (word >> 29 & 3) as isize;
    match word >> 24 {
        0x14..=0x17 => Shape::Jump(target(0, 26)),
        0x94..=0x97 => Shape::Call,
        0xd6 | 0xd7 if word >> 21 & 7 == 1 => Shape::Call,
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => conditional(19),
        0x36 | 0x37 | 0xb6 | 0xb7 => conditional(14),
        0x10 | 0x30 | 0x50 | 0x70 => Shape::Address(address.wrapping_add_signed(immediate)),
        0x90 | 0xb0 | 0xd0 | 0xf0 => {
            Shape::Address((address & !0xfff).wrapping_add_signed(immediate << 12))
        }
        0x18 => Shape::Load(target(5, 19), 0xb940_0000),
        0x58 => Shape::Load(target(5, 19), 0xf940_0000),
        0x98 => Shape::Load(target(5, 19), 0xb980_0000),
        0x1c | 0x5c | 0x9c | 0xd8 | 0x74 | 0x75 | 0xf4 | 0xf5 => Shape::Unsupported,
        _ => Shape::Plain,
    }
}

pub fn plan(function: &Function<'_>, _is_taken: &dyn Fn(usize) -> bool) -> Option<Plan> {
    let first = word_at(function, function.entry)?;
    let signing = matches!(first, PACIASP | PACIBSP).then_some(first);
    let has_pad = signing.is_some() || matches!(first, BTI_C | BTI_JC);
    let site = function.entry + if has_pad { 4 } else { 0 };
    let mut body = (function.entry..function.entry + function.size).step_by(4);
    let is_loop_head = body.any(|address| {
        let shape = word_at(function, address).map(|word| shape(address, word));
        matches!(shape, Some(Shape::Jump(to) | Shape::Conditional(to, _)) if to == site)
    });
    // A call would leave the trampoline on the stack, where no unwinder knows it.
    let is_stuck = matches!(
        shape(site, word_at(function, site)?),
        Shape::Call | Shape::Unsupported
    );
    (!is_loop_head && !is_stuck).then_some(Plan { site, signing })
}

fn branch(from: usize, to: usize) -> Option<u32> {
    let distance = to.wrapping_sub(from) as isize;
    let reaches = (-1 << 27..1 << 27).contains(&distance);
    reaches.then_some(0x1400_0000 | (distance >> 2) as u32 & 0x03ff_ffff)
}

fn push(out: &mut Draft, word: u32) -> Option<()> {
    out.push(&word.to_le_bytes())
}

fn load_constant(out: &mut Draft, register: u32, value: usize) -> Option<()> {
    (0..4).try_for_each(|part| {
        let movz_or_movk = if part == 0 { 0xd280_0000 } else { 0xf280_0000 };
        let bits = u32::from((value >> (16 * part)) as u16);
        push(out, movz_or_movk | part << 21 | bits << 5 | register)
    })
}

fn jump(out: &mut Draft, to: usize) -> Option<()> {
    match branch(out.here(), to) {
        Some(near) => push(out, near),
        None => load_constant(out, X16, to).and_then(|()| push(out, BR_X16)),
    }
}

pub fn emit(
    function: &Function<'_>,
    plan: &Plan,
    replacement: usize,
    out: &mut Draft,
) -> Option<Record> {
    let word = word_at(function, plan.site)?;
    let register = word & 0x1f;
    let back = |out: &mut Draft| push(out, branch(out.here(), plan.site + 4)?);
    let trampoline = out.here();
    push(out, plan.signing.unwrap_or(BTI_C))?;
    match shape(plan.site, word) {
        Shape::Plain => push(out, word)?,
        Shape::Jump(target) => jump(out, target)?,
        Shape::Conditional(target, cleared) => {
            // The same condition, taken over the branch back.
            push(out, cleared | 2 << 5)?;
            back(out)?;
            jump(out, target)?;
        }
        Shape::Address(value) => load_constant(out, register, value)?,
        Shape::Load(address, load) => {
            load_constant(out, register, address)?;
            push(out, load | register << 5 | register)?;
        }
        Shape::Call | Shape::Unsupported => return None,
    }
    back(out)?;

    let stub = out.here();
    if let Some(signing) = plan.signing {
        push(out, signing | AUTHENTICATE)?;
    }
    jump(out, replacement)?;
    let site = function.edit(plan.site, &branch(plan.site, stub)?.to_le_bytes())?;
    Some(Record {
        function: function.entry,
        trampoline,
        relay: None,
        needs_one_thread: false,
        site,
    })
}

/// # Safety
/// The edit is one writable instruction.
pub unsafe fn store(edit: Edit) {
    // SAFETY: one aligned store, then the architecture's sequence for making it visible to fetch.
    unsafe {
        core::arch::asm!(
            "str {word:w}, [{address}]",
            "dc cvau, {address}",
            "dsb ish",
            "ic ivau, {address}",
            "dsb ish",
            "isb",
            address = in(reg) edit.address,
            word = in(reg) edit.new as u32,
            options(nostack),
        );
    }
}
