//! `tapmalloc stats` and `tapmalloc profile`.

use std::fs::{self, File};
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use tapmalloc_harness::{Run, shared_library, skip};
use tapmalloc_trace::live::Directory;

use super::service::{Background, assert_estimates, column, pprof, service_program};
use crate::support::{Folder, assert_has};

const INTERVAL: f64 = 65536.0;

#[track_caller]
fn fails(run: Run, cause: &str) {
    let outcome = run.output();
    assert_eq!(outcome.status.code(), Some(2), "{outcome}");
    assert_has(&outcome.stderr, cause);
}

#[test]
fn stats_explain_the_rss_of_an_idle_process() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    service.tell(&["leak", "fragment"]);
    let stats = service.stats(&folder);
    let figure = |key: &str| stats[key].as_f64().unwrap();
    let parts = [
        "live",
        "rounding",
        "cached",
        "slab_free",
        "dirty",
        "metadata",
    ];
    let sum: f64 = parts
        .iter()
        .map(|part| figure(&format!("{part}_bytes")))
        .sum();
    assert_eq!(sum, figure("resident_bytes"));
    assert!(
        (sum / figure("process_anonymous_bytes") - 1.0).abs() < 0.05,
        "{stats}"
    );
    assert!(
        (figure("live_bytes") - 13_824_000.0).abs() < 20_000.0,
        "{stats}"
    );
    assert!((figure("allocations") - 848_000.0).abs() < 20.0, "{stats}");
    let class = stats["classes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["size"] == 128);
    assert_eq!(class.unwrap()["live_blocks"], 8000);
    let text = folder
        .tapmalloc(&format!("stats {}", service.0.id()))
        .succeeds()
        .stdout;
    assert_has(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        "live 13.8 MB",
    );
}

#[test]
fn stats_tell_the_heap_from_other_memory_and_make_none_resident() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    service.tell(&["leak", "map"]);
    service.stats(&folder);
    let stats = service.stats(&folder);
    for (key, bytes) in [
        ("resident_bytes", 163e6),
        ("process_heap_bytes", 63e6),
        ("process_resident_bytes", 165e6),
    ] {
        assert!(
            (stats[key].as_f64().unwrap() - bytes).abs() < 8e6,
            "{key} in {stats}"
        );
    }
    let text = folder
        .tapmalloc(&format!("stats {}", service.0.id()))
        .succeeds()
        .stdout;
    assert_has(&text, "MB was never written");
}

#[test]
fn a_program_that_the_loader_was_asked_to_run_has_its_names() {
    let folder = Folder::new();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps
        .split_whitespace()
        .find(|it| it.contains("/ld-"))
        .unwrap();
    let run = folder
        .run(loader)
        .arg(service_program())
        .preload(shared_library());
    let mut service = Background::service(run);
    let command = service.profile(&folder, "");
    service.tell(&["leak"]);
    assert_has(&command.interrupt(), "from remember at ");
}

#[test]
fn watching_follows_the_process_to_its_exit() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    let mut watch =
        Background::start(folder.tapmalloc(&format!("stats --watch --json {}", service.0.id())));
    let mut live =
        || serde_json::from_str::<serde_json::Value>(&watch.line()).unwrap()["live_bytes"].as_u64();
    assert!(live() < Some(100_000));
    service.tell(&["leak"]);
    while live() < Some(12_800_000) {}
    service.finish();
    assert_has(&watch.finish(), "has exited");
}

