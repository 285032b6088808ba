//! Drives headless Firefox through Marionette, its own form of WebDriver, on a port of its choice.
//!
//! An exception in the page fails the test.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

use super::driver::{Driver, Key, PATIENCE, Pointer, Screen};
use crate::support::Folder;

/// Without names to look up, it reaches no server.
const PREFERENCES: &str = r#"user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
"#;
const NOTE_FAULTS: &str = "for (const type of ['error', 'unhandledrejection']) {
    addEventListener(type, it => { document.documentElement.dataset.fault = it.message ?? it.reason; });
}";

pub struct Firefox {
    child: Child,
    connection: BufReader<TcpStream>,
}

impl Firefox {
    /// Starts the program that `FIREFOX` names, or else `firefox`.
    pub fn start(folder: &Folder) -> Self {
        let profile = folder.0.join("browser");
        fs::create_dir(&profile).unwrap();
        fs::write(profile.join("user.js"), PREFERENCES).unwrap();
        let options = "--headless --no-remote --marionette --remote-allow-system-access --profile";
        let run = folder.run(env::var("FIREFOX").unwrap_or("firefox".into()));
        let mut command = run
            .args(options.split(' '))
            .arg(&profile)
            .env("HOME", &folder.0)
            .command();
        let log = File::create(folder.0.join("browser.log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let mut child = child.expect("no Firefox. `scripts/setup firefox-esr` installs it");

        let started = Instant::now();
        let port = loop {
            let text = fs::read_to_string(profile.join("MarionetteActivePort"));
            if let Ok(port) = text.unwrap_or_default().trim().parse::<u16>() {
                break port;
            }
            if started.elapsed() > PATIENCE || child.try_wait().unwrap().is_some() {
                _ = child.kill();
                panic!("Firefox did not start. See browser.log in {:?}", folder.0);
            }
            thread::sleep(Duration::from_millis(50));
        };
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut firefox = Self {
            child,
            connection: BufReader::new(stream),
        };
        let _greeting = firefox.receive();
        firefox.call("WebDriver:NewSession", json!({}));
        firefox.call(
            "WebDriver:SetWindowRect",
            json!({"width": 1300, "height": 900}),
        );
        firefox
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, &parameters).unwrap();
        let mut answer = self.receive();
        assert!(answer[2].is_null(), "{method} {parameters}: {}", answer[2]);
        answer[3]["value"].take()
    }

    /// A message is its length, a colon and JSON. One command is out at a time, so all have the id 1.
    fn send(&mut self, method: &str, parameters: &Value) -> std::io::Result<()> {
        let text = json!([0, 1, method, parameters]).to_string();
        (self.connection.get_mut()).write_all(format!("{}:{text}", text.len()).as_bytes())
    }

    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.connection.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8_lossy(&length)
            .trim_end_matches(':')
            .parse();
        let mut text = vec![0; length.expect("Firefox has ended")];
        self.connection.read_exact(&mut text).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    /// The command can return while the old document is still there, so this waits for a new one.
    fn load(&mut self, method: &str, parameters: Value) {
        self.run("document.documentElement.dataset.old = 1");
        self.call(method, parameters);
        let is_new =
            "return document.readyState === 'complete' && !document.documentElement.dataset.old";
        let (question, started) = (json!({"script": is_new, "args": []}), Instant::now());
        loop {
            self.send("WebDriver:ExecuteScript", &question).unwrap();
            let answer = self.receive();
            if answer[3]["value"] == true {
                break;
            }
            assert!(started.elapsed() < PATIENCE, "no new document: {answer}");
        }
        self.run(NOTE_FAULTS);
    }

    fn run(&mut self, script: &str) -> Value {
        self.call(
            "WebDriver:ExecuteScript",
            json!({"script": script, "args": []}),
        )
    }
}

impl Driver for Firefox {
    fn navigate(&mut self, url: &str) {
        self.load("WebDriver:Navigate", json!({"url": url}));
    }

    fn reload(&mut self) {
        self.load("WebDriver:Refresh", json!({}));
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let check = "const { fault } = document.documentElement.dataset; if (fault) throw new Error(fault);";
        self.run(&format!("{check} return {expression}"))
    }

    fn press(&mut self, key: Key<'_>) {
        let actions =
            ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key.character}));
        let source = json!({"type": "key", "id": "keyboard", "actions": actions});
        self.call("WebDriver:PerformActions", json!({"actions": [source]}));
    }

    fn drag(&mut self, pointer: Pointer, x: [f64; 2], y: f64) {
        let [from, to] = x.map(|x| json!({"type": "pointerMove", "x": x, "y": y, "duration": 0}));
        let [down, up] =
            ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0}));
        let kind = if pointer == Pointer::Finger {
            "touch"
        } else {
            "mouse"
        };
        let source = json!({
            "type": "pointer",
            "id": kind,
            "parameters": {"pointerType": kind},
            "actions": [from, down, to, up],
        });
        self.call("WebDriver:PerformActions", json!({"actions": [source]}));
    }

    /// A window cannot be as narrow as a phone, but the page's part of it can.
    fn use_screen(
        &mut self,
        Screen {
            width,
            density,
            dark,
        }: Screen,
    ) {
        let scheme = if dark { "dark" } else { "light" };
        self.call("Marionette:SetContext", json!({"value": "chrome"}));
        self.run(&format!(
            "const {{ style, browsingContext }} = gBrowser.selectedBrowser;
             style.minWidth = style.maxWidth = '{width}px';
             browsingContext.overrideDPPX = {density};
             browsingContext.prefersColorSchemeOverride = '{scheme}';"
        ));
        self.call("Marionette:SetContext", json!({"value": "content"}));
        self.run(&format!(
            "return new Promise(function wait(done) {{ innerWidth === {width} ? done() : setTimeout(wait, 10, done); }})"
        ));
    }
}

impl Drop for Firefox {
    /// Its other processes end with the first.
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
