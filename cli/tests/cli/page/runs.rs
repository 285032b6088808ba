//! Pages of more than one trace: two runs, and a tree of processes.

use serde_json::json;
use tapmalloc_trace::{Operation, Record};

use crate::browser::{Browser, OFF_THE_SCREEN, Screen};
use crate::support::assert_has;
use crate::synthetic::Synthetic;

pub fn all(browser: &mut Browser<'_>) {
    two_runs(browser);
    a_tree_of_processes(browser);
}

/// A process that starts at `start` ms, and leaks each of `blocks`, a stack and a size, in its 10 ms.
fn process(id: u32, command: &str, start: u64, blocks: &[(u32, u64)]) -> Vec<u8> {
    let mut trace = Synthetic::new();
    (trace.header.process, trace.header.unix_start) = (id, start * 1_000_000);
    trace.write(0, Record::Command(command.as_bytes()));
    for (&(stack, size), address) in blocks.iter().zip(1..) {
        trace.event(0, Operation::Alloc, stack, address, size);
    }
    trace.next_at(10_000);
    trace.event(0, Operation::Free, 1, 0x9000, 0);
    trace.bytes()
}

fn two_runs(browser: &mut Browser<'_>) {
    // One stack grows, one is gone, and the largest stays as it was.
    let old = process(1, "old", 0, &[(2, 100), (3, 100), (5, 9000)]);
    browser.folder.write("old.tap", old);
    browser
        .folder
        .write("new.tap", process(2, "new", 0, &[(2, 400), (5, 9000)]));
    browser.open("--diff old.tap new.tap");
    assert_has(
        &browser.text("#summary"),
        "Peak heap +200 B from 9.20 kB to 9.40 kB",
    );
    let change = "+200 B live at the peak, from 9.20 kB to 9.40 kB.";
    assert_eq!(browser.text("#matches"), change);
    assert_eq!(browser.text("#sites .meter"), "+300 B | −100 B");

    let colours = browser.evaluate(
        "[0.7, 0.8].map(share => $('#flame').getContext('2d').getImageData(share * $('#flame').width, 39, 1, 1).data)
            .map(([red, , blue]) => red > blue + 50 ? 'red' : blue > red + 50 ? 'blue' : 'grey')",
    );
    assert_eq!(colours, json!(["red", "blue"]));
    browser.drag("#flame", 0.9, 0.9, 47.0);
    let gone = "−100 B live at the peak, from 100 B to 0 B";
    assert_eq!(browser.text("#frame strong"), gone);

    browser.fill("#view", "old");
    assert_eq!(browser.text("#matches"), "9.20 kB live at the peak.");
    assert_has(&browser.text("#memory-chart .moment"), "Heap 9.20 kB");
}

fn a_tree_of_processes(browser: &mut Browser<'_>) {
    // The compilers follow each other, and each overlaps with `make`.
    for (name, trace) in [
        ("make.tap", process(10, "make", 6, &[(2, 100)])),
        ("first.tap", process(11, "/bin/cc\0<b>.c", 0, &[(3, 5000)])),
        (
            "second.tap",
            process(12, "/bin/cc\0z.c", 12, &[(3, 2000), (5, 1000)]),
        ),
    ] {
        browser.folder.write(name, trace);
    }
    browser.open("make.tap first.tap second.tap");
    let names = "11 cc <b>.c | 12 cc z.c | 10 make";
    assert_eq!(browser.text("#process-table td.name-cell"), names);
    assert_eq!(browser.text("#matches"), "5.10 kB live at the peak.");
    browser.fill("#from", "0.011");
    assert_has(
        &browser.text("#memory-chart .moment"),
        "Heap 3.10 kB at its highest, 12.0",
    );

    browser.use_screen(Screen::PHONE);
    assert_eq!(browser.evaluate(OFF_THE_SCREEN), "");
    browser.use_screen(Screen::WIDE);

    browser.click("#process-table tr:nth-child(2) button");
    for _ in 0..2 {
        assert_eq!(browser.text("#command"), "/bin/cc z.c process 12");
        let totals = "3.00 kB | 0 B | 3.00 kB | 2 | 0 | 10.0 ms";
        assert_eq!(browser.text("#summary .figure"), totals);
        assert_eq!(browser.text("#sites .meter"), "2.00 kB | 1.00 kB");
        browser.reload();
    }
    browser.go(-1);
    assert_eq!(browser.text("#process-table td.name-cell"), names);
}