#[test]
fn a_profile_shows_what_was_allocated_meanwhile_and_what_of_it_pins_pages() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    service.tell(&["leak"]);
    let command = service.profile(&folder, "--sample 4k");
    service.tell(&["leak", "fragment"]);
    let text = command.interrupt();
    for (section, site) in [
        ("Allocated", "new_row"),
        ("In use", "remember"),
        ("Pinning pages", "survive"),
    ] {
        let first = text
            .split_once(&format!("== {section}: "))
            .unwrap()
            .1
            .lines()
            .nth(2)
            .unwrap();
        assert!(
            first.contains(&format!(" {site} ")) && first.contains("service.c:"),
            "{text}"
        );
    }
    let [allocated, live, pinned] =
        ["alloc_space", "inuse_space", "pinned_space"].map(|it| column(&folder, it, "out"));
    assert_estimates(allocated["scratch"], 64e6, 64e6, 4096.0);
    assert_estimates(live["remember"], 12.8e6, 12.8e6, 4096.0);
    assert!(!live.contains_key("scratch") && !live.contains_key("new_row"));
    let heap = service.stats(&folder)["resident_bytes"].as_f64().unwrap();
    assert_estimates(pinned["survive"], heap - 25.6e6, 1e6, 4096.0);
    assert_has(&pprof(&folder, "-top out"), "Type: inuse_space");
    service.tell(&["poke"]);
    assert_eq!(service.stats(&folder)["sample_interval"], 0);
}

#[test]
fn an_idle_process_gives_an_empty_profile_and_a_busy_one_that_exits_a_full_one() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    let brief = folder.tapmalloc(&format!("profile {} --seconds 0.1 -o out", service.0.id()));
    assert_has(&brief.succeeds().stdout, "No block was sampled");
    assert_has(&pprof(&folder, "-raw out"), "pinned_space");
    // Its own profile is there to be fetched from the first moment.
    service.tell(&["start 4096", "leak"]);
    let mut command = service.profile(&folder, "");
    service.finish();
    assert_has(&command.finish(), "has since exited");
    assert_estimates(
        column(&folder, "inuse_space", "out")["remember"],
        12.8e6,
        12.8e6,
        4096.0,
    );
}

#[test]
fn a_process_that_samples_already_gives_all_that_is_live_and_goes_on() {
    let folder = Folder::new();
    let run = folder.tapmalloc("run --").arg(service_program());
    let mut service = Background::service(run.env("TAPMALLOC_SAMPLE", "8k"));
    service.tell(&["leak"]);
    let command = service.profile(&folder, "");
    service.tell(&["leak"]);
    assert_has(&command.interrupt(), "sampling already");
    assert_estimates(
        column(&folder, "inuse_space", "out")["remember"],
        25.6e6,
        25.6e6,
        8192.0,
    );
    assert_estimates(
        column(&folder, "alloc_space", "out")["remember"],
        12.8e6,
        12.8e6,
        8192.0,
    );
    service.tell(&["poke"]);
    assert_eq!(service.stats(&folder)["sample_interval"], 8192);
}

#[test]
fn a_command_that_is_killed_leaves_the_service_unharmed_and_the_next_one_unmisled() {
    let folder = Folder::new();
    let mut service = Background::preloaded(&folder);
    for _ in 0..2 {
        let command = service.profile(&folder, "");
        fails(
            folder.tapmalloc(&format!("profile {} --seconds 0", service.0.id())),
            "being profiled already",
        );
        service.tell(&["leak"]);
        drop(command);
    }
    let command = service.profile(&folder, "");
    service.tell(&["leak"]);
    command.interrupt();
    assert_estimates(
        column(&folder, "inuse_space", "out")["remember"],
        12.8e6,
        12.8e6,
        INTERVAL,
    );

    drop(service.profile(&folder, ""));
    service.tell(&["poke"]);
    assert_eq!(service.stats(&folder)["sample_interval"], INTERVAL);
    // The limit only turns a hang into a failure.
    let limit = Instant::now() + Duration::from_secs(120);
    while service.stats(&folder)["sample_interval"] != 0 {
        assert!(Instant::now() < limit, "it samples for ever");
        thread::sleep(Duration::from_millis(500));
        service.tell(&["poke"; 20]);
    }
    service.finish();
}

