//! Times each way of hooking twelve of libc's functions, as the first thing a process does.
//!
//! `cargo run --release -p tapmalloc-reloc --example install_time`
#![allow(unsafe_code)]

use std::env;
use std::error::Error;
use std::process::Command;
use std::time::Instant;

use tapmalloc_reloc::{Hook, patch, redirect, redirect_symbols};

const RUNS: usize = 101;

type Function = extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

/// Hooks that pass every call on.
macro_rules! hooks {
    ($($name:literal)*) => {
        [$({
            static HOOK: Hook = Hook::new($name, pass_on as *const ()).optional();
            extern "C" fn pass_on(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> usize {
                // SAFETY: each function takes at most seven integers, and returns one.
                unsafe { std::mem::transmute::<*const (), Function>(HOOK.previous())(a, b, c, d, e, f, g) }
            }
            &HOOK
        }),*]
    };
}

static HOOKS: [&Hook; 12] = hooks! {
    c"mmap" c"mmap64" c"munmap" c"mremap" c"madvise" c"process_madvise"
    c"shmat" c"shmdt" c"brk" c"sbrk" c"syscall" c"dlclose"
};

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(way) = env::args().nth(1) {
        let start = Instant::now();
        // SAFETY: the replacements only pass calls on.
        unsafe {
            match way.as_str() {
                "redirect_symbols" => redirect_symbols(&HOOKS)?,
                "redirect" => _ = redirect(&HOOKS)?,
                "patch" => patch(&HOOKS)?,
                _ => return Err("run this without arguments".into()),
            }
        }
        print!("{}", start.elapsed().as_micros());
        return Ok(());
    }
    for way in ["redirect_symbols", "redirect", "patch"] {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let output = Command::new(env::current_exe()?).arg(way).output()?;
            if !output.status.success() {
                return Err(String::from_utf8_lossy(&output.stderr).into());
            }
            times.push(String::from_utf8(output.stdout)?.parse::<u32>()?);
        }
        times.sort_unstable();
        println!("{way:<17}{:>5} µs", times[RUNS / 2]);
    }
    Ok(())
}
