//! Asking a running process, from inside and from outside.

mod inside;
mod outside;
mod service;
