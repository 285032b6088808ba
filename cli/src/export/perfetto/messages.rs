//! Those fields of Perfetto's `trace.proto` that we fill.

use prost::Message;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;
pub const UNIT_BYTES: i32 = 3;

#[derive(Message)]
pub struct Trace {
    #[prost(message, repeated, tag = 1)]
    pub packet: Vec<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 60)]
    pub track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub debug_annotations: Vec<Annotation>,
    #[prost(int32, tag = 9)]
    pub kind: i32,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(string, tag = 23)]
    pub name: String,
    #[prost(int64, optional, tag = 30)]
    pub counter_value: Option<i64>,
}

#[derive(Message)]
pub struct Annotation {
    #[prost(uint64, optional, tag = 3)]
    pub uint_value: Option<u64>,
    #[prost(uint64, optional, tag = 7)]
    pub pointer_value: Option<u64>,
    #[prost(string, tag = 10)]
    pub name: String,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, optional, tag = 3)]
    pub process: Option<Process>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<Thread>,
    #[prost(uint64, tag = 5)]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    pub counter: Option<Counter>,
}

#[derive(Message)]
pub struct Process {
    #[prost(int32, tag = 1)]
    pub pid: i32,
    #[prost(string, repeated, tag = 2)]
    pub cmdline: Vec<String>,
    #[prost(string, tag = 6)]
    pub process_name: String,
}

#[derive(Message)]
pub struct Thread {
    #[prost(int32, tag = 1)]
    pub pid: i32,
    #[prost(int32, tag = 2)]
    pub tid: i32,
    #[prost(string, tag = 5)]
    pub thread_name: String,
}

#[derive(Message)]
pub struct Counter {
    #[prost(int32, tag = 3)]
    pub unit: i32,
}
