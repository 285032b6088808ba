//! Ranges of time, the charts that they are chosen in, and the address that keeps them.

use serde_json::json;
use tapmalloc_trace::Operation::{Alloc, DeviceAlloc, DeviceFree, Free, Map, Unmap};
use tapmalloc_trace::Record;

use crate::browser::{Browser, Screen};
use crate::support::assert_has;
use crate::synthetic::Synthetic;

const MB: u64 = 1_000_000;
const PLOT: &str = "#memory-chart .u-over";
const MEASURE: &str = "#measures label:has(:checked)";

/// A run of 4 s. Its call sites are known by their addresses:
///
/// | Time (ms) | Call site | Does |
/// |---|---|---|
/// | 100 | `0x10` to `0x19` | Load 5 MB each. The last is freed at 1500, and the others at the end. |
/// | 500, 3000, 3500 | `0xb` | Hold 150, 200 and 180 MB for a microsecond |
/// | 1400 to 2700 | `0x1a`, `0x1b` | Grow by 3 and 2 MB |
/// | 700 to 900, 2000 on | `0xa`, `0xb` | Hold 70 and 30 MB on a device |
/// | 300 to 400, 2000 on | `0xa`, `0xb` | Map 9 and 4 MB |
///
/// RSS is read from 200 to 1000, and from 2000 to 3900.
fn service() -> Synthetic {
    let mut trace = Synthetic::new();
    for address in 0x10..0x1c {
        trace.write(
            0,
            Record::Frame {
                caller: 1,
                module: 1,
                address,
            },
        );
    }
    for time in (100..4000).step_by(10) {
        trace.next_at(time * 1000 + 1);
        let mut event =
            |operation, stack, address, size| trace.event(0, operation, stack, address, size);
        match time {
            100 => (6..16).for_each(|stack| event(Alloc, stack, stack.into(), 5 * MB)),
            300 => event(Map, 2, 0, 9 * MB),
            400 => event(Unmap, 2, 0, 9 * MB),
            500 | 3000 | 3500 => {
                let size = match time {
                    500 => 150,
                    3000 => 200,
                    _ => 180,
                };
                event(Alloc, 3, 1, size * MB);
                event(Free, 3, 1, 0);
            }
            700 => event(DeviceAlloc, 2, 1, 70 * MB),
            900 => event(DeviceFree, 2, 1, 0),
            1500 => event(Free, 1, 15, 0),
            1600..2600 => {
                event(Alloc, 16, time, 30_000);
                event(Alloc, 17, time + 1, 20_000);
                if time == 2000 {
                    event(DeviceAlloc, 3, 1, 30 * MB);
                    event(Map, 3, 0, 4 * MB);
                }
            }
            3990 => (6..15).for_each(|block| event(Free, 1, block, 0)),
            _ => {}
        }
        if let 200..=1000 | 2000..=3900 = time {
            let current = if time < 2000 { 12 * MB } else { 60 * MB };
            trace.write(
                0,
                Record::Resident {
                    current,
                    peak: current,
                },
            );
        }
    }
    trace.next_at(4_000_000);
    trace.event(0, Free, 1, 2, 0);
    trace
}

pub fn all(browser: &mut Browser<'_>) {
    browser.folder.write("service.tap", service().bytes());
    browser.open("service.tap");
    a_range_selects_the_stacks(browser);
    the_address_keeps_the_view(browser);
    device_memory_and_mappings_have_their_own_peaks(browser);
    unread_rss_is_not_made_up(browser);
    every_spike_is_drawn_on_any_screen(browser);
    a_finger_zooms(browser);

    browser.open("--from 0.4s --to 0.6s service.tap");
    let spike = "200.0 MB live at the highest point from 400 ms to 600 ms.";
    assert_eq!(browser.text("#matches"), spike);
    browser.click("#whole-run");
    browser.reload();
    assert_eq!(browser.text("#matches"), "250.0 MB live at the peak.");

    browser.open_at(
        "service.tap",
        "#from=x&to=-1&measure=%&zoom=..z&view=7&phase=q",
    );
    assert_eq!(browser.text("#matches"), "250.0 MB live at the peak.");
    assert_has(&browser.text("#range-fault"), "must be a number");
    what_cannot_be_shown_is_not_passed_over(browser);
}

