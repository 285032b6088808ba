//! Heaps of many blocks: right figures, little memory, and a clean end when that runs out.

use std::collections::HashMap;
use std::fs;

use tapmalloc_harness::{Build, Outcome, skip};
use tapmalloc_trace::{Event, Operation, Record};

use crate::support::{COMMAND, Folder, assert_has};
use crate::synthetic::Synthetic;

/// Just past the count at which a table of 2^21 slots would have to double.
const BLOCKS: u64 = 1_900_000;

fn hoard() -> Folder {
    let folder = Folder::new();
    let program = Build::program("benches/profiler/hoard.c").compile();
    folder
        .record("", program)
        .arg(BLOCKS.to_string())
        .succeeds();
    folder
}

#[track_caller]
fn assert_ran_out(outcome: &Outcome) {
    assert_eq!(outcome.status.code(), Some(2), "{outcome}");
    assert_has(&outcome.stderr, "tapmalloc: out of memory");
}

#[test]
fn a_live_block_takes_32_bytes_and_running_out_is_an_error() {
    let folder = hoard();
    let limited = |bytes: u64, arguments: &str| {
        let script = format!(
            "ulimit -d {}; exec \"$0\" {arguments} app.tap",
            bytes / 1024
        );
        folder.run("sh").args(["-c", &script, COMMAND]).output()
    };
    let outcome = limited(32 * BLOCKS, "report");
    assert_has(&outcome.stdout, "60.8 MB over 1,900,000 calls");

    let outcome = limited(8 * BLOCKS, "report");
    if outcome.status.success() {
        return skip("a limit on address space has no effect here");
    }
    assert_ran_out(&outcome);
    assert_ran_out(&limited(8 * BLOCKS, "export --format pprof -o out"));
    let files = fs::read_dir(&folder.0)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let left: Vec<_> = files
        .filter(|name| name != "app.tap" && name != "cache")
        .collect();
    assert!(left.is_empty(), "{left:?}");
}

/// The kernel's files are stood in for, in a mount namespace of the test's own.
#[test]
fn the_command_stops_before_the_kernel_would_kill_it() {
    let folder = hoard();
    let unshared = |script: &str| {
        folder
            .run("unshare")
            .args(["-rm", "sh", "-c", script, COMMAND])
            .output()
    };
    let hide = "mount -t tmpfs none /sys/fs/cgroup && mount --bind meminfo /proc/meminfo \
                && mount --bind groups /proc/$$/cgroup";
    let group = "/sys/fs/cgroup";
    for (available, swap, groups, setup, fits) in [
        (15, 0, "", String::new(), false),
        (15, 100, "", String::new(), true),
        (
            900,
            0,
            "0::/a/b",
            format!("mkdir {group}/a; cd {group}/a; echo 15000000 >memory.max"),
            false,
        ),
        (
            900,
            0,
            "0::/",
            format!("cd {group}; echo max >memory.max"),
            true,
        ),
        (
            900,
            0,
            "4:cpu,memory:/a",
            format!(
                "mkdir {group}/memory; cd {group}/memory; echo 115000000 >memory.limit_in_bytes; echo total_rss 100000000 >memory.stat"
            ),
            false,
        ),
    ] {
        folder.write(
            "meminfo",
            format!("MemAvailable: {available}000 kB\nSwapFree: {swap}000 kB\n"),
        );
        folder.write("groups", groups);
        if !unshared(hide).status.success() {
            return skip("a user namespace cannot mount here");
        }
        let outcome = unshared(&format!(
            "{hide} && (true; {setup}); exec \"$0\" report app.tap"
        ));
        match fits {
            true => assert!(outcome.status.success(), "{outcome}"),
            false => assert_ran_out(&outcome),
        }
    }
}

/// Tables grow, shrink and are swept, at several strides, with sizes and queues that fit no slot.
#[test]
fn each_free_finds_its_block_wherever_it_lies() {
    let (folder, mut trace) = (Folder::new(), Synthetic::new());
    let mut state = 1_u64;
    let mut random = |limit: u64| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) % limit
    };
    let (mut live, mut expected) = (HashMap::new(), Vec::new());
    for step in 0..60_000 {
        let stride = [1, 48, 4096, (1 << 20) + 16, 1 << 52][random(5) as usize];
        let address = u64::MAX - stride * random(1500);
        // Waves in which allocations, and then frees, are nine in ten.
        let allocates = (random(10) > 0) == (step / 15_000 % 2 == 0);
        let mut event = Event::new(if allocates {
            Operation::Alloc
        } else {
            Operation::Free
        });
        event.address = address;
        if let Some((_, queue)) = live.remove(&address) {
            expected.push((address, 0, queue));
        }
        if allocates {
            let odd_size = u64::from(u32::MAX) - 1 + random(3);
            event.size = if random(50) == 0 {
                odd_size
            } else {
                random(100)
            };
            event.queue = if random(50) == 0 {
                4095 + random(2) as u32
            } else {
                1
            };
            live.insert(address, (event.size, u64::from(event.queue)));
            expected.push((address, event.size, event.queue.into()));
        }
        trace.write(step % 2, Record::Event(event));
    }
    folder.write("app.tap", trace.bytes());
    let rows = folder.rows("app.tap");
    assert!(
        rows.iter()
            .map(|row| (row.address, row.size, row.queue))
            .eq(expected)
    );

    // The blocks of a process that ends before another are gathered from the tables.
    let mut later = Synthetic::new();
    later.header.unix_start = 1 << 40;
    later.event(0, Operation::Free, 0, 16, 0);
    folder.write("later.tap", later.bytes());
    let leaked: u64 = live.values().map(|(size, _)| size).sum();
    let report = folder.report("app.tap later.tap");
    assert_eq!(report["processes"][0]["leaked_bytes"], leaked);
}
