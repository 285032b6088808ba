//! Other people's test suites and runtimes, with hooks off and on. No result may differ from
//! glibc's. The ignored tests are slow or need large packages: `scripts/suites` runs them.

use std::net::TcpListener;
use std::ops::Range;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::comparison::{HOOK_MODES, Setup, Trial, compare};
use crate::support::{file, is_root};

/// Compares the verdict on each test in the given modules of CPython's suite.
fn cpython(name: &str, modules: &[&str]) {
    compare(name, &["python3"], HOOK_MODES, |trial| {
        // The system's Python is the one whose suite the package manager installed.
        let python = trial.run("/usr/bin/python3").env("PYTHONMALLOC", "malloc");
        let outcome = python
            .arg(file("guests/cpython_suite.py"))
            .args(modules)
            .succeeds();
        let verdicts = std::fs::read_to_string(trial.folder.join("verdicts")).unwrap();
        let passed = verdicts
            .lines()
            .filter(|line| line.ends_with(" passed"))
            .count();
        assert!(passed * 2 > verdicts.lines().count(), "{outcome}");
        println!("{name}: {passed} of {} passed", verdicts.lines().count());
        verdicts
    });
}

#[test]
fn cpython_mmap_and_ctypes() {
    cpython("cpython_mmap_and_ctypes", &["test_mmap", "test_ctypes"]);
}

#[test]
#[ignore = "run by scripts/suites"]
fn cpython_threading_subprocess_and_json() {
    cpython(
        "cpython_threading",
        &["test_threading", "test_subprocess", "test_json"],
    );
}

/// Runs each stressor for `scale` times a small number of operations. stress-ng exits with 0 even
/// if it had to restart a worker that crashed, so its log is read too.
fn stress_ng(name: &str, scale: u32) {
    let stressors = [
        (
            "malloc",
            20_000,
            "--malloc-max 2048 --malloc-pthreads 4 --malloc-touch",
        ),
        ("malloc", 20_000, "--malloc-max 2048 --malloc-bytes 2k"),
        ("bigheap", 200, "--bigheap-growth 16384"),
        ("mmap", 2, "--mmap-bytes 4m"),
        ("fork", 100, "--fork-max 2"),
    ];
    compare(name, &["stress-ng"], HOOK_MODES, |trial| {
        let results = stressors.map(|(stressor, operations, options)| {
            let work = format!(
                "--{stressor} 2 --{stressor}-ops {} {options}",
                operations * scale
            );
            let run = trial.run("stress-ng").args(["--verify", "--verbose"]);
            let outcome = run.args(work.split(' ')).succeeds();
            let log = format!("{}{}", outcome.stdout, outcome.stderr);
            let troubled =
                ["fail:", "child died", "killed by", "tapmalloc:"].map(|sign| log.contains(sign));
            assert!(!troubled.contains(&true), "{outcome}");
            format!(
                "{stressor}: {}\n",
                log.contains(" successful run completed")
            )
        });
        results.concat()
    });
}

#[test]
fn stress_ng_briefly() {
    stress_ng("stress_ng_briefly", 1);
}

#[test]
#[ignore = "run by scripts/suites"]
fn stress_ng_at_length() {
    stress_ng("stress_ng_at_length", 100);
}

/// A Redis server of the test's own on loopback, which ends when this is dropped.
struct Redis<'a> {
    trial: &'a Trial,
    server: Child,
    port: String,
}

