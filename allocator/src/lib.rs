//! A fast, compact allocator that can be tapped.

#![no_std]
