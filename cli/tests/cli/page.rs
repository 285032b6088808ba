//! `report --html`, as a reader sees it in a browser.

use serde_json::{Value, json};
use tapmalloc_trace::{Event, Operation, Record};

use crate::browser::Browser;
use crate::support::{Folder, assert_has, program};
use crate::synthetic::Synthetic;

const MARKUP: &str = "</script><script>alert(1)</script><img src=x><!--";
const PAGE: u64 = 4096;

/// One browser serves them all, since starting it takes most of the time.
#[test]
fn in_a_browser() {
    let folder = Folder::new();
    let mut browser = Browser::start(&folder);

    folder.write("story.tap", Synthetic::story().bytes());
    browser.open("story.tap");
    shows_the_figures(&mut browser);
    timeline_by_keyboard_and_mouse(&mut browser);
    stacks_by_keyboard_and_mouse(&mut browser);
    follows_the_theme(&mut browser);

    folder.write("buffers.tap", with_buffers().bytes());
    browser.open("buffers.tap");
    heat_maps(&mut browser);
    assert_has(&browser.text("#command"), MARKUP);
    assert_eq!(browser.evaluate("$('img') ?? $('b')"), Value::Null);

    folder.write("many.tap", with_many_buffers().bytes());
    browser.open("many.tap");
    far_heat_maps_wait_until_they_are_near(&mut browser);

    folder.write("empty.tap", Synthetic::new().bytes());
    browser.open("empty.tap");
    assert_eq!(browser.text("#matches"), "0 B live at the peak.");

    folder
        .record("", program("senders.cpp").compile())
        .succeeds();
    browser.open("app.tap");
    let site = "1.64 GB 1.64 GB 1.64 GB 200,000 0 simulator::send_buffer senders.cpp:15";
    assert_eq!(browser.text("#sites tbody tr:first-child"), site);
}

fn shows_the_figures(browser: &mut Browser<'_>) {
    let summary = browser.text("#summary .figure");
    assert_has(&summary, "1.30 kB | 8.19 kB | 350 B | 6 | 1 |");
    assert_has(&summary, "| 5.00 kB");
    let legend = browser.text("#memory-chart .legend > *");
    assert_has(&legend, "Heap 1.30 kB at the peak");
    assert_has(&legend, ".so+0xa 300 B |");
    assert!(legend.ends_with(".so+0xb 1.00 kB"), "{legend}");
    assert_has(&browser.text("#mapping-chart"), "by the program 8.19 kB");

    let sizes = |column| format!("#size-table td:nth-child({column})");
    let limits = "8 B | 16 B | 32 B | 64 B | 128 B | 256 B | 512 B | 1 KiB";
    assert_eq!(browser.text(&sizes(1)), limits);
    assert_eq!(browser.text(&sizes(2)), "1 | 0 | 1 | 0 | 2 | 1 | 0 | 1");
    assert_eq!(browser.text(&sizes(3)), "1 | 0 | 0 | 0 | 0 | 0 | 0 | 0");
    assert_has(&browser.text("#sites"), "<b>\"x\"");
    assert_eq!(
        browser.evaluate("$('b') ?? $('#buffers').offsetParent"),
        Value::Null
    );
}

fn timeline_by_keyboard_and_mouse(browser: &mut Browser<'_>) {
    let is_whole = |browser: &mut Browser<'_>| browser.evaluate("$('#whole-run').disabled") == true;
    let moment = "#memory-chart .moment";
    browser.tab_to("#memory-chart .plot");
    browser.press("End");
    assert_has(&browser.text(moment), "Heap 350 B at");
    browser.press("Home");
    assert_has(&browser.text(moment), "Heap 0 B at");
    browser.press("p +");
    assert_has(&browser.text(moment), "Heap 1.30 kB at");
    assert!(!is_whole(browser));
    browser.press("Escape");
    assert!(is_whole(browser));

    // The last tenth of the run has the heap's final size throughout.
    browser.drag("#memory-chart .u-over", 0.9, 0.99, 50.0);
    assert!(!is_whole(browser));
    browser.drag("#memory-chart .u-over", 0.1, 0.1, 50.0);
    assert_has(&browser.text(moment), "Heap 350 B at");
}

