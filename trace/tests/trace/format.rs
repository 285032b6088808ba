//! What is encoded is decoded, and what was not encoded does no harm.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tapmalloc_trace::{
    ChunkHeader, Decoder, Encoder, Event, FileHeader, FormatError, Module, Operation, Record,
};

const FRAMES: u32 = 2000;

fn encode(records: &[(u64, Record<'_>)]) -> Vec<u8> {
    let mut encoder = Encoder::new();
    let mut bytes = Vec::new();
    for (time, record) in records {
        let mut buffer = vec![0; Encoder::room_for(record)];
        assert_eq!(encoder.encode(*time, record, &mut buffer[1..]), None);
        let length = encoder.encode(*time, record, &mut buffer).unwrap();
        bytes.extend(&buffer[..length]);
    }
    bytes
}

fn decode(mut bytes: &[u8]) -> Result<Vec<(u64, Record<'_>)>, FormatError> {
    let mut decoder = Decoder::new();
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| decoder.decode(&mut bytes))).collect()
}

/// Mostly values that repeat or lie close together, which the short forms are for.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![4 => Just(0), 4 => (0..4_u64).prop_map(|step| step * 16), 1 => any::<u64>(), 1 => Just(u64::MAX)]
}

fn event() -> impl Strategy<Value = Event> {
    use Operation::*;
    let operations = vec![
        Alloc,
        Free,
        Realloc,
        Alloc,
        Free,
        Map,
        Unmap,
        Discard,
        DeviceAlloc,
        DeviceFree,
    ];
    let stack = prop_oneof![0..3_u32, 0..=FRAMES];
    (
        prop::sample::select(operations),
        stack,
        prop::array::uniform7(number()),
    )
        .prop_map(
            |(operation, stack, [duration, address, size, old_address, flags, queue, device])| {
                let mut event = Event::new(operation);
                (event.stack, event.duration, event.address) = (stack, duration, address);
                (event.size, event.flags, event.queue) = (size, flags as u32, queue as u32);
                if operation == Realloc {
                    event.old_address = old_address;
                } else if matches!(operation, DeviceAlloc | DeviceFree) {
                    (event.memory_type, event.device) = (1, device as u32);
                }
                event
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn events_survive_the_round_trip(events in prop::collection::vec((0..100_000_u64, event()), 0..200)) {
        let frame = |caller| (0, Record::Frame { caller: caller / 2, module: 0, address: 7 });
        let mut records: Vec<_> = (0..FRAMES).map(frame).collect();
        let mut time = 0;
        for (elapsed, event) in events {
            time += elapsed;
            records.push((time, Record::Event(event)));
        }
        let bytes = encode(&records);
        prop_assert_eq!(decode(&bytes), Ok(records));
    }

    #[test]
    fn noise_never_yields_an_undefined_stack(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        let (mut decoder, mut input, mut frames) = (Decoder::new(), &bytes[..], 0);
        while let Ok((_, record)) = decoder.decode(&mut input) {
            match record {
                Record::Frame { .. } => frames += 1,
                Record::Event(event) => prop_assert!(event.stack <= frames),
                _ => {}
            }
        }
    }
}

#[test]
fn every_other_record_survives_the_round_trip() {
    let mut module = Module::default();
    (module.path, module.build_id, module.bias) = (b"/lib/\xff.so", &[1, 2, 3], 1 << 46);
    let records = [
        (1, Record::Command(b"a\0b c\0")),
        (1, Record::Thread(4_000_000)),
        (2, Record::ThreadName(b"worker")),
        (3, Record::Module(module)),
        (
            3,
            Record::Frame {
                caller: 0,
                module: 1,
                address: u64::MAX,
            },
        ),
        (3, Record::ForgetStacks),
        (3, Record::Continuation),
        (
            4,
            Record::Resident {
                current: 4096,
                peak: 1 << 40,
            },
        ),
        (
            u64::MAX,
            Record::MemoryType {
                id: 2,
                name: b"cuda",
            },
        ),
    ];
    assert_eq!(decode(&encode(&records)).unwrap(), records);
}

#[test]
fn later_additions_are_skipped_or_refused_as_their_tags_say() {
    let unknown_tag = [0x5f, 10, 2, 0xff, 0xff];
    let appended_field = [5, 1, 3, 7, 8, 9];
    let unknown_operation = [1, 1, 1, 99];
    let bytes = [&unknown_tag[..], &appended_field, &unknown_operation].concat();
    let resident = Record::Resident {
        current: 7,
        peak: 8,
    };
    assert_eq!(
        decode(&bytes).unwrap(),
        [(10, Record::Unknown), (11, resident), (12, Record::Unknown)]
    );
    assert_eq!(decode(&[0x7f, 0, 0]), Err(FormatError::Newer));
}

#[test]
fn a_frame_needs_its_caller_and_its_module() {
    for (caller, module) in [(1, 0), (0, 1)] {
        let bytes = encode(&[(
            0,
            Record::Frame {
                caller,
                module,
                address: 0,
            },
        )]);
        assert!(matches!(decode(&bytes), Err(FormatError::Damaged(_))));
    }
}

#[test]
fn a_file_header_notices_any_change_to_its_fixed_part() {
    let mut header = FileHeader::default();
    (header.first_chunk, header.file_length, header.tick_length) = (4096, 8192, 1_500_000);
    let bytes = header.to_bytes();
    assert_eq!(FileHeader::parse(&bytes), Ok(header));
    assert_eq!(header.nanoseconds(10), 15);
    assert_eq!(FileHeader::parse(&bytes[..70]), Err(FormatError::Truncated));
    for index in 0..FileHeader::TICK_LENGTH_OFFSET {
        let mut changed = bytes;
        changed[index] ^= 0x40;
        match (index, FileHeader::parse(&changed).unwrap_err()) {
            (0..8, FormatError::Foreign) | (8..12, FormatError::Newer) => {}
            (12.., FormatError::Damaged(_)) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_seal_notices_any_changed_bit() {
    let records: Vec<u8> = (0..103).collect();
    let mut header = ChunkHeader::new(3, 0, 4096);
    (header.used, header.seal) = (103, ChunkHeader::seal_of(&records));
    assert_eq!(ChunkHeader::parse(&header.to_bytes()), Ok(header));
    assert_eq!(header.verify(&records), Ok(()));
    for bit in 0..records.len() * 8 {
        let mut changed = records.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(header.verify(&changed).is_err(), "bit {bit}");
    }
}
