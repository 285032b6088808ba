//! What a malloc replacement owes its host: whatever works on glibc works on tapmalloc.
//!
//! A test is named after the rule that it checks. Most run the function of the same name in
//! `programs/`, first on glibc, which shows that the rule is the host's and not our habit.

#[macro_use]
mod support;

mod asking;
mod comparison;
mod corners;
mod failures;
mod footprint;
mod guard;
mod hazards;
mod linking;
mod misuse;
mod other_allocators;
mod real_programs;
mod secrets;
mod settings;
mod suites;
mod symbols;
mod variables;
mod wrappers;
