//! Drives headless Chromium through the DevTools protocol, over pipes.
//!
//! Any request for a file or an address, any exception and any complaint in the console fails the test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::support::Folder;

/// Chromium reads commands from descriptor 3 and answers on 4. As root it has no sandbox.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox
exec "$0" "$@" --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --user-data-dir=browser --window-size=1280,900 --remote-debugging-pipe about:blank \
    3<&0 4>&1 </dev/null >browser.log 2>&1"#;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Browser<'a> {
    folder: &'a Folder,
    child: Child,
    commands: Option<ChildStdin>,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    /// The id of the last navigation that has finished loading.
    loaded: Value,
}

impl<'a> Browser<'a> {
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
            loaded: Value::Null,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        for switch in [
            "Emulation.setFocusEmulationEnabled",
            "Page.setLifecycleEventsEnabled",
        ] {
            browser.call(switch, json!({"enabled": true}));
        }
        browser
    }

    /// Writes the page of a trace in the folder, and opens it.
    pub fn open(&mut self, trace: &str) {
        let arguments = format!("report --html {trace}.html {trace}");
        self.folder.tapmalloc(&arguments).succeeds();
        let url = format!("file://{}/{trace}.html", self.folder.0.display());
        let navigation = self.call("Page.navigate", json!({"url": url}));
        while self.loaded != navigation["loaderId"] {
            self.receive();
        }
        self.settle();
    }

    /// Lets the page hear of scrolling, resizing and themes, which it does only between frames.
    pub fn settle(&mut self) {
        for _ in 0..3 {
            self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
        }
    }

    /// Scrolls an element to the middle of the window.
    pub fn scroll_to(&mut self, selector: &str) {
        self.evaluate(&format!(
            "$({selector:?}).scrollIntoView({{block: 'center'}})"
        ));
        self.settle();
    }

    /// The value of a JavaScript expression, in which `$` finds an element.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let expression = format!("($ => {expression})(it => document.querySelector(it))");
        let parameters =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{answer:#}");
        answer["result"]["value"].take()
    }

    /// What a reader sees in the elements that match, with single spaces, and `|` between elements.
    pub fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        let text = self.evaluate(&format!("{all}.map(it => it.innerText).join(' | ')"));
        let words: Vec<_> = text.as_str().unwrap().split_whitespace().collect();
        words.join(" ")
    }

    /// Presses keys, which spaces separate, where the focus is.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "Escape" => (27, ""),
                "Space" => (32, " "),
                "End" => (35, ""),
                "Home" => (36, ""),
                "ArrowLeft" => (37, ""),
                "ArrowUp" => (38, ""),
                "ArrowRight" => (39, ""),
                "ArrowDown" => (40, ""),
                character => (0, character),
            };
            let key = if key == "Space" { " " } else { key };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Presses Tab until the element has the focus.
    pub fn tab_to(&mut self, selector: &str) {
        for _ in 0..100 {
            if self.evaluate(&format!("document.activeElement === $({selector:?})")) == true {
                return;
            }
            self.press("Tab");
        }
        panic!("Tab does not reach {selector}");
    }

    /// Drags from one share of an element's width to another, `y` pixels below its top.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64, y: f64) {
        self.scroll_to(selector);
        let place = self.evaluate(&format!("$({selector:?}).getBoundingClientRect().toJSON()"));
        let [left, top, width] = ["x", "y", "width"].map(|key| place[key].as_f64().unwrap());
        for (kind, share) in [
            ("mouseMoved", from),
            ("mousePressed", from),
            ("mouseMoved", to),
            ("mouseReleased", to),
        ] {
            let (x, y) = (left + share * width, top + y);
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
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
            "Page.lifecycleEvent" if details["name"] == "load" => {
                self.loaded = details["loaderId"].clone();
            }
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

impl Drop for Browser<'_> {
    /// Chromium ends, with its children, when its pipe is closed.
    fn drop(&mut self) {
        self.commands = None;
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
