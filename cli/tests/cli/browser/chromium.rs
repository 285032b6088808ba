//! Drives headless Chromium through the DevTools protocol, over pipes.
//!
//! Any request for a file or an address, any exception and any complaint in the console fails the test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::driver::{Driver, Key, PATIENCE, Pointer, Screen};
use crate::support::Folder;

/// Chromium reads commands from descriptor 3 and answers on 4. As root it has no sandbox.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox
exec "$0" "$@" --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --user-data-dir=browser --window-size=1280,900 --remote-debugging-pipe about:blank \
    3<&0 4>&1 </dev/null >browser.log 2>&1"#;

pub struct Chromium<'a> {
    folder: &'a Folder,
    child: Child,
    commands: Option<ChildStdin>,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    /// How many documents have finished loading.
    loads: u64,
}

impl<'a> Chromium<'a> {
    /// Starts the program that `CHROMIUM` names, or else `chromium`.
    pub fn start(folder: &'a Folder) -> Self {
        let program = env::var("CHROMIUM").unwrap_or("chromium".into());
        let mut command = folder.run("sh").args(["-c", LAUNCH, &program]).command();
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (sender, messages) = mpsc::channel();
        let answers = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            let mut texts = answers.split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut browser = Self {
            folder,
            commands: child.stdin.take(),
            child,
            messages,
            last_id: 0,
            session: None,
            loads: 0,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        browser
    }

    fn load(&mut self, method: &str, parameters: Value) {
        let before = self.loads;
        self.call(method, parameters);
        while self.loads == before {
            self.receive();
        }
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        // If the browser is gone, `receive` says why.
        let pipe = self.commands.as_mut().unwrap();
        _ = pipe.write_all(format!("{command}\0").as_bytes());
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{command}: {message}");
                return message["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let message = self
            .messages
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|error| {
                let log = fs::read_to_string(self.folder.0.join("browser.log")).unwrap_or_default();
                panic!("no answer from Chromium ({error}). scripts/setup installs it.\n{log}")
            });
        let details = &message["params"];
        match message["method"].as_str().unwrap_or_default() {
            "Page.loadEventFired" => self.loads += 1,
            "Runtime.exceptionThrown" | "Page.javascriptDialogOpening" => panic!("{details}"),
            "Log.entryAdded" => assert_ne!(details["entry"]["level"], "error", "{details}"),
            "Network.requestWillBeSent" if details["type"] != "Document" => {
                let url = details["request"]["url"].as_str().unwrap();
                assert!(url.starts_with("data:"), "the page asks for {url}");
            }
            _ => {}
        }
        message
    }
}

impl Driver for Chromium<'_> {
    fn navigate(&mut self, url: &str) {
        self.load("Page.navigate", json!({"url": url}));
    }

    fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let parameters =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{answer:#}");
        answer["result"]["value"].take()
    }

    fn press(
        &mut self,
        Key {
            name, code, text, ..
        }: Key<'_>,
    ) {
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": name, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn drag(&mut self, pointer: Pointer, [from, to]: [f64; 2], y: f64) {
        if pointer == Pointer::Finger {
            for (kind, points) in [
                ("touchStart", json!([{"x": from, "y": y}])),
                ("touchMove", json!([{"x": to, "y": y}])),
                ("touchEnd", json!([])),
            ] {
                self.call(
                    "Input.dispatchTouchEvent",
                    json!({"type": kind, "touchPoints": points}),
                );
            }
            return;
        }
        for (kind, x) in [
            ("mouseMoved", from),
            ("mousePressed", from),
            ("mouseMoved", to),
            ("mouseReleased", to),
        ] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn use_screen(
        &mut self,
        Screen {
            width,
            density,
            dark,
        }: Screen,
    ) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": density, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        let scheme =
            json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.call("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
    }
}

impl Drop for Chromium<'_> {
    /// Chromium ends, with its children, when its pipe is closed.
    fn drop(&mut self) {
        self.commands = None;
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
