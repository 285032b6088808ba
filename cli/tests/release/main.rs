//! What a release owes its users: that it installs, keeps its promises, and has a true manual.

mod install;
mod manual;
mod packages;
mod promises;
mod rust_api;
mod support;
mod targets;
