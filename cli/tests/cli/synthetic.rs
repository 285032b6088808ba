//! Traces written through the encoder, whose right figures are known by construction.

use tapmalloc_trace::{ChunkHeader, Encoder, Event, FileHeader, Module, Operation, Record, State};

pub const HOSTILE: &str = "<b>\"x\",;\n\u{1b}[2J";
const FULL_CHUNK: usize = 1 << 19;

/// Each lane is one thread, whose id is 100 more than its number. A tick is a microsecond.
pub struct Synthetic {
    pub header: FileHeader,
    /// Each with the records of each of its chunks.
    lanes: Vec<(Encoder, Vec<Vec<u8>>)>,
    time: u64,
}

impl Synthetic {
    /// In each lane, stacks 2 and 3 end at `0xa` and `0xb`, both called from `0x1`; stack 5 ends at
    /// `0xa` too, called from `0x2`.
    pub fn new() -> Self {
        let mut header = FileHeader::default();
        (header.process, header.monotonic_start, header.tick_length) =
            (100, 5_000_000, 1_000_000_000);
        header.state = State::Exited;
        let mut trace = Self {
            header,
            lanes: vec![Default::default(), Default::default()],
            time: 0,
        };
        trace.write(0, Record::Command(format!("app\0{HOSTILE}\0").as_bytes()));
        for (lane, name) in ["main", HOSTILE].into_iter().enumerate() {
            let mut module = Module::default();
            let path = format!("/absent/{HOSTILE}.so");
            module.path = path.as_bytes();
            trace.write(lane, Record::Module(module));
            for (caller, address) in [(0, 0x1), (1, 0xa), (1, 0xb), (0, 0x2), (4, 0xa)] {
                trace.write(
                    lane,
                    Record::Frame {
                        caller,
                        module: 1,
                        address,
                    },
                );
            }
            trace.write(lane, Record::Thread(100 + lane as u32));
            trace.write(lane, Record::ThreadName(name.as_bytes()));
        }
        trace
    }

    /// Six allocations with a peak of 1,300 bytes. One is temporary, and 350 bytes leak.
    pub fn story() -> Self {
        use Operation::*;
        let mut trace = Self::new();
        trace.event(0, Map, 1, 0x10_0000, 8192);
        trace.event(0, Alloc, 2, 0x1000, 100);
        trace.event(1, Alloc, 5, 0x2000, 200);
        trace.event(0, Alloc, 3, 0x3000, 1000);
        trace.event(1, Free, 1, 0x3000, 0);
        trace.event(1, Free, 1, 0x9000, 0);
        trace.event(1, Alloc, 3, 0x3000, 7);
        trace.event(1, Free, 1, 0x3000, 0);
        trace.write(
            0,
            Record::Resident {
                current: 4096,
                peak: 8192,
            },
        );
        let mut resize = Event::new(Realloc);
        (
            resize.stack,
            resize.old_address,
            resize.address,
            resize.size,
        ) = (2, 0x1000, 0x1000, 120);
        trace.write(1, Record::Event(resize));
        trace.event(0, Alloc, 3, 0x4000, 30);
        trace.write(
            0,
            Record::MemoryType {
                id: 1,
                name: HOSTILE.as_bytes(),
            },
        );
        let mut device = Event::new(DeviceAlloc);
        (device.stack, device.address, device.size) = (3, 0xd000_0000, 5000);
        (device.memory_type, device.device, device.queue) = (1, 3, 9);
        trace.write(0, Record::Event(device));
        device.operation = DeviceFree;
        trace.write(1, Record::Event(device));
        trace.event(0, Unmap, 1, 0x10_0000, 8192);
        trace
    }

    pub fn event(
        &mut self,
        lane: usize,
        operation: Operation,
        stack: u32,
        address: u64,
        size: u64,
    ) {
        let mut event = Event::new(operation);
        (event.stack, event.address, event.size) = (stack, address, size);
        self.write(lane, Record::Event(event));
    }

    /// Gives the next record this time, in microseconds.
    pub fn next_at(&mut self, time: u64) {
        self.time = time - 1;
    }

    pub fn write(&mut self, lane: usize, record: Record<'_>) {
        let (encoder, chunks) = &mut self.lanes[lane];
        let mut buffer = [0; 512];
        self.time += 1;
        let length = encoder.encode(self.time, &record, &mut buffer).unwrap();
        match chunks.last_mut() {
            Some(records) if records.len() < FULL_CHUNK => records.extend(&buffer[..length]),
            _ => chunks.push(buffer[..length].to_vec()),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut chunks = Vec::new();
        for ((_, all), lane) in self.lanes.iter().zip(0..) {
            for (records, sequence) in all.iter().zip(0..) {
                let mut chunk =
                    ChunkHeader::new(lane, sequence, (ChunkHeader::LENGTH + records.len()) as u32);
                (chunk.used, chunk.seal) = (records.len() as u32, ChunkHeader::seal_of(records));
                chunks.extend(chunk.to_bytes().iter().chain(records));
            }
        }
        let mut header = self.header;
        header.first_chunk = FileHeader::LENGTH as u32;
        header.file_length = (FileHeader::LENGTH + chunks.len()) as u64;
        [&header.to_bytes()[..], &chunks].concat()
    }
}