fn stacks_by_keyboard_and_mouse(browser: &mut Browser<'_>) {
    let (frame, peaks) = ("#frame strong", "#sites tbody td:first-child");
    assert_eq!(browser.text(peaks), "1.00 kB | 300 B");
    browser.tab_to("#measures input");
    for total in [
        "350 B live at the end.",
        "1.46 kB allocated in all.",
        "6 allocations.",
    ] {
        browser.press("ArrowRight");
        assert_eq!(browser.text("#matches"), total);
    }
    browser.press("ArrowRight");
    assert_eq!(browser.text("#matches"), "1 temporary allocations.");
    browser.press("ArrowRight");

    browser.tab_to("#flame");
    browser.press("ArrowDown");
    assert_eq!(browser.text(frame), "1.10 kB live at the peak (84.6%)");
    browser.press("ArrowRight Enter");
    assert_eq!(browser.text(peaks), "200 B");
    browser.press("Escape");
    browser.drag("#flame", 0.8, 0.8, 47.0);
    assert_eq!(browser.text(frame), "100 B live at the peak (7.7%)");
    assert_eq!(browser.text(peaks), "100 B");

    browser.press("/ 0 X A");
    let found = "300 B live at the peak in stacks that match (23.1%).";
    assert_eq!(browser.text("#matches"), found);
    browser.tab_to("#sites button");
    browser.press("Enter");
    let stacks = "200 B live at the peak (66.7%) | 100 B live at the peak (33.3%)";
    assert_eq!(browser.text(".stack-lists strong"), stacks);

    browser.evaluate("$('#inverted').focus()");
    browser.press("Space / Escape");
    browser.tab_to("#flame");
    browser.press("ArrowDown ArrowRight");
    assert_eq!(browser.text(frame), "300 B live at the peak (23.1%)");
    browser.evaluate("$('#device').click()");
    assert_eq!(browser.text(peaks), "5.00 kB");
    // Nothing leaked on the device, which leaves the root alone.
    browser.evaluate("$('#measures [value=\"1\"]').click()");
    assert_eq!(browser.evaluate("$('#flame').offsetHeight < 30"), true);
}

fn follows_the_theme(browser: &mut Browser<'_>) {
    let brightness = |browser: &mut Browser<'_>| {
        let page = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))";
        let flame = "$('#flame').getContext('2d').getImageData(200, 2, 1, 1).data[0]";
        browser.evaluate(&format!("[{page}, {flame}].map(red => red > 128)"))
    };
    assert_eq!(brightness(browser), json!([true, true]));
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    browser.settle();
    assert_eq!(brightness(browser), json!([false, false]));
    browser.evaluate("$('#theme').focus()");
    browser.press("Enter");
    assert_eq!(brightness(browser), json!([true, true]));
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

    browser.evaluate("$('#phase').focus()");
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
    browser.evaluate("$('#phase').focus()");
    browser.press("ArrowDown ArrowDown");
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

/// The figures in the page of `trace`, and the page's length.
fn figures_of(folder: &Folder, trace: &Synthetic) -> (Value, usize) {
    folder.write("app.tap", trace.bytes());
    folder
        .tapmalloc("report --html app.html app.tap")
        .succeeds();
    let page = String::from_utf8(folder.read("app.html")).unwrap();
    let (_, rest) = page.split_once("id=\"figures\">").unwrap();
    let (figures, _) = rest.split_once("</script>").unwrap();
    (serde_json::from_str(figures).unwrap(), page.len())
}

fn numbers(list: &Value) -> Vec<i64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn a_spike_within_one_step_is_kept() {
    let mut trace = Synthetic::new();
    for round in 0..20_000 {
        let (stack, size) = if round == 12_345 { (3, 9000) } else { (2, 10) };
        trace.event(0, Operation::Alloc, stack, 0x1000, size);
        trace.event(0, Operation::Free, 1, 0x1000, 0);
    }
    let (figures, length) = figures_of(&Folder::new(), &trace);
    let heap = numbers(&figures["timeline"]["heap"]);
    assert_eq!(heap.iter().max(), Some(&9000));
    let layers = [0, 1].map(|layer| numbers(&figures["timeline"]["layers"][layer]["values"]));
    assert!((0..heap.len()).all(|step| layers[0][step] + layers[1][step] == heap[step]));
    assert!(length < 400_000, "{length}");
}

