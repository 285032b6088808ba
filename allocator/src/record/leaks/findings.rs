//! One scan: makes it, and turns what it found into records.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::{iter, mem};

use tapmalloc_trace::{Encoder, Lost, Notice, Obstacle, Record, Scan};

use super::blocks::{Block, Blocks, State};
use super::channel::Channel;
use super::context;
use super::list::List;
use super::mark::{Marker, Pointer};
use super::memory::Memory;
use super::roots::Roots;
use super::stop::{Purpose, Stopped, Thread};
use super::table::Origin;
use super::tracker::Tracker;
use crate::hub::profiler::Leaks;
use crate::os::raw::{self, pointer};

/// Takes a record, and fails if no more are wanted.
pub(in crate::record) type Emit<'a> = &'a mut dyn FnMut(&Record<'_>) -> Option<()>;

pub(super) struct Findings {
    blocks: Blocks,
    pointers: List<Pointer>,
    pub(super) lacks_registers: bool,
}

/// The calling thread, whose roots lie from `stack_pointer` up.
fn this_thread(stack_pointer: usize) -> Thread {
    // SAFETY: zeros are a valid `stack_t`, which the call only writes.
    let alternate = unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        _ = raw::call(libc::SYS_sigaltstack, [0, pointer(&raw mut stack)]);
        stack
    };
    Thread {
        stack_pointer,
        lowest: stack_pointer,
        thread_pointer: context::thread_pointer(),
        alternate_stack: alternate.ss_sp.addr()..alternate.ss_sp.addr() + alternate.ss_size,
        ..Thread::default()
    }
}

impl Findings {
    /// It runs on `own_stack` with all signals blocked, and takes no lock that a stopped thread may hold.
    pub(super) fn scan(
        tracker: &Tracker,
        stack_pointer: usize,
        own_stack: Range<usize>,
        purpose: Purpose,
    ) -> Result<Self, Obstacle> {
        if tracker.has_missed.load(Relaxed) {
            return Err(Obstacle::NoMemory);
        }
        let (stopped, own) = (Stopped::all(purpose)?, this_thread(stack_pointer));
        let lacks_registers = stopped.threads().any(|thread| thread.thread_pointer == 0);
        let (threads, memory) = (
            stopped.threads().chain(iter::once(&own)),
            Memory::open(lacks_registers)?,
        );
        let roots = Roots::find(threads.clone(), own_stack, &memory)?;
        let mut blocks = Blocks::of(&tracker.table)?;
        let mut marker = Marker::new(&mut blocks, &memory, &roots.readable);
        marker.add_inherited(|address| tracker.is_inherited(address));
        for thread in threads {
            // A fiber's stack may be a block.
            marker.add_root(thread.stack_pointer);
            thread
                .registers
                .iter()
                .for_each(|it| marker.add_words(it.clone()));
        }
        roots.words.iter().for_each(|&word| marker.add_root(word));
        roots
            .ranges
            .iter()
            .for_each(|it| marker.add_roots(it.clone()));
        Ok(Self {
            pointers: marker.finish()?,
            blocks,
            lacks_registers,
        })
    }

    fn blocks(&self) -> impl Iterator<Item = (Block, State)> {
        iter::zip(&*self.blocks.all, &*self.blocks.states).map(|(&block, &state)| (block, state))
    }

    pub(super) fn totals(&self) -> Leaks {
        let mut all = Leaks::default();
        for (block, state) in self.blocks() {
            let (bytes, blocks) = match state {
                State::Lost => (&mut all.lost_bytes, &mut all.lost_blocks),
                State::Indirect => (&mut all.indirect_bytes, &mut all.indirect_blocks),
                State::Reachable => (&mut all.reachable_bytes, &mut all.reachable_blocks),
                State::Inherited => continue,
            };
            (*bytes, *blocks) = (*bytes + block.range().len(), *blocks + 1);
        }
        all
    }

