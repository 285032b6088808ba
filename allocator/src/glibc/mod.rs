//! glibc's malloc as a neighbour: telling its blocks, and giving them back.
//! On musl, read that name for glibc's here and in `interpose`.
//!
//! Sizes come from glibc's own functions. The layout of its chunks serves only to catch stray
//! pointers, and is checked before it condemns one. It may call `os` and `hub`.

#![allow(unsafe_code)]

mod functions;
mod recognise;
mod release;

pub(crate) use self::functions::{Block, Free, Owner, Realloc, bind, bind_to, usable_size};
pub(crate) use self::recognise::owner_of;
pub(crate) use self::release::{announced, free, has_waiting};
