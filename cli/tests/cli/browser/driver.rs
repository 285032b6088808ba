//! What a test needs of a browser.

use std::time::Duration;

use serde_json::Value;

/// How long an answer may take, which is meant to catch hangs only.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub trait Driver {
    /// These two return when the document has loaded.
    fn navigate(&mut self, url: &str);
    fn reload(&mut self);
    /// Waits for the value, if it is a promise.
    fn evaluate(&mut self, expression: &str) -> Value;
    fn press(&mut self, key: Key<'_>);
    /// From one `x` to another, in the window.
    fn drag(&mut self, pointer: Pointer, x: [f64; 2], y: f64);
    fn use_screen(&mut self, screen: Screen);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pointer {
    Mouse,
    Finger,
}

#[derive(Clone, Copy)]
pub struct Screen {
    /// In CSS pixels, each of which is `density` of the screen's.
    pub width: u32,
    pub density: f64,
    pub dark: bool,
}

impl Screen {
    pub const WIDE: Self = Self {
        width: 1280,
        density: 1.0,
        dark: false,
    };
    pub const PHONE: Self = Self {
        width: 400,
        density: 3.0,
        dark: false,
    };
}

pub struct Key<'a> {
    /// As in a `KeyboardEvent`, with its legacy `code` and the `text` that it types.
    pub name: &'a str,
    pub code: u32,
    pub text: &'a str,
    /// What stands for it in WebDriver.
    pub character: &'a str,
}

impl<'a> Key<'a> {
    pub fn named(name: &'a str) -> Self {
        let (code, text, character) = match name {
            "Backspace" => (8, "", "\u{e003}"),
            "Tab" => (9, "", "\u{e004}"),
            "Enter" => (13, "\r", "\u{e006}"),
            "Escape" => (27, "", "\u{e00c}"),
            "Space" => (32, " ", " "),
            "End" => (35, "", "\u{e010}"),
            "Home" => (36, "", "\u{e011}"),
            "ArrowLeft" => (37, "", "\u{e012}"),
            "ArrowUp" => (38, "", "\u{e013}"),
            "ArrowRight" => (39, "", "\u{e014}"),
            "ArrowDown" => (40, "", "\u{e015}"),
            character => (0, character, character),
        };
        let name = if name == "Space" { " " } else { name };
        Self {
            name,
            code,
            text,
            character,
        }
    }
}
