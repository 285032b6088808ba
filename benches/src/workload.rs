//! The table of workloads.

use anyhow::Result;

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::{Kind, Launch};
use crate::names::{GROUPS, HELD_OUT, TUNING, check_names};
use crate::real;

pub enum Workload {
    /// A file in `synthetic/`.
    Synthetic(&'static str),
    /// A group, a name, and a command as [`real::launch`] takes it.
    Real(&'static str, &'static str, &'static str),
    /// A name whose part after `rust-` is the argument of the Rust programs.
    Rust(&'static str),
}

use Workload::{Real, Rust, Synthetic};

#[rustfmt::skip]
const ALL: &[Workload] = &[
    Synthetic("short-lived.c"),
    Synthetic("batches.c"),
    Synthetic("live-set.c"),
    Synthetic("producer-consumer.c"),
    Synthetic("server.c"),
    Synthetic("mixed-threads.c"),
    Synthetic("migration.c"),
    Synthetic("middle-blocks.c"),
    Synthetic("large-buffers.c"),
    Synthetic("realloc-growth.c"),
    Synthetic("false-sharing.c"),
    Synthetic("phases.c"),
    Synthetic("containers.cpp"),
    Real(TUNING, "python", "python3 -B objects.py"),
    Real(TUNING, "lua", "lua5.4 tables.lua"),
    Real(TUNING, "perl", "perl hashes.pl"),
    Real(TUNING, "g++", "cc1plus -quiet -D_GNU_SOURCE -O2 templates.cpp -o -"),
    Real(TUNING, "z3", "z3 factors.smt2"),
    Real(TUNING, "sqlite", "sqlite3 -batch -bail -init orders.sql :memory: .quit"),
    Real(TUNING, "redis", "redis-server"),
    Real(TUNING, "yosys", "yosys -Q -T -q -s synthesis.ys @circuit.v"),
    Real(TUNING, "lld", "ld.lld -shared --gc-sections --icf=all -Map=/dev/null --whole-archive @objects.a -o -"),
    Real(TUNING, "ruby", "ruby --disable-gems pages.rb"),
    Real(TUNING, "jq", "jq -f report.jq @orders.json"),
    Real(TUNING, "cmark", "cmark @manual.md"),
    Real(TUNING, "cbindgen", "cbindgen -q --lang c @bindings.rs"),
    Real(HELD_OUT, "clang", "clang -cc1 -O1 -debug-info-kind=limited -emit-obj @functions.c -o -"),
    Real(HELD_OUT, "protoc", "protoc -I/ --include_source_info -o/dev/stdout @messages.proto"),
    Real(HELD_OUT, "php", "php -n carts.php"),
    Real(HELD_OUT, "xapian", "scriptindex memory.stub articles.script @articles.txt"),
    Real(HELD_OUT, "xsltproc", "xsltproc --nonet authors.xsl @library.xml"),
    Real(HELD_OUT, "powerdns", "pdns_server"),
    Real(HELD_OUT, "rustfmt", "rustfmt --config-path=/dev/null --emit=stdout @untidy.rs"),
    Rust("rust-json"),
    Rust("rust-btree"),
    Rust("rust-channels"),
];

/// Those whose threads work at the same time, so that processor time does not tell all.
pub const THREADED: &[&str] = &[
    "batches",
    "producer-consumer",
    "server",
    "mixed-threads",
    "migration",
    "false-sharing",
    "lld",
    "powerdns",
    "rust-channels",
];

/// The workloads that `names` or their groups call for; all for no name.
pub fn choose(names: &[String]) -> Result<Vec<&'static Workload>> {
    let mut known = GROUPS.to_vec();
    known.extend(ALL.iter().map(Workload::name));
    check_names("workload", names, &known)?;
    let named = |name: &str| names.is_empty() || names.iter().any(|asked| asked == name);
    let chosen = |one: &&Workload| named(one.name()) || named(one.group());
    Ok(ALL.iter().filter(chosen).collect())
}

pub fn is_real(name: &str) -> bool {
    ALL.iter()
        .any(|one| matches!(one, Real(..)) && one.name() == name)
}

impl Workload {
    pub fn name(&self) -> &'static str {
        match *self {
            Synthetic(file) => file.split_once('.').map_or(file, |(stem, _)| stem),
            Real(_, name, _) | Rust(name) => name,
        }
    }

    pub fn group(&self) -> &'static str {
        match self {
            Synthetic(_) => "synthetic",
            Real(group, ..) => group,
            Rust(_) => "rust",
        }
    }

    /// Builds or finds the program, and says how to run it on `allocator`.
    pub fn launch(&self, cache: &Cache, allocator: &Allocator) -> Result<Launch> {
        let mut launch = allocator.launch(Kind::Workload);
        match *self {
            Synthetic(file) => {
                let program = cache.program(&format!("synthetic/{file}"))?;
                launch.command.push(program.into());
            }
            Real(_, _, command) => return real::launch(cache, allocator, command),
            Rust(name) => {
                let (variables, program) = allocator.rust_programs(cache)?;
                launch.variables = variables;
                launch.command = vec![program, name.trim_start_matches("rust-").into()];
            }
        }
        Ok(launch)
    }
}