#[test]
fn names_come_from_the_process_s_own_mount_namespace() {
    let folder = Folder::new();
    let unshare = folder
        .run("unshare")
        .args(["--user", "--map-root-user", "--mount", "sh", "-c"]);
    fs::create_dir(folder.0.join("private")).unwrap();
    if !unshare
        .clone()
        .arg("mount -t tmpfs none private")
        .output()
        .status
        .success()
    {
        return skip("a user namespace cannot mount here");
    }
    let script = r#"mount -t tmpfs none private && cp "$0" private/service && cp "$1" private &&
        LD_PRELOAD=$PWD/private/libtapmalloc.so exec private/service"#;
    let mut service = Background::service(
        unshare
            .arg(script)
            .args([service_program(), shared_library()]),
    );
    let command = service.profile(&folder, "");
    service.tell(&["leak"]);
    assert!(service.stats(&folder)["live_bytes"].as_u64() > Some(12_800_000));
    assert_has(&command.interrupt(), "from remember at ");
}

#[inline(never)]
fn keep_rust_blocks() {
    for _ in 0..20_000 {
        black_box(Vec::<u8>::with_capacity(640)).leak();
        drop(black_box(Vec::<u8>::with_capacity(1000)));
    }
}

/// Stands for a user's Rust service, when the test below starts this program.
#[test]
#[ignore = "it is a part of a_rust_program_is_asked_like_any_other"]
fn rust_service() {
    println!("ready");
    for _ in io::stdin().lines() {
        keep_rust_blocks();
        println!("done");
    }
}

#[test]
fn a_rust_program_is_asked_like_any_other() {
    let folder = Folder::new();
    let program = env::current_exe().unwrap();
    // The second has two heaps.
    for run in [
        folder.run(&program),
        folder.tapmalloc("run --").arg(&program),
    ] {
        let run = run.args([
            "--ignored",
            "--nocapture",
            "--exact",
            "live::outside::rust_service",
        ]);
        let mut service = Background::service(run);
        let command = service.profile(&folder, "--sample 4k");
        service.tell(&["leak"]);
        command.interrupt();
        let live = service.stats(&folder)["live_bytes"].as_f64().unwrap();
        assert!((12.8e6..13e6).contains(&live), "{live}");
        let live = column(&folder, "inuse_space", "out");
        assert_estimates(
            live["cli::live::outside::keep_rust_blocks"],
            12.8e6,
            12.8e6,
            4096.0,
        );
    }
}

#[test]
fn what_cannot_be_asked_is_refused_with_the_cause() {
    let folder = Folder::new();
    let on_glibc = Background::service(folder.run(service_program()));
    let service = Background::preloaded(&folder);
    let id = service.0.id();
    fails(
        folder.tapmalloc(&format!("profile {id} -o missing/out")),
        "cannot write missing/out",
    );
    fails(
        folder.tapmalloc(&format!("profile {id} --sample 0")),
        "at least 1 byte",
    );

    // Another release is one whose directory has another version.
    let memory = File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/{id}/mem"))
        .unwrap();
    let maps = fs::read_to_string(format!("/proc/{id}/maps")).unwrap();
    for line in maps
        .lines()
        .filter(|it| it.contains(" rw-p ") && it.contains("libtapmalloc"))
    {
        let mut range = line
            .split(['-', ' '])
            .map(|it| u64::from_str_radix(it, 16).unwrap());
        let (start, end) = (range.next().unwrap(), range.next().unwrap());
        let mut data = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut data, start).unwrap();
        if let Some(offset) = memchr::memmem::find(&data, &Directory::MAGIC) {
            let version = start + (offset + std::mem::offset_of!(Directory, version)) as u64;
            memory.write_all_at(&99_u64.to_ne_bytes(), version).unwrap();
        }
    }
    for command in ["stats", "profile --seconds 0"] {
        fails(
            folder.tapmalloc(&format!("{command} {id}")),
            "another release of tapmalloc",
        );
        fails(
            folder.tapmalloc(&format!("{command} {}", on_glibc.0.id())),
            "does not run on tapmalloc",
        );
        fails(
            folder.tapmalloc(&format!("{command} 4294967295")),
            "there is no process",
        );
    }
}