fn what_cannot_be_shown_is_not_passed_over(browser: &mut Browser<'_>) {
    for (range, fault) in [
        ("from=3&to=1", "must end after it begins"),
        ("to=0", "must end after it begins"),
        ("from=9&to=12", "begins after the run, which ends at 4"),
    ] {
        choose(browser, range);
        assert_has(&browser.text("#range-fault"), fault);
        assert_eq!(browser.text("#matches"), "250.0 MB live at the peak.");
    }
    // A range is typed one end at a time.
    choose(browser, "from=0.4&to=0.6");
    browser.fill("#from", "3.2");
    browser.fill("#to", "3.8");
    assert_has(&browser.text("#matches"), "from 3.200 s to 3.800 s");
    assert_eq!(browser.text("#range-fault"), "");

    choose(browser, "from=1.4&to=2.7&measure=grew&view=7");
    browser.click("#whole-run");
    assert_eq!(browser.text(MEASURE), "Leaked");
    assert_eq!(browser.evaluate("location.hash"), "#measure=leaked");
    browser.go(-1);
    assert_eq!(browser.text(MEASURE), "Grew");

    let mut tidy = Synthetic::new();
    tidy.event(0, Alloc, 2, 1, MB);
    tidy.next_at(1_000_000);
    tidy.event(0, Free, 1, 1, 0);
    browser.folder.write("tidy.tap", tidy.bytes());
    browser.open_at("tidy.tap", "#to=0.5&measure=grew");
    browser.click("#whole-run");
    assert_eq!(browser.text("#matches"), "1.00 MB live at the peak.");
    assert_eq!(browser.evaluate("location.hash"), "");
}

/// The call sites in the elements that match, as their addresses.
fn sites(browser: &mut Browser<'_>, selector: &str) -> Vec<String> {
    let labels = browser.text(&format!("{selector} .symbol"));
    let addresses = labels
        .split(" | ")
        .filter_map(|label| label.split_once(".so+"));
    addresses.map(|(_, address)| address.to_owned()).collect()
}

fn choose(browser: &mut Browser<'_>, fragment: &str) {
    browser.evaluate(&format!(
        "new Promise(done => {{ addEventListener('hashchange', () => done()); location.hash = {fragment:?}; }})"
    ));
    browser.settle();
}

fn a_range_selects_the_stacks(browser: &mut Browser<'_>) {
    // The two that grow are too small for a layer in the whole run.
    assert!(!sites(browser, "#memory-chart").contains(&"0x1a".into()));
    browser.drag(PLOT, 0.39, 0.7, 100.0);
    assert_eq!(browser.text(MEASURE), "Grew");
    assert_has(&browser.text("#matches"), "5.00 MB of growth from 1.5");
    assert_eq!(sites(browser, "#sites"), ["0x1a", "0x1b"]);
    assert_eq!(sites(browser, "#memory-chart")[..2], ["0x1b", "0x1a"]);
    assert_has(
        &browser.text("#memory-chart .legend"),
        "0x1a 3.00 MB +3.00 MB",
    );
    assert_eq!(browser.text("#size-table td:nth-child(2)"), "200");

    browser.fill("#from", "1.4");
    browser.fill("#to", "2.7");
    browser.click("label:has([value=grew])");
    let both_ways = "5.00 MB of growth from 1.400 s to 2.700 s. Other stacks shrank by 5.00 MB.";
    assert_eq!(browser.text("#matches"), both_ways);
    assert_eq!(
        browser.text("#sites .meter"),
        "+3.00 MB | +2.00 MB | −5.00 MB"
    );

    // A spike that is not the peak.
    choose(browser, "from=3.2&to=3.8");
    assert_eq!(browser.text(MEASURE), "Peak");
    let moment = browser.text("#memory-chart .moment");
    assert_eq!(moment, "Heap 230.0 MB at its highest, 3.500 s");
    let spike = "180.0 MB | 0 B | 180.0 MB | 1 | 1";
    assert_eq!(browser.text("#sites tbody tr:first-child .number"), spike);
}

fn the_address_keeps_the_view(browser: &mut Browser<'_>) {
    let view = |browser: &mut Browser<'_>| {
        let fields = browser.evaluate("$$('#from, #to, #search').map(it => it.value)");
        (
            browser.text(&format!("{MEASURE}, #matches, #frame strong")),
            fields,
        )
    };
    choose(browser, "from=1.4&to=2.7&measure=allocated");
    browser.focus("#search");
    browser.press("0 x 1 b");
    browser.focus("#flame");
    browser.press("ArrowDown ArrowDown Enter");
    let before = view(browser);

    // The zoom outlasts a change of the measure.
    browser.click("label:has([value=calls])");
    assert_has(&browser.text("#frame"), ".so+0x1b in");
    let after = view(browser);
    assert_has(
        &after.0,
        "Calls | 100 allocations from 1.400 s to 2.700 s in stacks",
    );
    assert_eq!(after.1, json!(["1.4", "2.7", "0x1b"]));

    browser.click("nav [value=sizes]");
    browser.reload();
    assert_eq!(view(browser), after);
    browser.go(-1);
    assert_eq!(view(browser), before);
    browser.go(1);
    assert_eq!(view(browser), after);
    // Typing was one step, and zooming another.
    browser.go(-3);
    assert_eq!(view(browser).1, json!(["1.4", "2.7", ""]));
    browser.go(3);

    let fragment = browser.evaluate("location.hash");
    browser.open_at("service.tap", fragment.as_str().unwrap());
    assert_eq!(view(browser), after);
}