#[test]
fn mappings_are_split_and_replaced() {
    let mut trace = Synthetic::new();
    let mut heap = Event::new(Operation::Map);
    (heap.address, heap.size, heap.flags) = (8 * PAGE, 4 * PAGE, Event::HEAP);
    trace.event(0, Operation::Map, 1, 0, 10 * PAGE);
    trace.event(0, Operation::Unmap, 1, 2 * PAGE, PAGE);
    trace.write(0, Record::Event(heap));
    trace.event(0, Operation::Unmap, 1, 11 * PAGE, 50 * PAGE);
    trace.event(0, Operation::Discard, 1, 0, PAGE);
    let (figures, _) = figures_of(&Folder::new(), &trace);
    for (series, expected) in [
        ("programMapped", &[0, 10, 9, 7][..]),
        ("heapMapped", &[0, 4, 3]),
    ] {
        let mut pages = numbers(&figures["timeline"][series]);
        pages.iter_mut().for_each(|bytes| *bytes /= PAGE as i64);
        pages.dedup();
        assert_eq!(pages, expected);
    }
}

#[test]
fn too_many_stacks_are_shortened_and_still_add_up() {
    const STACKS: u32 = 8000;
    let mut trace = Synthetic::new();
    // Frames 6 to 255 make a deep caller, from which each further frame allocates once.
    for frame in 6..256 + STACKS {
        let (caller, address) = ((frame - 1).min(255), frame.into());
        trace.write(
            0,
            Record::Frame {
                caller,
                module: 1,
                address,
            },
        );
        if frame >= 256 {
            trace.event(0, Operation::Alloc, frame, 16 * address, 100);
        }
    }
    let (figures, _) = figures_of(&Folder::new(), &trace);
    assert!(figures["heap"]["shortened"].as_u64().unwrap() > 0);
    let costs = figures["heap"]["costs"].as_array().unwrap();
    assert_eq!(costs, &vec![json!([100, 100, 100, 1, 0]); STACKS as usize]);
}

#[test]
fn too_many_runs_of_pages_are_merged_and_still_add_up() {
    const RUNS: u64 = 120_000;
    let mut trace = Synthetic::new();
    trace.header.page_size = 1;
    let (access, name) = (Record::WRITE, b"strided");
    trace.write(
        0,
        Record::Buffer {
            id: 1,
            address: 0,
            size: 20 * RUNS,
            access,
            name,
        },
    );
    for run in 0..RUNS {
        trace.write(
            0,
            Record::Touched {
                address: 2 * run,
                size: 1,
                access,
            },
        );
    }
    let (figures, _) = figures_of(&Folder::new(), &trace);
    let written = figures["buffers"]["list"][0]["uses"][0]["written"].clone();
    let runs: Vec<[u64; 3]> = serde_json::from_value(written).unwrap();
    assert_eq!((runs.len(), runs[1]), (10_000, [24, 47, 12]));
    assert_eq!(runs.iter().map(|run| run[2]).sum::<u64>(), RUNS);
}

#[test]
fn the_page_replaces_no_trace_and_keeps_the_verdict() {
    let folder = Folder::new();
    let story = Synthetic::story().bytes();
    folder.write("app.tap", &story);
    for (arguments, status, message) in [
        ("app.tap app.tap", 2, "is a trace, and would be lost"),
        ("absent/app.html app.tap", 2, "cannot write absent/app.html"),
        ("app.html --diff app.tap app.tap", 2, "cannot be used with"),
        ("app.html --max-leaked 1 app.tap", 1, "350 bytes leaked"),
    ] {
        let outcome = folder
            .tapmalloc(&format!("report --html {arguments}"))
            .output();
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
        assert_has(&outcome.stderr, message);
    }
    assert_eq!(folder.read("app.tap"), story);
    assert!(folder.read("app.html").starts_with(b"<!doctype html>"));
}
