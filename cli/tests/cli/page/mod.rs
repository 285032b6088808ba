//! `report --html`, as a reader sees it in a browser.

mod basics;
mod buffers;
mod limits;
mod names;
mod ranges;
mod runs;

use crate::browser::Browser;
use crate::support::Folder;

/// One browser serves them all, since starting it takes long.
fn all(mut browser: Browser<'_>) {
    for part in [
        basics::all,
        ranges::all,
        names::all,
        runs::all,
        buffers::all,
    ] {
        part(&mut browser);
    }
}

#[test]
fn in_chromium() {
    all(Browser::chromium(&Folder::new()));
}

#[test]
#[ignore = "needs a second browser; scripts/check-firefox runs it"]
fn in_firefox() {
    all(Browser::firefox(&Folder::new()));
}