fn device_memory_and_mappings_have_their_own_peaks(browser: &mut Browser<'_>) {
    let moments = "#device-chart .moment, #mapping-chart .moment";
    choose(browser, "device=1");
    assert_has(
        &browser.text("#summary"),
        "Peak on devices 70.0 MB 30.0 MB leaked",
    );
    let peaks = "Device memory 70.0 MB at its peak, 700 ms | Mapped 9.00 MB at its peak, 300 ms";
    assert_eq!(browser.text(moments), peaks);
    assert_eq!(browser.text("#matches"), "70.0 MB live at the peak.");
    assert_eq!(sites(browser, "#sites"), ["0xa"]);
    assert_eq!(sites(browser, "#mappers"), ["0xa", "0xb"]);

    browser.drag("#device-chart .u-over", 0.4, 0.6, 50.0);
    assert_has(&browser.text("#matches"), "30.0 MB of growth");
    for table in ["#sites", "#mappers", "#device-chart"] {
        assert_eq!(sites(browser, table), ["0xb"]);
    }
    browser.click("#device");
    let highest =
        "Device memory 30.0 MB at its highest, 2.000 s | Mapped 4.00 MB at its highest, 2.000 s";
    assert_eq!(browser.text(moments), highest);
    assert_eq!(sites(browser, "#sites"), ["0x1a", "0x1b"]);
}

/// For each column of pixels in the heap's chart, `#` if one of them passes the `test` of its red,
/// green, blue and opacity, and else `.`. It looks from the `top` down, over this share of the height.
fn columns(browser: &mut Browser<'_>, top: f64, height: f64, test: &str) -> String {
    let columns = browser.evaluate(&format!(
        "{{ const canvas = $('#memory-chart canvas');
            const [all, plot] = [canvas, $({PLOT:?})].map(it => it.getBoundingClientRect());
            const area = [plot.x - all.x, plot.y - all.y + {top} * plot.height, plot.width, {height} * plot.height];
            const {{ data, width }} = canvas.getContext('2d').getImageData(...area.map(it => it * canvas.width / all.width));
            const columns = Array(width).fill('.');
            for (let pixel = 0; pixel < data.length / 4; pixel++) {{
                const [red, green, blue, opacity] = data.subarray(4 * pixel, 4 * pixel + 4);
                if ({test}) columns[pixel % width] = '#';
            }}
            return columns.join(''); }}"
    ));
    columns.as_str().unwrap().to_owned()
}

fn unread_rss_is_not_made_up(browser: &mut Browser<'_>) {
    choose(browser, "measure=peak");
    for (share, reading) in [
        (0.03, "not read"),
        (0.2, "12.0 MB"),
        (0.4, "not read"),
        (0.6, "60.0 MB"),
    ] {
        browser.drag(PLOT, share, share, 50.0);
        assert_eq!(
            browser.text("#memory-chart label:has(.line) .number"),
            reading
        );
    }
    // No line before the first reading, a whole one between readings, and a dotted one across the gap.
    for (range, percent) in [
        ("from=0&to=0.19", 0..3),
        ("from=0.6&to=0.9", 97..101),
        ("from=1.2&to=1.9", 5..60),
    ] {
        choose(browser, range);
        let line = columns(
            browser,
            0.0,
            1.0,
            "opacity > 99 && red + green + blue < 300",
        );
        assert!(
            percent.contains(&(100 * line.matches('#').count() / line.len())),
            "{range}: {line}"
        );
    }
}

fn every_spike_is_drawn_on_any_screen(browser: &mut Browser<'_>) {
    choose(browser, "measure=calls");
    let with_density = |density| Screen {
        density,
        ..Screen::WIDE
    };
    for screen in [
        with_density(1.0),
        with_density(1.25),
        with_density(2.0),
        Screen::PHONE,
    ] {
        browser.use_screen(screen);
        browser.reload();
        let coloured =
            "opacity > 250 && Math.max(red, green, blue) - Math.min(red, green, blue) > 50";
        let row = columns(browser, 0.5, 0.01, coloured);
        assert_eq!(row.matches(".#").count(), 3);
    }
}

fn a_finger_zooms(browser: &mut Browser<'_>) {
    browser.swipe(PLOT, 0.39, 0.7, 100.0);
    assert_has(&browser.text("#matches"), "200 allocations from 1.5");
    browser.click("#zoom-out");
    browser.click("#zoom-out");
    assert_eq!(browser.text("#matches"), "213 allocations.");
    browser.use_screen(Screen::WIDE);
}
