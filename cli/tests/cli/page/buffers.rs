//! The heat maps of named buffers.

use serde_json::Value;
use tapmalloc_trace::Record;

use crate::browser::{Browser, OFF_THE_SCREEN, Screen};
use crate::support::assert_has;
use crate::synthetic::Synthetic;

const MARKUP: &str = "</script><script>alert(1)</script><img src=x><!--";
const PAGE: u64 = 4096;

pub fn all(browser: &mut Browser<'_>) {
    browser.folder.write("buffers.tap", with_buffers().bytes());
    browser.open("buffers.tap");
    heat_maps(browser);
    assert_has(&browser.text("#command"), MARKUP);
    assert_eq!(browser.evaluate("$('img') ?? $('b')"), Value::Null);

    browser
        .folder
        .write("shared.tap", with_shared_pages().bytes());
    browser.open("shared.tap");
    shared_pages_do_not_count(browser);

    browser
        .folder
        .write("many.tap", with_many_buffers().bytes());
    browser.open("many.tap");
    far_heat_maps_wait_until_they_are_near(browser);
}

/// A buffer of 8 pages: `fill` writes the even ones, and the last phase reads page 1. A buffer of
/// a million pages, whose reads are not tracked, begins in that phase and has 10 written.
fn with_buffers() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.header.page_size = PAGE as u32;
    let buffer = |id, address, pages, access, name| Record::Buffer {
        id,
        address,
        size: pages * PAGE,
        access,
        name,
    };
    let touched = |page, pages, access| Record::Touched {
        address: page * PAGE,
        size: pages * PAGE,
        access,
    };
    let (write, read) = (Record::WRITE, Record::READ);
    trace.write(0, Record::Command(format!("{MARKUP}\0").as_bytes()));
    trace.write(0, buffer(1, 0, 8, write | read, MARKUP.as_bytes()));
    trace.write(0, Record::Phase(b"fill"));
    for page in [0, 2, 4, 6] {
        trace.write(0, touched(page, 1, write));
    }
    trace.write(0, Record::Phase(MARKUP.as_bytes()));
    trace.write(0, buffer(2, 100 * PAGE, 1_000_000, write, b"large"));
    trace.write(0, touched(1, 1, read));
    trace.write(0, touched(100, 10, write));
    trace.write(0, Record::BufferEnd(1));
    trace
}

fn heat_maps(browser: &mut Browser<'_>) {
    let (small, large) = ("article:first-child output", "article:last-child output");
    assert_eq!(browser.text("article h3"), format!("{MARKUP} | large"));
    assert_has(&browser.text(large), ": 10 written, reads not tracked");
    assert_has(&browser.text("article:last-child"), "incomplete");

    browser.focus("#phase");
    browser.tab_to("article canvas");
    for (keys, reading) in [
        ("ArrowUp", "page 0: 0 written, 0 read"),
        ("ArrowDown", "page 0: 1 written, 0 read"),
        ("ArrowRight", "page 1: 0 written, 0 read"),
        ("ArrowDown", "page 1: 0 written, 1 read"),
    ] {
        browser.press(keys);
        assert_has(&browser.text(small), reading);
    }
    browser.focus("#phase");
    browser.press("ArrowDown ArrowDown");
    browser.settle();
    assert!(browser.text(small).starts_with("fill, "));
    assert_eq!(browser.text(large), "Not tracked in this phase.");
    // Across the middle of the map, written and untouched pages take turns.
    let colours = browser.evaluate(
        "[...$('article canvas').getContext('2d').getImageData(0, 10, $('article canvas').width, 1).data]
            .map((red, index, all) => index % 4 ? '' : red > all[index + 2] + 99 ? 'w' : '.').join('')
            .replace(/w+/g, 'w').replace(/\\.+/g, '.')",
    );
    assert_eq!(colours, ".w.w.w.w.");
}

fn with_many_buffers() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.header.page_size = PAGE as u32;
    for id in 0..50 {
        let buffer = Record::Buffer {
            id,
            address: u64::from(id) * PAGE,
            size: PAGE,
            access: Record::WRITE,
            name: b"one of many",
        };
        trace.write(0, buffer);
    }
    trace
}

fn far_heat_maps_wait_until_they_are_near(browser: &mut Browser<'_>) {
    let last = "article:last-child output";
    assert_eq!(browser.text(last), "");
    browser.scroll_to(last);
    assert_has(&browser.text(last), "page 0: 0 written");
}

/// A buffer lies on pages 0 to 2, of which only the middle one is all its own. A neighbour writes
/// to page 0 in one phase, and the next phase reads it all.
fn with_shared_pages() -> Synthetic {
    let mut trace = Synthetic::new();
    trace.header.page_size = PAGE as u32;
    let (address, size, name) = (16, 2 * PAGE, b"from malloc");
    let access = Record::WRITE | Record::READ;
    trace.write(
        0,
        Record::Buffer {
            id: 1,
            address,
            size,
            access,
            name,
        },
    );
    for (phase, size, access) in [
        ("idle", PAGE, Record::WRITE),
        ("sum", 3 * PAGE, Record::READ),
    ] {
        trace.write(0, Record::Phase(phase.as_bytes()));
        trace.write(
            0,
            Record::Touched {
                address: 0,
                size,
                access,
            },
        );
    }
    trace
}

fn shared_pages_do_not_count(browser: &mut Browser<'_>) {
    assert_has(
        &browser.text("article .bar"),
        "3 pages; 2 shared with other memory",
    );
    browser.focus("article canvas");
    browser.press("ArrowDown");
    let idle = "(not written or read), page 0: shared with other memory";
    assert_has(&browser.text("article output"), idle);
    browser.press("ArrowDown ArrowRight");
    assert_has(
        &browser.text("article output"),
        "(100.0% read), page 1: 0 written, 1 read",
    );

    browser.use_screen(Screen::PHONE);
    assert_eq!(browser.evaluate(OFF_THE_SCREEN), "");
    browser.drag("article canvas", 0.99, 0.99, 30.0);
    assert_has(&browser.text("article output"), "page 2: shared");
    browser.use_screen(Screen::WIDE);
}