    /// Emits each lost block in order of address, and after it its pointers. `describe` may add to a block.
    pub(super) fn emit(
        &self,
        describe: &mut dyn FnMut(&mut Lost, Block, Emit<'_>) -> Option<()>,
        emit: Emit<'_>,
    ) -> Option<()> {
        let mut pointers = self.pointers.iter().peekable();
        for (index, (block, state)) in self.blocks().enumerate() {
            if matches!(state, State::Lost | State::Indirect) {
                let mut lost = Lost::default();
                (lost.address, lost.is_indirect) = (block.start as u64, state == State::Indirect);
                describe(&mut lost, block, emit)?;
                emit(&Record::Lost(lost))?;
            }
            while let Some(pointer) = pointers.next_if(|it| it.from as usize == index) {
                emit(&Record::Pointer(
                    self.blocks.all.get(pointer.to as usize)?.start as u64,
                ))?;
            }
        }
        Some(())
    }
}

/// Numbers the frames and modules of the depots as a lane does, and defines each before its first use.
struct Definitions<'a> {
    tracker: &'a Tracker,
    /// For each depot, our number for each of its modules and for each of its frames, or 0.
    numbers: [[List<u32>; 2]; Origin::DEPOTS],
    last: [u32; 2],
}

impl Definitions<'_> {
    const MODULES: usize = 0;
    const FRAMES: usize = 1;

    /// Our number for a module or a frame. If it has none yet, `define` emits it.
    fn number(
        &mut self,
        (depot, kind, theirs): (usize, usize, u32),
        define: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<u32> {
        let list = self.numbers.get_mut(depot)?.get_mut(kind)?;
        while list.len() <= theirs as usize {
            list.push(0).ok()?;
        }
        let known = *list.get(theirs as usize)?;
        if theirs == 0 || known != 0 {
            return Some(known);
        }
        define(self)?;
        let last = self.last.get_mut(kind)?;
        *last += 1;
        *self
            .numbers
            .get_mut(depot)?
            .get_mut(kind)?
            .get_mut(theirs as usize)? = *last;
        Some(*last)
    }

    /// It calls itself for each of at most 256 frames.
    fn stack(&mut self, depot: usize, stack: u32, emit: Emit<'_>) -> Option<u32> {
        self.number((depot, Self::FRAMES, stack), |this| {
            let stacks = this.tracker.depots?.stacks(depot)?;
            let frame = *stacks.frames().get(stack as usize)?;
            let caller = this.stack(depot, frame.caller, emit)?;
            let module = this.number((depot, Self::MODULES, frame.module), |_| {
                emit(&Record::Module(stacks.module(frame.module)?.0))
            })?;
            let address = frame.address;
            emit(&Record::Frame {
                caller,
                module,
                address,
            })
        })
    }
}

/// Sends `findings` and `scan` to the command, and returns its answer.
pub(super) fn send(
    channel: &Channel,
    tracker: &Tracker,
    findings: Option<&Findings>,
    scan: Scan,
) -> Option<[u64; 4]> {
    let mut answer = None;
    channel.connect(Notice::Findings, &mut |connection| {
        let (mut encoder, mut buffer, mut used) = (Encoder::new(), [0; 16 << 10], 0);
        let emit: Emit<'_> = &mut |record| {
            if used + Encoder::room_for(record) > buffer.len() {
                connection.send(buffer.get(..mem::take(&mut used))?)?;
            }
            used += encoder.encode(0, record, buffer.get_mut(used..)?)?;
            Some(())
        };
        let mut definitions = Definitions {
            tracker,
            numbers: [const { [List::new(), List::new()] }; Origin::DEPOTS],
            last: [0; 2],
        };
        let mut describe = |lost: &mut Lost, block: Block, emit: Emit<'_>| {
            let origin = tracker.table.origin(block.start).unwrap_or_default();
            let (depot, stack) = origin.stack();
            (lost.size, lost.entry) = (block.range().len() as u64, origin.entry());
            lost.stack = definitions.stack(depot, stack, emit)?;
            Some(())
        };
        findings.map_or(Some(()), |findings| findings.emit(&mut describe, emit))?;
        emit(&Record::Scan(scan))?;
        connection.send(buffer.get(..used)?)?;
        answer = connection.answer();
        Some(())
    });
    answer
}
