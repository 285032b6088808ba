//! A hook: what the user asks for, and what installing it found.
//!
//! The findings change only under the loader's list lock. The two pointers that a replacement
//! reads are atomic, and are set before anything leads to the replacement.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ffi::CStr;
use core::fmt;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::loader::{self, Locked};
use crate::symbol::Name;

/// A function's name and its replacement. Keep it in a `static`, where the replacement can ask it
/// for the [`previous`](Self::previous) target.
pub struct Hook {
    pub(crate) name: Name<'static>,
    pub(crate) version: Option<&'static CStr>,
    pub(crate) object: Option<&'static CStr>,
    pub(crate) optional: bool,
    replacement: *const (),
    entry_replacement: *const (),
    previous: AtomicUsize,
    original: AtomicUsize,
    state: Cell<State>,
    detour: Cell<Detour>,
}

// SAFETY: the cells are reached only with a `Locked`, and the pointers are never dereferenced.
unsafe impl Sync for Hook {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Idle,
    /// A call is at work on it, and takes it out again if it fails.
    Pending,
    Installed,
}

/// One object's definition of the function, as it was before we came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Definition {
    /// The address of the symbol's value, which tells the object.
    pub entry: usize,
    /// The address that the symbol gave: the function's, or its resolver's.
    pub value: usize,
    pub function: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct State {
    pub stage: Stage,
    /// What a look-up finds: a preloaded wrapper, if there is one.
    pub first: Definition,
    /// libc's, or the same as `first`.
    pub home: Definition,
    /// Another hooker's function that slots held, or zero.
    pub foreign: usize,
    /// A resolver that returns the replacement, if a definition is indirect.
    pub resolver: usize,
    /// Whether both definitions' symbols were rewritten.
    pub symbols_rewritten: bool,
    /// Whether some slot held yet another hooker's function, and was left to it.
    pub has_rivals: bool,
}

/// The hook's patch, if it ever had one.
#[derive(Clone, Copy)]
pub(crate) struct Detour {
    /// The address of the patch's record, or zero.
    pub record: usize,
    /// What stands in for the home definition while that is patched, or zero.
    pub trampoline: usize,
    pub installed: bool,
}

impl Detour {
    pub const NONE: Self = Self {
        record: 0,
        trampoline: 0,
        installed: false,
    };
}

impl Definition {
    pub const NONE: Self = Self {
        entry: 0,
        value: 0,
        function: 0,
    };
}

impl State {
    pub const EMPTY: Self = Self {
        stage: Stage::Idle,
        first: Definition::NONE,
        home: Definition::NONE,
        foreign: 0,
        resolver: 0,
        symbols_rewritten: false,
        has_rivals: false,
    };

    /// Whether a slot that holds `target` is one to take over.
    pub fn replaces(&self, target: usize) -> bool {
        target != 0 && [self.first.function, self.home.function, self.foreign].contains(&target)
    }
}

impl Hook {
    /// A hook that sends calls of `name` to `replacement`, an `extern "C"` function of the same type.
    ///
    /// It aims at the first definition in load order and at libc's, in the default version and in
    /// every other that shares its address.
    pub const fn new(name: &'static CStr, replacement: *const ()) -> Self {
        Self {
            name: Name::new(name),
            version: None,
            object: None,
            optional: false,
            replacement,
            entry_replacement: replacement,
            previous: AtomicUsize::new(0),
            original: AtomicUsize::new(0),
            state: Cell::new(State::EMPTY),
            detour: Cell::new(Detour::NONE),
        }
    }

    /// Aims at this version of the function alone, such as `GLIBC_2.2.5`.
    #[must_use]
    pub const fn version(mut self, version: &'static CStr) -> Self {
        self.version = Some(version);
        self
    }

