//! Real programs under `strace`: each system call that releases pages comes after an event that
//! covers them, unless its stack shows a route that `reloc` mode is documented not to see.

use std::fs;
use std::ops::Range;

use tapmalloc_harness::{Run, root, scratch, shared_library};

use crate::MODE;

/// What became of a trace's releases.
#[derive(Debug, Default)]
struct Tally {
    covered: usize,
    by_the_loader: usize,
    inside_libc: usize,
    /// Cut from a mapping that the heap has just made, to align it.
    padding: usize,
    missed: Vec<String>,
}

fn number(text: &str) -> usize {
    let text = text.trim();
    match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16).unwrap(),
        None if text == "NULL" => 0,
        None => text.parse().unwrap(),
    }
}

/// The ranges that a line of `strace` shows to have lost their pages.
fn released(line: &str, last_break: &mut usize) -> Vec<Range<usize>> {
    let Some((call, result)) = line.rsplit_once(" = ") else {
        return Vec::new();
    };
    let (name, arguments) = call
        .trim_end()
        .trim_end_matches(')')
        .split_once('(')
        .unwrap();
    let arguments: Vec<_> = arguments.split(", ").collect();
    let range = |start: usize, size: usize| {
        let start = number(arguments[start]);
        start..start + number(arguments[size])
    };
    let discards = [
        "MADV_DONTNEED",
        "MADV_FREE",
        "MADV_REMOVE",
        "MADV_GUARD_INSTALL",
    ];
    let mut ranges = Vec::new();
    match name {
        _ if result.starts_with(['-', '?']) => {}
        "munmap" => ranges.push(range(0, 1)),
        "mmap" if arguments[3].split('|').any(|flag| flag == "MAP_FIXED") => {
            ranges.push(range(0, 1));
        }
        "madvise" if discards.iter().any(|it| arguments[2].starts_with(it)) => {
            ranges.push(range(0, 1));
        }
        "mremap" if number(result) == number(arguments[0]) => {
            ranges.push(range(0, 2).end..range(0, 1).end);
        }
        "mremap" => {
            ranges.push(range(0, 1));
            ranges.extend(arguments[3].contains("MREMAP_FIXED").then(|| range(4, 2)));
        }
        "shmdt" => ranges.push(number(arguments[0])..number(arguments[0]) + 1),
        "brk" => {
            let old = std::mem::replace(last_break, number(result));
            // A new program asks first, and may find its break below the last one's.
            ranges.extend((arguments[0] != "NULL").then_some(*last_break..old));
        }
        _ => {}
    }
    ranges.retain(|range| !range.is_empty());
    ranges
}

/// The range of a line that shows an `mmap` to have succeeded.
fn mapped(line: &str) -> Option<Range<usize>> {
    let size = number(line.strip_prefix("mmap(")?.split(", ").nth(1)?);
    let (_, result) = line
        .rsplit_once(" = ")
        .filter(|it| it.1.starts_with("0x"))?;
    Some(number(result)..number(result) + size)
}

/// The range of a line that logs a `VM_UNMAPPED`.
fn announced(line: &str) -> Option<Range<usize>> {
    let (address, rest) = line
        .split_once("VM_UNMAPPED address=")?
        .1
        .split_once(" size=")?;
    let size = rest.split([' ', '\\']).next()?;
    Some(number(address)..number(address) + number(size))
}

/// Goes through one thread's trace. An event counts for one release.
fn tally_thread(trace: &str, tally: &mut Tally) {
    let (mut events, mut last_break) = (Vec::new(), 0);
    let mut unannounced = 0..0;
    let mut lines = trace.lines().peekable();
    while let Some(line) = lines.next() {
        let stack: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|it| it.starts_with(" >"))).collect();
        let frame_is_in = |depth: usize, name| stack.get(depth).is_some_and(|it| it.contains(name));
        if line.starts_with("write(") {
            events.extend(announced(line));
            unannounced = 0..0;
            continue;
        }
        for range in released(line, &mut last_break) {
            let covers =
                |event: &Range<usize>| event.start <= range.start && range.end <= event.end;
            if let Some(index) = events.iter().position(covers) {
                events.remove(index);
                tally.covered += 1;
            } else if frame_is_in(0, "/ld-linux") && !stack.iter().any(|it| it.contains("(dlclose"))
            {
                tally.by_the_loader += 1;
            } else if frame_is_in(0, "/libc.so") && frame_is_in(1, "/libc.so") {
                tally.inside_libc += 1;
            } else if frame_is_in(1, "/libtapmalloc") && covers(&unannounced) {
                tally.padding += 1;
            } else {
                tally.missed.push(format!("{line}\n{}", stack.join("\n")));
            }
        }
        unannounced = mapped(line).unwrap_or(unannounced);
    }
}

fn trace(name: &str, mode: &str, command: &[&str]) -> Tally {
    let folder = scratch(&format!("cross-check-{name}-{mode}"));
    Run::new("strace")
        .args(["-ff", "-k", "-qq", "-s", "200", "-e", "signal=none"])
        .args(["-e", "trace=write,mmap,munmap,mremap,madvise,shmdt,brk"])
        .args(["-E", &format!("LD_PRELOAD={}", shared_library().display())])
        .args([
            "-E",
            &format!("{MODE}={mode}"),
            "-E",
            "TAPMALLOC_LOG=events",
            "-o",
        ])
        .arg(folder.join("trace"))
        .args(command)
        .current_dir(root())
        .succeeds();
    let mut tally = Tally::default();
    for file in fs::read_dir(folder).unwrap() {
        tally_thread(
            &fs::read_to_string(file.unwrap().path()).unwrap(),
            &mut tally,
        );
    }
    tally
}

#[track_caller]
fn nothing_is_missed(name: &str, command: &[&str]) -> Tally {
    let tally = trace(name, "reloc", command);
    assert!(tally.missed.is_empty(), "{}", tally.missed.join("\n\n"));
    assert!(tally.covered > 0 && tally.by_the_loader > 0, "{tally:?}");
    tally
}

const PYTHON: [&str; 3] = [
    "/usr/bin/python3",
    "-S",
    "shim-c/tests/events/programs/releases.py",
];

#[test]
fn python() {
    let tally = nothing_is_missed("python", &PYTHON);
    assert!(
        tally.inside_libc > 0,
        "no thread's stack was released: {tally:?}"
    );
}

#[test]
fn git() {
    // git maps a file of this size, where it would read a smaller one.
    nothing_is_missed(
        "git",
        &["git", "hash-object", "--no-filters", "/usr/bin/git"],
    );
}

#[test]
fn perl() {
    let script = "my $text; $text .= 'x' x 1e6 for 1 .. 40; undef $text; my @list = 1 .. 1e6";
    nothing_is_missed("perl", &["perl", "-e", script]);
}

#[test]
fn with_hooks_off_the_check_finds_misses() {
    assert!(!trace("python", "none", &PYTHON).missed.is_empty());
}
