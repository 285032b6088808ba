//! Real UCX and Open MPI, as clients and as neighbours. Their transports are held to shared memory.

use tapmalloc_harness::{Allocator, Build, Outcome, Run, shared_library};

use crate::{MODE, UCM_MODE, UCX, program, source};

const MODES: [&str; 3] = ["none", "reloc", "patch"];

#[test]
fn ucx_with_its_hooks_off_invalidates_on_our_events() {
    let example = Build::program("shim-c/examples/ucx_client.c").link_tapmalloc();
    let run = Run::new(example.flags(UCX).compile())
        .env(UCM_MODE, "none")
        .env("UCX_MEM_MALLOC_HOOKS", "no");
    let story = |test, after| {
        format!(
            "UCX's self-test: {test}\nfirst use: miss\nsecond use: hit\nafter munmap: {after}\n\
             a new block: miss\nafter free: {after}\n"
        )
    };
    for mode in ["", "reloc", "patch"] {
        let output = run.clone().env(MODE, mode).succeeds().stdout;
        assert_eq!(output, story("passed", "miss"), "in mode {mode:?}");
    }
    assert_eq!(run.arg("deaf").succeeds().stdout, story("failed", "hit"));
}

/// With our hooks off we hear only of the heap.
#[track_caller]
fn both_heard(outcome: &Outcome, mode: &str) {
    let ours = u8::from(mode != "none");
    let expected = format!("munmap: ours {ours}, theirs 1\nfree: ours 1, theirs 1\n");
    assert!(outcome.stdout.contains(&expected), "{outcome}");
}

#[test]
fn beside_ucx_perftest() {
    let listener = Build::shared_object(source("both_listen.c")).link_tapmalloc();
    let listener = listener.flags(UCX).compile();
    for mode in MODES {
        for ucm_mode in ["reloc", "bistro"] {
            // `-l` connects the process to itself, and opens no socket.
            let outcome = Run::new("ucx_perftest")
                .args(["-l", "-t", "tag_bw", "-s", "1048576", "-n", "20", "-w", "2"])
                .env("UCX_TLS", "self,posix")
                .env(UCM_MODE, ucm_mode)
                .env(MODE, mode)
                .on(Allocator::Tapmalloc)
                .preload(&listener)
                .succeeds();
            assert!(outcome.stdout.contains("Final:"), "{outcome}");
            both_heard(&outcome, mode);
        }
    }
}

fn ping_pong(hooks: &str, layers: &[(&str, &str)]) {
    let flags = |part| Run::new("mpicc").arg(part).succeeds().stdout;
    let flags = flags("--showme:compile") + &flags("--showme:link");
    let build = program("ping_pong.c").flags(flags.split_whitespace());
    let program = build.flag("-lopen-pal").flags(UCX).compile();
    let local = [
        ("oob_tcp_if_include", "lo"),
        ("plm", "isolated"),
        ("btl", "self,vader"),
        ("osc", "sm"),
        ("mpi_yield_when_idle", "1"),
    ];
    for mode in MODES {
        let settings = local.iter().chain(layers);
        // `mpirun` listens on every interface whatever it is told, so it gets a network of its own.
        let outcome = Run::new("unshare")
            .args(["--map-root-user", "--net", "sh", "-c"])
            .args([
                r#"PATH=$PATH:/usr/sbin ip link set lo up && exec mpirun "$@""#,
                "sh",
            ])
            // Otherwise hwloc looks for X servers.
            .env("HWLOC_COMPONENTS", "-gl")
            .args([
                "--allow-run-as-root",
                "--oversubscribe",
                "--bind-to",
                "none",
                "-n",
                "2",
            ])
            .args(settings.flat_map(|&(name, value)| ["--mca", name, value]))
            .args(["-x", "UCX_TLS=self,posix", "-x", &format!("{MODE}={mode}")])
            .args(["-x", &format!("LD_PRELOAD={}", shared_library().display())])
            .arg(&program)
            .arg(hooks)
            .succeeds();
        both_heard(&outcome, mode);
    }
}

#[test]
fn beside_open_mpi_with_its_own_hooks() {
    ping_pong("patcher", &[("pml", "ob1")]);
}

#[test]
fn beside_open_mpi_over_ucx() {
    let any = [("pml_ucx_tls", "any"), ("pml_ucx_devices", "any")];
    ping_pong("ucm", &[("pml", "ucx"), any[0], any[1]]);
}