    /// Aims at the definition in this object alone; see [`Object::is_named`](crate::Object::is_named).
    /// Calls that are bound to another object's stay as they are.
    #[must_use]
    pub const fn defined_in(mut self, object: &'static CStr) -> Self {
        self.object = Some(object);
        self
    }

    /// Lets the rest of a list go in if nothing defines this function.
    #[must_use]
    pub const fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Gives calls that arrive by the [`patch`](crate::patch) a replacement of their own.
    ///
    /// This is for a hook that is redirected as well. Such calls come from inside the library or
    /// have been through its wrappers, so they should go on to the [`original`](Self::original).
    #[must_use]
    #[doc(hidden)]
    pub const fn at_entry(mut self, replacement: *const ()) -> Self {
        self.entry_replacement = replacement;
        self
    }

    /// The function's name.
    pub const fn name(&self) -> &'static CStr {
        self.name.text
    }

    /// The function that the hook was made with.
    #[doc(hidden)]
    pub const fn replacement(&self) -> *const () {
        self.replacement
    }

    /// Where calls went before, and where the replacement should pass them on: another hooker's
    /// function, or else a preloaded wrapper, or else the [`original`](Self::original).
    ///
    /// It changes when the function is patched, so ask at each call.
    /// It is never a PLT stub. It is null until the hook is first installed, is set before the
    /// replacement can be called, and stays set when the hook is taken out.
    #[inline]
    pub fn previous(&self) -> *const () {
        self.previous.load(Ordering::Acquire) as *const ()
    }

    /// The function itself, behind any wrapper: libc's, if libc defines it.
    ///
    /// A wrapper that looks up `RTLD_NEXT` finds the replacement. So where this differs from
    /// [`previous`](Self::previous), a replacement must notice that it is called from within
    /// `previous`, and then call this.
    #[inline]
    pub fn original(&self) -> *const () {
        self.original.load(Ordering::Acquire) as *const ()
    }

    /// Whether [`redirect`](crate::redirect) or [`redirect_symbols`](crate::redirect_symbols) put
    /// the hook in, and nothing has taken it out.
    #[doc(hidden)]
    pub fn is_redirected(&self) -> bool {
        loader::locked(|lock| Ok(self.state(lock).stage)) == Ok(Stage::Installed)
    }

    /// Whether [`patch`](crate::patch) put the hook in, and nothing has taken it out.
    #[doc(hidden)]
    pub fn is_patched(&self) -> bool {
        loader::locked(|lock| Ok(self.detour(lock).installed)) == Ok(true)
    }

    pub(crate) fn entry_replacement(&self) -> usize {
        self.entry_replacement as usize
    }

    pub(crate) fn detour(&self, _: &Locked) -> Detour {
        self.detour.get()
    }

    pub(crate) fn set_detour(&self, _: &Locked, detour: Detour) {
        self.detour.set(detour);
    }

    pub(crate) fn replacement_address(&self) -> usize {
        self.replacement as usize
    }

    pub(crate) fn state(&self, _: &Locked) -> State {
        self.state.get()
    }

    pub(crate) fn update(&self, _: &Locked, change: impl FnOnce(&mut State)) {
        let mut state = self.state.get();
        change(&mut state);
        self.state.set(state);
    }

    /// Shows the findings to the replacement.
    pub(crate) fn publish(&self, lock: &Locked) {
        let state = self.state(lock);
        let original = match self.detour(lock).trampoline {
            0 => state.home.function,
            trampoline => trampoline,
        };
        let previous = match state.foreign {
            // With a patch alone, calls have already been through everyone else.
            _ if state.stage == Stage::Idle => original,
            0 if state.first.function == state.home.function => original,
            0 => state.first.function,
            foreign => foreign,
        };
        self.original.store(original, Ordering::Release);
        self.previous.store(previous, Ordering::Release);
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Hook")
            .field("name", &self.name.text)
            .field("replacement", &self.replacement)
            .field("previous", &self.previous())
            .finish_non_exhaustive()
    }
}
