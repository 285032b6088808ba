//! A folder in which to run the command, and short ways to read its reports.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tapmalloc_harness::{Build, Run, scratch};

pub const COMMAND: &str = env!("CARGO_BIN_EXE_tapmalloc");

/// One test's working folder, which holds its cache too.
pub struct Folder(pub PathBuf);

impl Folder {
    /// An empty folder named after the running test.
    pub fn new() -> Self {
        let thread = std::thread::current();
        Self(scratch(&format!(
            "cli-{}",
            thread.name().unwrap().replace("::", "-")
        )))
    }

    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        Run::new(program)
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.0.join("cache"))
    }

    /// The command, with arguments that spaces separate.
    pub fn tapmalloc(&self, arguments: &str) -> Run {
        self.run(COMMAND).args(arguments.split(' '))
    }

    /// `tapmalloc record -o app.tap`, with further options, on `program`.
    pub fn record(&self, options: &str, program: impl AsRef<OsStr>) -> Run {
        self.tapmalloc("record -o app.tap")
            .args(options.split_whitespace())
            .arg("--")
            .arg(program)
    }

    /// A JSON report that lists everything.
    pub fn report(&self, arguments: &str) -> Value {
        let report = self.tapmalloc(&format!(
            "report --json --top 10000 --stacks 100 {arguments}"
        ));
        serde_json::from_str(&report.succeeds().stdout).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.join(name)).unwrap()
    }

    /// The names of the traces here.
    pub fn traces(&self) -> Vec<String> {
        let names = fs::read_dir(&self.0)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(".tap")).collect()
    }

    /// The rows of a trace's CSV, after checking all that the format promises.
    pub fn rows(&self, trace: &str) -> Vec<Row> {
        let text = self
            .tapmalloc(&format!("export --format csv -o - {trace}"))
            .succeeds()
            .stdout;
        let mut lines = text.lines();
        let columns = "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Allocation_Size,Alloc_Flags,\
                       Start_Timestamp,End_Timestamp,Address";
        assert_eq!(lines.next(), Some(columns));
        let rows: Vec<_> = lines.map(Row::parse).collect();
        let mut live = std::collections::HashSet::new();
        for row in &rows {
            assert!(row.start < row.end, "{row:?}");
            if row.operation.ends_with("ALLOC") {
                assert!(live.insert(row.address), "{row:?}");
            } else if row.operation.ends_with("FREE") {
                assert!(live.remove(&row.address) && row.size == 0, "{row:?}");
            }
        }
        assert!(rows.is_sorted_by_key(|row| row.end));
        rows
    }
}

#[derive(Debug)]
pub struct Row {
    pub operation: String,
    pub agent: u64,
    pub queue: u64,
    pub thread: u64,
    pub size: u64,
    pub flags: u64,
    pub start: u64,
    pub end: u64,
    pub address: u64,
}

impl Row {
    fn parse(line: &str) -> Self {
        let cells: [&str; 10] = line.split(',').collect::<Vec<_>>().try_into().unwrap();
        let [agent, queue, thread, size, flags, start, end] =
            std::array::from_fn(|index| cells[index + 2].parse().unwrap());
        let address = u64::from_str_radix(cells[9].strip_prefix("0x").unwrap(), 16).unwrap();
        assert!(cells[1].starts_with(cells[0]));
        Self {
            operation: cells[1].into(),
            agent,
            queue,
            thread,
            size,
            flags,
            start,
            end,
            address,
        }
    }
}

/// A file of `tests/programs`, to be built as people ship theirs.
pub fn program(name: &str) -> Build {
    Build::program(Path::new("cli/tests/programs").join(name))
        .flags(["-O2", "-fomit-frame-pointer"])
}

pub fn subject() -> PathBuf {
    program("subject.c").flag("-ldl").compile()
}

/// The bytes and calls of all call sites in `function`.
pub fn total(section: &Value, function: &str) -> (i64, i64) {
    let sites = section
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["site"]["function"] == function);
    sites
        .map(amount)
        .fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

/// The entry of `section` whose call site is in `function`.
#[track_caller]
pub fn site<'a>(section: &'a Value, function: &str) -> &'a Value {
    let found = section
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["site"]["function"] == function);
    found.unwrap_or_else(|| panic!("no {function} in {section:#}"))
}

/// The bytes and calls of a call site or a stack.
pub fn amount(entry: &Value) -> (i64, i64) {
    (
        entry["bytes"].as_i64().unwrap(),
        entry["calls"].as_i64().unwrap(),
    )
}

/// The function, bytes and calls of each call site, in order.
pub fn ranking(section: &Value) -> Vec<(&str, (i64, i64))> {
    let entries = section.as_array().unwrap().iter();
    entries
        .map(|entry| (entry["site"]["function"].as_str().unwrap(), amount(entry)))
        .collect()
}

/// The functions of a stack, innermost first.
pub fn functions(stack: &Value) -> Vec<&str> {
    let frames = stack["frames"].as_array().unwrap();
    frames
        .iter()
        .map(|frame| frame["function"].as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
