//! Another process's memory, and the heaps in it.

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};
use tapmalloc_trace::live::{Directory, Memory};

const PAGE: usize = 4096;
/// A reader keeps no more pages.
const MOST_PAGES: usize = 4096;
/// Data is searched in pieces of this size.
const PIECE: usize = 1 << 20;

pub struct Process {
    pub id: u32,
    /// That of one of its threads, since the first may have exited.
    folder: PathBuf,
    pub command: String,
    /// One for each copy of the allocator, as where a Rust program has the library preloaded too.
    pub heaps: Vec<Directory>,
    /// It leads to the program that was running when it was opened, and never to a later one.
    memory: File,
}

impl Process {
    pub fn open(id: u32, is_for_writing: bool) -> Result<Self> {
        let explain = |error: io::Error| match (error.kind(), error.raw_os_error()) {
            (ErrorKind::NotFound, _) | (_, Some(libc::ESRCH)) => {
                anyhow!("there is no process {id}")
            }
            (ErrorKind::PermissionDenied, _) => anyhow!(
                "no permission to read the memory of process {id}. That takes the right to debug it: be \
                 root, or its user where kernel.yama.ptrace_scope is 0"
            ),
            _ => anyhow!(error).context(format!("cannot read process {id}")),
        };
        let (folder, maps) = running_thread(id).map_err(explain)?.with_context(|| {
            format!("process {id} has no memory: it has exited, or is the kernel's")
        })?;
        let memory = File::options()
            .read(true)
            .write(is_for_writing)
            .open(folder.join("mem"));
        let command = fs::read(folder.join("cmdline")).unwrap_or_default();
        let mut process = Self {
            id,
            folder,
            command: String::from_utf8_lossy(&command)
                .replace('\0', " ")
                .trim_end()
                .to_owned(),
            heaps: Vec::new(),
            memory: memory.map_err(explain)?,
        };
        // Reading pages makes them resident, so a file that holds no code is left alone.
        let mappings = Vec::from_iter(maps.lines().filter_map(Mapping::of_file));
        let with_code = mappings.iter().filter(|it| it.permissions.contains('x'));
        let with_code = FxHashSet::from_iter(with_code.map(|it| it.file));
        for mapping in &mappings {
            if mapping.permissions == "rw-p" && with_code.contains(&mapping.file) {
                process.search(mapping.start, mapping.end)?;
            }
        }
        ensure!(
            !process.heaps.is_empty(),
            "process {id} ({}) does not run on tapmalloc, or on a release too old to be asked. Start it \
             with `tapmalloc run`, or make tapmalloc its allocator",
            process.command
        );
        Ok(process)
    }

    /// Adds the heaps whose directories start between these addresses.
    fn search(&mut self, start: u64, end: u64) -> Result<()> {
        let mut piece = vec![0; (PIECE + Directory::MAGIC.len()).min((end - start) as usize)];
        for from in (start..end).step_by(PIECE) {
            let wanted = piece.len().min((end - from) as usize);
            // A mapping may reach past the end of its file, or have gone.
            let length = self.memory.read_at(&mut piece[..wanted], from).unwrap_or(0);
            for offset in
                memmem::find_iter(&piece[..length], &Directory::MAGIC).filter(|&it| it < PIECE)
            {
                let (address, memory) = (from + offset as u64, self.reader());
                match memory.at::<[u64; 2]>(address, Directory::MAGIC.len() as u32) {
                    Some([own, Directory::VERSION]) if own == address => {
                        let heap = memory.at(address, 0);
                        self.heaps.extend(heap);
                    }
                    Some([own, version]) if own == address => bail!(
                        "process {} runs another release of tapmalloc, which answers in version {version} \
                         and not {}. Use the command of that release",
                        self.id,
                        Directory::VERSION
                    ),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// A view of the memory that reads each page once. Take a new one to see changes.
    pub fn reader(&self) -> Reader<'_> {
        Reader {
            memory: &self.memory,
            pages: RefCell::default(),
        }
    }

    /// False once it has exited, or started another program.
    pub fn is_running(&self) -> bool {
        let address = self.heaps[0].status.addr() as u64;
        self.memory.read_exact_at(&mut [0], address).is_ok()
    }

    /// Writes into a heap's request.
    pub fn write(&self, address: usize, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address as u64)
    }

    /// Keeps other runs of the command from writing, until this one ends.
    pub fn claim(&self) -> Result<()> {
        match self.memory.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "process {} is being profiled already. Wait for that to end",
                    self.id
                )
            }
            // Two runs at once only spoil each other's profile.
            _ => Ok(()),
        }
    }

    /// Opens one of the kernel's files on it. Each thread has those, as long as it runs.
    pub fn open_file(&self, name: &str) -> Option<File> {
        let first = File::open(self.folder.join(name))
            .ok()
            .filter(|_| has_memory(&self.folder));
        first.or_else(|| File::open(running_thread(self.id).ok()??.0.join(name)).ok())
    }

    /// The kernel's figure of this name in `status`, in bytes.
    pub fn kernel_figure(&self, name: &str) -> Option<u64> {
        let mut status = Vec::new();
        self.open_file("status")?.read_to_end(&mut status).ok()?;
        let status = String::from_utf8_lossy(&status);
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
    }
}

fn has_memory(thread: &Path) -> bool {
    fs::read_link(thread.join("exe")).is_ok()
}

/// The folder of the first thread that has mappings, and their list.
fn running_thread(id: u32) -> io::Result<Option<(PathBuf, String)>> {
    for thread in fs::read_dir(format!("/proc/{id}/task"))? {
        let folder = thread?.path();
        let maps = fs::read(folder.join("maps"))?;
        if !maps.is_empty() {
            return Ok(Some((folder, String::from_utf8_lossy(&maps).into_owned())));
        }
    }
    Ok(None)
}

/// A line of `maps`.
struct Mapping<'a> {
    start: u64,
    end: u64,
    permissions: &'a str,
    /// The device and the inode.
    file: [&'a str; 2],
}

impl<'a> Mapping<'a> {
    fn of_file(line: &'a str) -> Option<Self> {
        let [range, permissions, _, device, inode] =
            *Vec::from_iter(line.splitn(6, ' ')).first_chunk()?;
        let (start, end) = range.split_once('-').filter(|_| inode != "0")?;
        let number = |text| u64::from_str_radix(text, 16).ok();
        Some(Self {
            start: number(start)?,
            end: number(end)?,
            permissions,
            file: [device, inode],
        })
    }
}

pub struct Reader<'a> {
    memory: &'a File,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl Memory for Reader<'_> {
    fn copy(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let offset = address as usize % PAGE;
        if offset + into.len() > PAGE {
            return self.memory.read_exact_at(into, address).ok();
        }
        let (mut pages, start) = (self.pages.borrow_mut(), address - offset as u64);
        if !pages.contains_key(&start) {
            let mut page = vec![0; PAGE];
            self.memory.read_exact_at(&mut page, start).ok()?;
            if pages.len() == MOST_PAGES {
                pages.clear();
            }
            pages.insert(start, page);
        }
        into.copy_from_slice(&pages[&start][offset..][..into.len()]);
        Some(())
    }
}
