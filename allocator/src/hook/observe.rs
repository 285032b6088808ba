//! The events around one call, in order:
//!
//! 1. `VM_UNMAPPED`, for what the call may release. This is first, because a handler that takes
//!    the call's place may release those pages itself.
//! 2. The call's own event, to handlers with a priority below 0; and if they changed its
//!    arguments, `VM_UNMAPPED` for the new ones.
//! 3. The call, unless a handler supplied its result. The release is in flight until here.
//! 4. `VM_MAPPED`, and the call's own event to the other handlers.

use core::ops::Range;

use super::call::{self, Arguments};
use super::chain::{Function, Known};
use super::effects::{self, Releases};
use crate::event::{self, Event, Flags, Kind, Phase, Release, pages};
use crate::os::{errno, segments};

/// Makes a call of `kind` that came in through `function`, and raises its events. `invoke` calls
/// the target it is given, and returns -1 with `errno` set for a failure.
#[inline(always)]
pub(super) fn observe(
    function: &Function,
    kind: Kind,
    arguments: Arguments,
    invoke: impl Fn(*const (), Arguments) -> isize,
) -> isize {
    let mut call = call::decode(kind, arguments);
    let known = Known::of(&call);
    if !event::wanted(kind.union(Kind::PAGES)) || known.is_current() {
        return function.pass_on(known, |target| invoke(target, arguments));
    }
    let moves_break = (Kind::BRK | Kind::SBRK).contains(kind);
    let old_break = if moves_break {
        segments::kernel_break()
    } else {
        0
    };

    let release = announce(kind, &call, old_break);
    let mut second_release = Release::NONE;
    let mut arguments = arguments;
    if event::wanted(kind) {
        let asked = call::encode(kind, &call);
        event::send_call(&mut call, Phase::BeforeCall);
        if call::encode(kind, &call) != asked {
            arguments = call::encode(kind, &call);
            second_release = announce_again(&call, old_break);
        }
    }

    if !call.flags.contains(Flags::DONE) {
        let result = function.pass_on(Known::of(&call), |target| invoke(target, arguments));
        call.supply_result(result, if result == -1 { errno::get() } else { 0 });
    } else if call.result == -1 {
        errno::set(call.error);
    }
    second_release.end();
    release.end();

    if call.result != -1 && event::wanted(Kind::VM_MAPPED) {
        let mapped = effects::after(kind, &call, old_break);
        send_pages(Kind::VM_MAPPED, mapped, kind, Flags::NONE);
    }
    event::send_call(&mut call, Phase::AfterCall);
    call.result
}

#[inline(always)]
fn announce(kind: Kind, call: &Event, old_break: usize) -> Release {
    if !event::wanted(Kind::VM_UNMAPPED) {
        return Release::NONE;
    }
    let Releases { source, target } = effects::before(kind, call, old_break);
    let both = pages::hull(source.0.clone(), target.clone());
    if both.is_empty() {
        return Release::NONE;
    }
    let release = Release::begin(both);
    send_pages(Kind::VM_UNMAPPED, source.0, kind, source.1);
    send_pages(Kind::VM_UNMAPPED, target, kind, Flags::NONE);
    release
}

#[cold]
fn announce_again(call: &Event, old_break: usize) -> Release {
    announce(call.kind, call, old_break)
}

/// Sends an event about `range`, unless that is empty.
#[inline(always)]
pub(super) fn send_pages(kind: Kind, range: Range<usize>, cause: Kind, flags: Flags) {
    if !range.is_empty() {
        let mut event = Event::of_pages(kind, range, cause).with(flags);
        event::send_call(&mut event, Phase::Both);
    }
}
