//! Named buffers. These calls do nothing unless the process is being recorded, which on this target
//! it never is.

#![allow(unused_variables, reason = "the names are part of the documentation")]

/// Would name `buffer` and track it.
pub fn track<T>(buffer: &[T], name: &str) {}

/// Would stop tracking `buffer`.
pub fn untrack<T>(buffer: &[T]) {}

/// Would begin a phase called `name`.
pub fn phase(name: &str) {}
