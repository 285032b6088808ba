//! The names of a real program: wrappers, searching, and long names on a narrow screen.

use serde_json::json;

use crate::browser::{Browser, OFF_THE_SCREEN, Screen};
use crate::support::{assert_has, program};

const LONG: &str = "SessionCache::remember_the_entry_for_a_client_that_connects_over";
const FIRST_SITES: &str = "#sites tbody tr:nth-child(-n+2) .symbol";

pub fn all(browser: &mut Browser<'_>) {
    let labels = program("labels.cpp").compile();
    browser.folder.record("--force", labels).succeeds();
    browser.open("app.tap");
    wrappers_are_skipped(browser);
    a_label_is_found_as_it_is_shown(browser);
    fits_a_phone(browser);

    browser.open("--wrapper from_pool app.tap");
    assert!(browser.text(FIRST_SITES).starts_with(LONG));
}

fn wrappers_are_skipped(browser: &mut Browser<'_>) {
    let usual = "from_pool labels.cpp:9 | load_names labels.cpp:16";
    assert_eq!(browser.text(FIRST_SITES), usual);
    browser.click("#wrappers");
    let with_wrappers = "from_pool labels.cpp:9 | xmalloc labels.cpp:8";
    assert_eq!(browser.text(FIRST_SITES), with_wrappers);
    browser.click("#wrappers");

    browser.click("#sites .opener");
    browser.click("#sites .skip");
    let callers = format!("{LONG}_ipv4 labels.cpp:12 | {LONG}_ipv6 labels.cpp:13");
    assert_eq!(browser.text(FIRST_SITES), callers);
    let elsewhere = browser.text("#memory-chart .symbol, #size-table .symbol");
    assert!(
        elsewhere.contains(LONG) && !elsewhere.contains("from_pool"),
        "{elsewhere}"
    );
    browser.click("#skipped button");
    assert_eq!(browser.text(FIRST_SITES), usual);
    browser.go(-1);
    assert_eq!(browser.text(FIRST_SITES), callers);
}

fn a_label_is_found_as_it_is_shown(browser: &mut Browser<'_>) {
    for text in [
        format!(" {LONG}_ipv6  labels.cpp:13"),
        "remem…over_ipv6".into(),
    ] {
        browser.fill("#search", &text);
        assert_eq!(browser.text("#sites .meter"), "2.00 MB");
    }
    browser.fill("#search", "load_names");
    assert_eq!(browser.text("#sites .meter"), "1.23 MB");
    browser.click("#exact");
    assert_eq!(browser.text("#sites .meter"), "1,234,567 B");
    assert_has(&browser.text("#memory-chart .legend"), "1,234,567 B");
    browser.fill("#search", "");
}

fn fits_a_phone(browser: &mut Browser<'_>) {
    // Notes what the flame graph writes.
    browser.evaluate(
        "{ const context = $('#flame').getContext('2d');
           const fillText = context.fillText.bind(context);
           context.fillText = (text, ...place) => { $('#flame').dataset.texts += `${text};`; fillText(text, ...place); }; }",
    );
    browser.use_screen(Screen::PHONE);
    browser.click("#sites .opener");
    assert_eq!(browser.evaluate(OFF_THE_SCREEN), "");
    let drawn = browser.evaluate(
        "$('#flame').dataset.texts.match(/…\\w*ipv.;/g).slice(-2).map(it => it.slice(-5))",
    );
    assert_eq!(drawn, json!(["ipv4;", "ipv6;"]));

    // Each name ends within its cell, in the legend, in the table and in the opened row.
    let cut_off = browser.evaluate(
        "$$('.legend .symbol, #sites .symbol').filter(name => {
            const [end, cell] = [name, name.closest('.name, td')].map(it => it.getBoundingClientRect().right);
            return end > cell + 1 || end < 20;
        }).map(it => it.innerText)",
    );
    assert_eq!(cut_off, json!([]));
    assert_has(&browser.text(".opened"), "main labels.cpp:19");
    browser.use_screen(Screen::WIDE);
}
