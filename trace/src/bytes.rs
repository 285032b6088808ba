//! The primitives of the format: variable-length numbers, strings and the checksum.
//!
//! No access leaves the slice that it was given, and none panics.

use crate::FormatError;

/// The most bytes that a number takes.
pub(crate) const LONGEST_NUMBER: usize = 10;

/// Where bytes are written.
pub(crate) trait Sink {
    fn byte(&mut self, value: u8);

    #[inline(always)]
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }
}

/// Appends to an array that any `u8` can index, and so checks no bounds.
pub(crate) struct ShortWriter<'a> {
    pub(crate) bytes: &'a mut [u8; SHORT_ROOM],
    pub(crate) length: u8,
}

pub(crate) const SHORT_ROOM: usize = 1 << u8::BITS;

impl Sink for ShortWriter<'_> {
    #[inline(always)]
    fn byte(&mut self, value: u8) {
        self.bytes[usize::from(self.length)] = value;
        self.length = self.length.wrapping_add(1);
    }
}

/// Appends to a slice. The caller has made sure that there is room; what does not fit is dropped.
pub(crate) struct Writer<'a> {
    bytes: &'a mut [u8],
    pub(crate) length: usize,
}

impl Sink for Writer<'_> {
    #[inline(always)]
    fn byte(&mut self, value: u8) {
        if let Some(slot) = self.bytes.get_mut(self.length) {
            *slot = value;
        }
        self.length += 1;
    }
}

impl<'a> Writer<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, length: 0 }
    }

    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.byte(byte));
    }

    pub(crate) fn string(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.raw(bytes);
    }
}

/// Consumes a slice from the front.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], FormatError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(FormatError::Truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline(always)]
    pub(crate) fn byte(&mut self) -> Result<u8, FormatError> {
        self.array().map(|[byte]| byte)
    }

    #[inline(always)]
    pub(crate) fn number(&mut self) -> Result<u64, FormatError> {
        let mut value = 0;
        for index in 0..LONGEST_NUMBER {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                if index == LONGEST_NUMBER - 1 && byte > 1 {
                    break;
                }
                return Ok(value);
            }
        }
        Err(FormatError::Damaged("a number has more than 64 bits"))
    }

    #[inline(always)]
    pub(crate) fn small_number(&mut self) -> Result<u32, FormatError> {
        narrow(self.number()?)
    }

    pub(crate) fn string(&mut self) -> Result<&'a [u8], FormatError> {
        let length = self.small_number()? as usize;
        let (head, rest) = self
            .0
            .split_at_checked(length)
            .ok_or(FormatError::Truncated)?;
        self.0 = rest;
        Ok(head)
    }
}

#[inline(always)]
pub(crate) fn narrow(value: u64) -> Result<u32, FormatError> {
    u32::try_from(value).map_err(|_| FormatError::Damaged("a number has more than 32 bits"))
}

/// Maps small signed numbers to small unsigned ones.
#[inline(always)]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// FNV-1a over little-endian 32-bit words, the last one padded with zeros. Each step is a
/// bijection, so any change within one word changes the result.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let step = |sum: u32, word| (sum ^ u32::from_le_bytes(word)).wrapping_mul(0x0100_0193);
    let (words, rest) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    Writer::new(&mut last).raw(rest);
    // The rotation carries high bits, which a product only moves upward, back into the low ones.
    let sum = words
        .iter()
        .fold(0x811c_9dc5, |sum, &word| step(sum, word).rotate_left(13));
    step(sum, last)
}
