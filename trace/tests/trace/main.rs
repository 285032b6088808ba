//! Tests of the format and of stack capture.

mod format;
mod stack;
