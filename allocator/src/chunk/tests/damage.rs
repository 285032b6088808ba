//! The checker reports a stray write to any word that the pool relies on, and survives it.

use std::vec::Vec;

use super::model::{Model, PAGE, Place, block};
use crate::chunk::header::{HEADER, MINIMUM};
use crate::chunk::{Chunk, SEGMENT_OVERHEAD, Span};

const WORD: usize = size_of::<usize>();
/// Text, a small number, and what looks like a pointer.
const JUNK: [usize; 3] = [0x4141_4141_4141_4141, 3, 0x7000_0000_1000];

/// Writes each of `values` over `words` words at `address`, in turn, and undoes that.
#[track_caller]
fn assert_reported(model: &Model, address: usize, words: usize, values: &[usize]) {
    let span = Span::new(address, address + words * WORD);
    let saved = model.bytes(span).to_vec();
    for value in values {
        (model.bytes(span)).copy_from_slice(&value.to_ne_bytes().repeat(words));
        let missed = model.pool.check(|_| Ok(())).is_ok();
        assert!(!missed, "{value:#x} in {words} words went unnoticed");
    }
    model.bytes(span).copy_from_slice(&saved);
    model.check();
}

/// Seven chunks of one size, of which those at odd places are free.
fn comb(bytes: usize) -> (Model, Vec<Chunk>) {
    let mut model = Model::new();
    let allocate = |_| model.allocate(bytes, HEADER, false, Place::Main);
    let chunks: Vec<_> = (0..7).map(allocate).collect();
    [1, 3, 5]
        .into_iter()
        .for_each(|index| model.free(chunks[index]));
    (model, chunks)
}

#[test]
fn an_overflow_into_any_header() {
    let (model, chunks) = comb(100);
    for chunk in chunks {
        assert_reported(&model, chunk.address() + chunk.size() + WORD, 1, &JUNK);
        assert_reported(&model, chunk.address() + chunk.size() + WORD, 1, &[0]);
    }
}

#[test]
fn any_bit_of_a_size() {
    let (model, chunks) = comb(100);
    for address in chunks.iter().map(|chunk| chunk.address() + WORD) {
        let word = model.bytes(Span::new(address, address + WORD));
        let word = usize::from_ne_bytes(word.try_into().unwrap());
        let flips: Vec<_> = (0..32).map(|bit| word ^ 1 << bit).collect();
        assert_reported(&model, address, 1, &flips);
    }
}

#[test]
fn a_write_to_the_tag_at_the_end_of_a_free_chunk() {
    let (model, chunks) = comb(100);
    assert_reported(&model, chunks[2].address(), 1, &JUNK);
}

#[test]
fn a_write_to_any_link_or_span_of_a_free_chunk() {
    for bytes in [100, 20_000] {
        let (model, chunks) = comb(bytes);
        for chunk in [chunks[1], chunks[3], chunks[5]] {
            for offset in (HEADER..MINIMUM).step_by(WORD) {
                assert_reported(&model, chunk.address() + offset, 1, &JUNK);
            }
        }
    }
}

#[test]
fn a_link_that_is_cut_or_leads_to_the_wrong_chunk() {
    let (model, chunks) = comb(100);
    let targets = [0, chunks[0].address(), chunks[3].address()];
    for link in [0, WORD] {
        assert_reported(&model, block(chunks[3]).start + link, 1, &targets);
    }
}

#[test]
fn an_overflow_into_the_end_of_a_segment() {
    let mut model = Model::new();
    model.grow(PAGE, Place::Main);
    model.grow(3 * PAGE, Place::Apart);
    let last = model.allocate(
        3 * PAGE - SEGMENT_OVERHEAD + HEADER,
        HEADER,
        false,
        Place::Apart,
    );
    assert_eq!(model.pool.totals().free_chunks, 1);
    for words in 1..=4 {
        assert_reported(&model, block(last).end, words, &JUNK);
    }
}
