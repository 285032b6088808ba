//! Writes packets, and describes each track before its first event.

use std::collections::BTreeSet;
use std::io::{self, Write};

use prost::Message;
use tapmalloc_trace::FileHeader;

use super::messages::{self, Annotation, Packet, TrackDescriptor, TrackEvent};
use crate::reader::Catalog;

const PROCESS_TRACK: u64 = 1;
pub const RESIDENT_TRACK: u64 = 2;
pub const HEAP_TRACK: u64 = 3;
pub const DEVICE_TRACK: u64 = 4;
const GAP_TRACK: u64 = 5;
/// A thread's track is its id plus this.
const THREAD_TRACKS: u64 = 1 << 32;

pub fn number(name: &str, value: f64) -> Annotation {
    Annotation {
        name: name.into(),
        uint_value: Some(value.round() as u64),
        pointer_value: None,
    }
}

pub struct Packets<'a> {
    output: &'a mut dyn Write,
    origin: u64,
    process: u32,
    tracks: BTreeSet<u64>,
}

impl<'a> Packets<'a> {
    pub fn new(output: &'a mut dyn Write, header: &FileHeader) -> io::Result<Self> {
        let mut packets = Self {
            output,
            origin: header.monotonic_start,
            process: header.process,
            tracks: BTreeSet::new(),
        };
        packets.declare(PROCESS_TRACK)?;
        Ok(packets)
    }

    /// Names are known only at the end. A second description of a track completes the first.
    pub fn name_tracks(mut self, names: &Catalog) -> io::Result<()> {
        let threads = self.tracks.split_off(&THREAD_TRACKS);
        [PROCESS_TRACK]
            .into_iter()
            .chain(threads)
            .try_for_each(|track| self.describe(track, Some(names)))
    }

    pub fn counter(&mut self, track_uuid: u64, time: u64, bytes: f64) -> io::Result<()> {
        let counter_value = Some(bytes as i64);
        self.event(
            time,
            TrackEvent {
                kind: messages::COUNTER,
                track_uuid,
                counter_value,
                ..TrackEvent::default()
            },
        )
    }

    pub fn resident_gap(&mut self, start: u64, end: u64) -> io::Result<()> {
        let edge = |kind, name: &str| TrackEvent {
            kind,
            track_uuid: GAP_TRACK,
            name: name.into(),
            ..TrackEvent::default()
        };
        self.event(start, edge(messages::SLICE_BEGIN, "RSS not read"))?;
        self.event(end, edge(messages::SLICE_END, ""))
    }

    pub fn mark(
        &mut self,
        thread: u32,
        time: u64,
        kind: i32,
        name: &str,
        debug_annotations: Vec<Annotation>,
    ) -> io::Result<()> {
        let track_uuid = THREAD_TRACKS + u64::from(thread);
        self.event(
            time,
            TrackEvent {
                debug_annotations,
                kind,
                track_uuid,
                name: name.into(),
                counter_value: None,
            },
        )
    }

    fn event(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        self.declare(event.track_uuid)?;
        let timestamp = Some(self.origin.saturating_add(time));
        self.write(Packet {
            timestamp,
            track_event: Some(event),
            ..Packet::default()
        })
    }

    fn declare(&mut self, track: u64) -> io::Result<()> {
        if self.tracks.insert(track) {
            self.describe(track, None)
        } else {
            Ok(())
        }
    }

    fn describe(&mut self, uuid: u64, names: Option<&Catalog>) -> io::Result<()> {
        let pid = self.process as i32;
        let mut track = TrackDescriptor {
            uuid,
            ..TrackDescriptor::default()
        };
        match uuid {
            PROCESS_TRACK => {
                let cmdline = names.map(|names| names.command.clone()).unwrap_or_default();
                let process_name = cmdline.first().cloned().unwrap_or_default();
                track.process = Some(messages::Process {
                    pid,
                    cmdline,
                    process_name,
                });
            }
            THREAD_TRACKS.. => {
                let thread = (uuid - THREAD_TRACKS) as u32;
                let thread_name = names
                    .and_then(|names| names.threads.get(&thread).cloned())
                    .unwrap_or_default();
                track.thread = Some(messages::Thread {
                    pid,
                    tid: thread as i32,
                    thread_name,
                });
            }
            GAP_TRACK => (track.name, track.parent_uuid) = ("gaps in RSS".into(), PROCESS_TRACK),
            _ => {
                let name = match uuid {
                    RESIDENT_TRACK => "RSS",
                    HEAP_TRACK => "heap",
                    _ => "device memory",
                };
                (track.name, track.parent_uuid) = (name.into(), PROCESS_TRACK);
                track.counter = Some(messages::Counter {
                    unit: messages::UNIT_BYTES,
                });
            }
        }
        self.write(Packet {
            track_descriptor: Some(track),
            ..Packet::default()
        })
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        let packet = vec![Packet {
            trusted_packet_sequence_id: 1,
            ..packet
        }];
        self.output
            .write_all(&messages::Trace { packet }.encode_to_vec())
    }
}
