//! The totals, the controls and the themes, on a short run.

use serde_json::{Value, json};

use crate::browser::{Browser, Screen};
use crate::support::{assert_has, program};
use crate::synthetic::Synthetic;

pub fn all(browser: &mut Browser<'_>) {
    browser
        .folder
        .write("story.tap", Synthetic::story().bytes());
    browser.open("story.tap");
    shows_the_figures(browser);
    timeline_by_keyboard_and_mouse(browser);
    stacks_by_keyboard_and_mouse(browser);
    follows_the_theme(browser);

    browser.folder.write("empty.tap", Synthetic::new().bytes());
    browser.open_at("empty.tap", "#from=1&to=2");
    assert_has(&browser.text("#nothing"), "No allocation was recorded.");
    assert_eq!(browser.text("section, table, nav button"), "");

    let senders = program("senders.cpp").compile();
    browser.folder.record("", senders).succeeds();
    browser.open("app.tap");
    let site = "1.64 GB 1.64 GB 1.64 GB 200,000 0 1.64 GB simulator::send_buffer senders.cpp:15";
    assert_eq!(browser.text("#sites tbody tr:first-child"), site);
    shows_what_is_lost(browser);
}

fn shows_what_is_lost(browser: &mut Browser<'_>) {
    let corpus = program("corpus.cpp").compile();
    let record = browser.folder.record("--force", corpus);
    record.arg("operators").succeeds();
    browser.open_at("app.tap", "#measure=lost");
    let summary = browser.text("#summary dt, #summary .figure");
    assert_has(
        &summary,
        "Lost | 102 B | Lost indirectly | 60 B | Still reachable | 0 B",
    );
    assert_eq!(browser.text("#matches"), "162 B lost, directly or not.");
    // A range has no such measure.
    browser.focus("#memory-chart .plot");
    browser.press("p +");
    assert!(!browser.text("#measures").contains("Lost"));
}

fn shows_the_figures(browser: &mut Browser<'_>) {
    let summary = browser.text("#summary .figure");
    assert_has(&summary, "1.30 kB | 8.19 kB | 350 B | 6 | 1 |");
    assert_has(&summary, "| 5.00 kB");
    let legend = browser.text("#memory-chart .legend > *");
    assert_has(&legend, "Heap 1.30 kB at its peak");
    assert_has(&legend, ".so+0xa 300 B");
    assert_has(&legend, ".so+0xb 1.00 kB");
    assert_has(&browser.text("#mapping-chart"), "by the program 8.19 kB");

    let sizes = |column| format!("#size-table td:nth-child({column})");
    let limits = "8 B | 32 B | 128 B | 256 B | 1 KiB";
    assert_eq!(browser.text(&sizes(1)), limits);
    assert_eq!(browser.text(&sizes(2)), "1 | 1 | 2 | 1 | 1");
    assert_eq!(browser.text(&sizes(3)), "1 | 0 | 0 | 0 | 0");
    assert_has(&browser.text("#sites"), "<b>\"x\"");
    assert_eq!(
        browser.evaluate("$('b') ?? $('#buffers').offsetParent"),
        Value::Null
    );
}

fn timeline_by_keyboard_and_mouse(browser: &mut Browser<'_>) {
    let is_whole =
        |browser: &mut Browser<'_>| browser.evaluate("$('#whole-run').ariaDisabled") == "true";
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

    browser.focus("#whole-run");
    browser.press("Enter");
    assert!(is_whole(browser) && browser.has_focus("#whole-run"));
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

    browser.focus("#flame");
    browser.press("Escape / 0 X A");
    let found = "300 B live at the peak in stacks that match (23.1%).";
    assert_eq!(browser.text("#matches"), found);
    browser.tab_to("#sites button");
    browser.press("Enter");
    let stacks = "200 B live at the peak (66.7%) | 100 B live at the peak (33.3%)";
    assert_eq!(browser.text(".stack-lists strong"), stacks);

    browser.focus("#inverted");
    browser.press("Space / Backspace Backspace Backspace");
    browser.tab_to("#flame");
    browser.press("ArrowDown ArrowRight");
    assert_eq!(browser.text(frame), "300 B live at the peak (23.1%)");
    browser.press("Escape");
    browser.click("#device");
    assert_eq!(browser.text(peaks), "5.00 kB");
    // Nothing leaked on the device, which leaves the root alone.
    browser.click("label:has([value=leaked])");
    assert_eq!(browser.evaluate("$('#flame').offsetHeight < 30"), true);
}

fn follows_the_theme(browser: &mut Browser<'_>) {
    let brightness = |browser: &mut Browser<'_>| {
        let page = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))";
        let flame = "$('#flame').getContext('2d').getImageData(200, 2, 1, 1).data[0]";
        browser.evaluate(&format!("[{page}, {flame}].map(red => red > 128)"))
    };
    assert_eq!(brightness(browser), json!([true, true]));
    browser.use_screen(Screen {
        dark: true,
        ..Screen::WIDE
    });
    assert_eq!(brightness(browser), json!([false, false]));
    browser.focus("#theme");
    browser.press("Enter");
    assert_eq!(brightness(browser), json!([true, true]));
    browser.use_screen(Screen::WIDE);
}