impl<'a> Redis<'a> {
    fn start(trial: &'a Trial) -> Self {
        let free = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let port = free.port().to_string();
        let run = trial
            .run("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port]);
        let run = run.args([
            "--enable-debug-command",
            "local",
            "--logfile",
            "log",
            "--save",
            "",
        ]);
        let server = run
            .command()
            .stdout(Stdio::null())
            .spawn()
            .expect("start redis-server");
        let redis = Self {
            trial,
            server,
            port,
        };
        // The process id shows that the port is this server's.
        redis.await_info(&format!("process_id:{}\r", redis.server.id()));
        redis.await_info("\nloading:0");
        redis
    }

    fn client(&self, program: &str, arguments: &str) -> tapmalloc_harness::Run {
        let run = self
            .trial
            .run(program)
            .args(["-h", "127.0.0.1", "-p", &self.port]);
        run.args(arguments.split(' '))
    }

    fn ask(&self, command: &str) -> String {
        self.client("redis-cli", command).succeeds().stdout
    }

    fn await_info(&self, line: &str) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self
            .client("redis-cli", "info")
            .output()
            .stdout
            .contains(line)
        {
            assert!(
                Instant::now() < deadline,
                "no {line}: see {:?}",
                self.trial.folder
            );
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn save_in_background(&self) {
        assert_eq!(self.ask("bgsave").trim(), "Background saving started");
        self.await_info("rdb_bgsave_in_progress:0");
        assert!(self.ask("info").contains("rdb_last_bgsave_status:ok"));
    }
}

impl Drop for Redis<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Compares a digest of the data after a benchmark, and again after a restart from the last save.
fn redis(name: &str, requests: u32) {
    compare(name, &["redis-server"], HOOK_MODES, |trial| {
        let redis = Redis::start(trial);
        redis.ask(&format!("debug populate {requests} filler 100"));
        let load =
            format!("-q -n {requests} -P 10 -c 10 -d 300 -t set,incr,lpush,rpop,rpush,hset,mset");
        thread::scope(|scope| {
            let benchmark = scope.spawn(|| redis.client("redis-benchmark", &load).succeeds());
            while !benchmark.is_finished() {
                redis.save_in_background();
            }
        });
        // The benchmark's payload and its count of requests in flight are not reproducible.
        redis.ask("unlink mylist myhash key:__rand_int__ counter:__rand_int__");
        let digest = redis.ask("debug digest");
        redis.save_in_background();
        drop(redis);
        let restarted = Redis::start(trial);
        assert_eq!(restarted.ask("debug digest"), digest);
        assert_eq!(restarted.ask("dbsize").trim(), requests.to_string());
        digest
    });
}

/// Debian's Redis links jemalloc, and asks it for these figures.
#[test]
fn redis_sees_its_data_and_can_purge() {
    let keeping = Setup::Preloaded(&[("MALLOC_TRIM_THRESHOLD_", "1000000000")]);
    compare("redis_figures", &["redis-server"], &[keeping], |trial| {
        let redis = Redis::start(trial);
        let mebibytes = |name: &str| {
            let info = redis.ask("info memory");
            let line = info.lines().find_map(|line| line.strip_prefix(name));
            line.unwrap().trim().parse::<usize>().unwrap() >> 20
        };
        // Redis samples its allocator ten times a second.
        let awaits = |name: &str, range: Range<usize>| {
            let deadline = Instant::now() + Duration::from_secs(120);
            while !range.contains(&mebibytes(name)) {
                assert!(Instant::now() < deadline, "{}", redis.ask("info memory"));
                thread::sleep(Duration::from_millis(20));
            }
        };
        redis.ask("debug populate 40000 key 1000");
        // On glibc, jemalloc is left to answer for an empty heap.
        if trial.setup != Setup::Glibc {
            let used = mebibytes("used_memory:");
            awaits("allocator_allocated:", used..used + 4);
            // The other kind of flush would purge by itself.
            redis.ask("flushall async");
            awaits("allocator_allocated:", 0..used / 4);
            assert!(mebibytes("allocator_resident:") > used / 2);
            redis.ask("memory purge");
            awaits("allocator_resident:", 0..used / 4);
        }
        redis.ask("ping")
    });
}

#[test]
fn redis_briefly() {
    redis("redis_briefly", 10_000);
}

#[test]
#[ignore = "run by scripts/suites"]
fn redis_at_length() {
    redis("redis_at_length", 500_000);
}

#[test]
#[ignore = "run by scripts/suites"]
fn node() {
    compare("node", &["node"], HOOK_MODES, |trial| {
        trial
            .run("node")
            .arg(file("guests/workload.js"))
            .succeeds()
            .stdout
    });
}

#[test]
#[ignore = "run by scripts/suites"]
fn jvm() {
    compare("jvm", &["java"], HOOK_MODES, |trial| {
        trial
            .run("java")
            .arg(file("guests/Workload.java"))
            .succeeds()
            .stdout
    });
}

/// Chromium brings its own malloc, so this shows that the library and its hooks can live beside it.
#[test]
#[ignore = "run by scripts/suites"]
fn headless_chromium() {
    compare("headless_chromium", &[], HOOK_MODES, |trial| {
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --user-data-dir=profile";
        let run = trial.run("chromium").args(flags.split(' '));
        let run = run.arg("--host-resolver-rules=MAP * ~NOTFOUND");
        // Its sandbox refuses to start as root.
        let run = run.args(is_root().then_some("--no-sandbox"));
        let outcome = run
            .arg("--dump-dom")
            .arg(file("guests/page.html"))
            .succeeds();
        assert!(outcome.stdout.contains("drawn:"), "{outcome}");
        outcome.stdout
    });
}
