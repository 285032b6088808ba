//! Every command and example in the Markdown files works as written, and every link leads somewhere.

mod commands;
pub mod examples;
mod links;
mod names;
mod pages;

use self::pages::pages;

#[test]
fn every_block_is_in_a_language_that_a_test_takes() {
    let known = ["sh", "console", "text"].iter().chain(&examples::LANGUAGES);
    for block in pages().iter().flat_map(|page| &page.blocks) {
        let is_known = known.clone().any(|language| *language == block.language);
        assert!(
            is_known,
            "{}: no test runs {:?}",
            block.place, block.language
        );
    }
}
