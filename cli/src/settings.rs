//! The library's settings, which the build script writes down: `SETTINGS`, as name, default and
//! summary; and the words of `HOOK_MODES` and `COUNTERS`.

include!(concat!(env!("OUT_DIR"), "/settings.rs"));
