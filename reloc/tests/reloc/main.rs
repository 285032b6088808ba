//! Each case runs in a process of its own, built from `programs/` and linked to `driver/`.

mod manners;
#[cfg(target_arch = "x86_64")]
mod marked;
mod objects;
mod patches;
mod routes;
mod support;
