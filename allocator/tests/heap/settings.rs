//! The settings parser, on text made of the pieces that settings are made of.

use crate::reader::read_everywhere;
use crate::seeded;

#[test]
fn any_text_is_read_or_refused_in_one_line() {
    let pieces: Vec<&[u8]> = b"0|1|7|255|4294967296|18446744073709551615|0x|fF|.|.5|-| |\n|k|M|iB|b|t|on|No|=|:|\xff|CHECK|glibc.malloc.top_pad"
        .split(|&byte| byte == b'|')
        .collect();
    for choices in seeded(1, 25_000).chunks(5) {
        let chosen = choices[1..].iter().take(usize::from(choices[0] % 5));
        let text = chosen.flat_map(|&choice| pieces[usize::from(choice) % pieces.len()]);
        read_everywhere(&text.copied().collect::<Vec<_>>());
    }
}
