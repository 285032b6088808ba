//! Each case runs in a process of its own, built from `programs/` and linked to `driver/`.

mod manners;
mod objects;
mod patches;
mod routes;
mod support;
