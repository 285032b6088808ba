//! Reads and works a page as a person does, in Chromium or in Firefox.

mod chromium;
mod driver;
mod firefox;

use serde_json::Value;

use self::chromium::Chromium;
pub use self::driver::Screen;
use self::driver::{Driver, Key, Pointer};
use self::firefox::Firefox;
use crate::support::Folder;

/// The page hears of scrolling, resizing and themes only between frames, and is busy while it unpacks a view.
const SETTLE: &str = "(async () => {
    for (let frames = 0; frames < 2 || document.body.ariaBusy === 'true'; frames++) {
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    }
})()";

/// An expression for the tags of the elements that stick out of the window.
pub const OFF_THE_SCREEN: &str =
    "$$('header *, section, section :is(table, td, button, canvas, input, .legend)')
    .filter(it => it.getBoundingClientRect().right > innerWidth).map(it => it.tagName).join()";

pub struct Browser<'a> {
    pub folder: &'a Folder,
    driver: Box<dyn Driver + 'a>,
    pages: u32,
}

impl<'a> Browser<'a> {
    pub fn chromium(folder: &'a Folder) -> Self {
        Self::new(folder, Box::new(Chromium::start(folder)))
    }

    pub fn firefox(folder: &'a Folder) -> Self {
        Self::new(folder, Box::new(Firefox::start(folder)))
    }

    fn new(folder: &'a Folder, mut driver: Box<dyn Driver + 'a>) -> Self {
        driver.use_screen(Screen::WIDE);
        Self {
            folder,
            driver,
            pages: 0,
        }
    }

    /// Writes the page of `tapmalloc report` with these arguments, and opens it.
    pub fn open(&mut self, arguments: &str) {
        self.open_at(arguments, "");
    }

    /// As [`Self::open`], with `fragment` at the end of the address.
    pub fn open_at(&mut self, arguments: &str, fragment: &str) {
        self.pages += 1;
        let name = format!("{}.html", self.pages);
        (self
            .folder
            .tapmalloc(&format!("report --html {name} {arguments}")))
        .succeeds();
        let url = format!("file://{}/{name}{fragment}", self.folder.0.display());
        self.driver.navigate(&url);
        self.settle();
    }

    pub fn reload(&mut self) {
        self.driver.reload();
        self.settle();
    }

    /// Presses Back, for -1, or Forward, to another view of the same page.
    pub fn go(&mut self, steps: i32) {
        self.evaluate(&format!(
            "new Promise(done => {{ addEventListener('hashchange', () => done()); history.go({steps}); }})"
        ));
        self.settle();
    }

    pub fn use_screen(&mut self, screen: Screen) {
        self.driver.use_screen(screen);
        self.settle();
    }

    pub fn settle(&mut self) {
        self.evaluate(SETTLE);
    }

    /// Scrolls an element to the middle of the window.
    pub fn scroll_to(&mut self, selector: &str) {
        self.evaluate(&format!(
            "$({selector:?}).scrollIntoView({{block: 'center'}})"
        ));
        self.settle();
    }

    /// The value of a JavaScript expression, in which `$` finds an element and `$$` all that match.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let finders = "it => document.querySelector(it), it => [...document.querySelectorAll(it)]";
        (self.driver).evaluate(&format!("(($, $$) => {expression})({finders})"))
    }

    /// What a reader sees in the elements that match, with single spaces, and `|` between elements.
    pub fn text(&mut self, selector: &str) -> String {
        let shown = format!("$$({selector:?}).filter(it => it.checkVisibility())");
        let text = self.evaluate(&format!("{shown}.map(it => it.innerText).join(' | ')"));
        let words: Vec<_> = text.as_str().unwrap().split_whitespace().collect();
        words.join(" ")
    }

    /// Presses keys, which spaces separate, where the focus is.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.driver.press(Key::named(key));
        }
    }

    pub fn focus(&mut self, selector: &str) {
        self.evaluate(&format!("$({selector:?}).focus()"));
    }

    pub fn has_focus(&mut self, selector: &str) -> bool {
        self.evaluate(&format!("document.activeElement === $({selector:?})")) == true
    }

    /// Presses Tab until the element has the focus.
    pub fn tab_to(&mut self, selector: &str) {
        for _ in 0..100 {
            if self.has_focus(selector) {
                return;
            }
            self.press("Tab");
        }
        panic!("Tab does not reach {selector}");
    }

    /// Puts text in a field, in place of what it holds.
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!(
            "{{ $({selector:?}).value = {text:?};
                for (const type of ['input', 'change']) $({selector:?}).dispatchEvent(new Event(type)); }}"
        ));
        self.settle();
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.5, 0.5, 8.0);
    }

    /// Drags the mouse from one share of an element's width to another, `y` pixels below its top.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64, y: f64) {
        self.drag_with(Pointer::Mouse, selector, [from, to], y);
    }

    /// As [`Self::drag`], with a finger.
    pub fn swipe(&mut self, selector: &str, from: f64, to: f64, y: f64) {
        self.drag_with(Pointer::Finger, selector, [from, to], y);
    }

    fn drag_with(&mut self, pointer: Pointer, selector: &str, shares: [f64; 2], y: f64) {
        self.scroll_to(selector);
        let place = self.evaluate(&format!("$({selector:?}).getBoundingClientRect().toJSON()"));
        let [left, top, width] = ["x", "y", "width"].map(|key| place[key].as_f64().unwrap());
        (self.driver).drag(pointer, shares.map(|share| left + share * width), top + y);
        self.settle();
    }
}
