"""Drives a headless Chromium or Firefox, on local files only."""

import base64
import json
import os
import select
import shutil
import subprocess
import time

try:
    import websocket
except ImportError:
    websocket = None

CHROMIUM = shutil.which("chromium")
FIREFOX = websocket and (shutil.which("firefox-esr") or shutil.which("firefox"))
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}
TIMEOUT_S = 120
NEXT_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
# It ends with false if the page's scripts have failed.
READY = """new Promise((done) => {
    const deadline = performance.now() + 60000;
    const look = () => document.body.dataset.ready || performance.now() > deadline || window.failed
        ? done(Boolean(document.body.dataset.ready)) : setTimeout(look, 10);
    look();
})"""
NOTE_FAILURE = "addEventListener('error', () => { window.failed = true; })"


def _wait_or_kill(process):
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Browser:
    """One tab. `problems` and `requests` hold what the page has logged and asked for. A modifier is
    "Shift" or "Control"."""

    def __init__(self):
        self.problems = []
        self.requests = []

    def settle(self):
        self.evaluate(NEXT_FRAMES)

    def open(self, path, fragment="", width=1280, height=900):
        self._navigate("about:blank")
        self._resize(width, height)
        self.problems, self.requests = [], []
        self._navigate(path.resolve().as_uri() + fragment)
        assert self.evaluate(READY), self.problems
        self.settle()

    def back(self):
        self.evaluate("""new Promise((done) => {
            addEventListener("hashchange", done, { once: true });
            history.back();
        }).then(() => {})""")
        self.settle()

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map((element) => element.textContent)")

    def text(self, selector):
        return self.texts(selector)[0]

    def click_at(self, point, modifier=None):
        self.drag(point, point, modifier)

    def click(self, selector, text=""):
        """Clicks the middle of the first such element that holds the text."""
        self.click_at(
            self.evaluate(f"""{{
                const element = [...document.querySelectorAll({json.dumps(selector)})]
                    .find((element) => element.textContent.includes({json.dumps(text)}));
                element.scrollIntoView({{ block: "nearest" }});
                const box = element.getBoundingClientRect();
                const top = Math.max(box.top, element.parentNode.getBoundingClientRect().top);
                [box.x + box.width / 2, top + Math.min(box.height / 2, 10)];
            }}""")
        )


class Chromium(Browser):
    """Over its debugging pipe."""

    def __init__(self, profile):
        super().__init__()
        its_input, self._to_browser = os.pipe()
        self._from_browser, its_output = os.pipe()
        # Chromium's sandbox refuses to run as root.
        flags = [
            *CHROMIUM_FLAGS,
            f"--user-data-dir={profile}",
            *["--no-sandbox"] * (os.geteuid() == 0),
        ]
        # It takes commands on descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *flags],
            stdin=its_input,
            stdout=its_output,
            stderr=subprocess.DEVNULL,
        )
        os.close(its_input)
        os.close(its_output)
        self._buffer = b""
        self._last_id = 0
        self._session = {}
        self._loaded = False
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=NOTE_FAILURE)

    def close(self):
        os.close(self._to_browser)
        _wait_or_kill(self._process)
        os.close(self._from_browser)

    def _receive(self):
        deadline = time.monotonic() + TIMEOUT_S
        while b"\0" not in self._buffer:
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self._from_browser], [], [], left)[0], "Chromium is silent"
            received = os.read(self._from_browser, 1 << 20)
            assert received, "Chromium has exited"
            self._buffer += received
        text, self._buffer = self._buffer.split(b"\0", 1)
        message = json.loads(text)
        method = message.get("method")
        if method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        elif method in ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
            self.problems.append(message["params"])
        self._loaded |= method == "Page.loadEventFired"
        return message

    def call(self, method, **params):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._to_browser, json.dumps(command).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def _resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def _navigate(self, url):
        self._loaded = False
        self.call("Page.navigate", url=url)
        while not self._loaded:
            self._receive()

    def prefer_dark(self, dark):
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def throttle(self, times_slower):
        self.call("Emulation.setCPUThrottlingRate", rate=times_slower)

    def download(self, path, act):
        """What `act` makes the page save, which must have that path's name."""
        self.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(path.parent))
        act()
        deadline = time.monotonic() + TIMEOUT_S
        while not path.exists():
            assert time.monotonic() < deadline, "nothing was saved"
            time.sleep(0.05)
        return path.read_bytes()

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def press(self, *keys):
        for key in keys:
            text = {"text": key} if len(key) == 1 else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def _mouse(self, action, point, modifier=None, **details):
        details["modifiers"] = {None: 0, "Control": 2, "Shift": 8}[modifier]
        self.call(
            "Input.dispatchMouseEvent", type=f"mouse{action}", x=point[0], y=point[1], **details
        )

    def hover(self, point):
        self._mouse("Moved", point)
        self.settle()

    def wheel(self, point, pixels, modifier=None):
        self._mouse("Wheel", point, modifier, deltaX=0, deltaY=pixels)
        self.settle()
        self.settle()

    def drag(self, start, end, modifier=None):
        button = {"button": "left", "clickCount": 1}
        self._mouse("Pressed", start, modifier, **button)
        if end != start:
            self._mouse("Moved", end, modifier, **button)
        self._mouse("Released", end, modifier, **button)
        self.settle()


class Firefox(Browser):
    """Over WebDriver BiDi, on a port of the loopback interface that it chooses."""

    KEYS = (
        ("Enter", "\ue006"),
        ("Shift", "\ue008"),
        ("Control", "\ue009"),
        ("Escape", "\ue00c"),
        ("ArrowLeft", "\ue012"),
        ("ArrowUp", "\ue013"),
        ("ArrowRight", "\ue014"),
        ("ArrowDown", "\ue015"),
    )

    def __init__(self, profile):
        super().__init__()
        lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in FIREFOX_PREFERENCES.items())
        (profile / "user.js").write_text("".join(lines))
        self._process = subprocess.Popen(
            [
                FIREFOX,
                "--headless",
                "--no-remote",
                "--profile",
                profile,
                "--remote-debugging-port=0",
            ],
            env={**os.environ, "HOME": str(profile)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._last_id = 0
        try:
            self._connect(profile / "WebDriverBiDiServer.json")
        except BaseException:
            self._process.kill()
            self._process.wait()
            raise

    def _connect(self, announcement):
        deadline = time.monotonic() + TIMEOUT_S
        while not (announcement.exists() and announcement.read_text().strip().endswith("}")):
            assert self._process.poll() is None, "Firefox has exited"
            assert time.monotonic() < deadline, "Firefox is silent"
            time.sleep(0.05)
        port = json.loads(announcement.read_text())["ws_port"]
        self._socket = websocket.create_connection(
            f"ws://127.0.0.1:{port}/session",
            TIMEOUT_S,
            suppress_origin=True,
            http_no_proxy=["127.0.0.1"],
            skip_utf8_validation=True,
        )
        self.call("session.new", capabilities={})
        self._tab = self.call("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self.call("session.subscribe", events=events, contexts=[self._tab])
        self.call("script.addPreloadScript", functionDeclaration=f"() => {NOTE_FAILURE}")

    def close(self):
        self._socket.close()
        self._process.terminate()
        _wait_or_kill(self._process)

    def call(self, method, **params):
        self._last_id += 1
        self._socket.send(json.dumps({"id": self._last_id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != self._last_id:
            if message.get("method") == "network.beforeRequestSent":
                self.requests.append(message["params"]["request"]["url"])
            elif message.get("method") == "log.entryAdded":
                self.problems.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def evaluate(self, expression):
        """BiDi's own form of a value is verbose, so it comes as JSON."""
        target = {"target": {"context": self._tab}, "awaitPromise": True}
        answer = self.call(
            "script.evaluate",
            expression=expression,
            resultOwnership="root",
            serializationOptions={"maxObjectDepth": 0},
            **target,
        )
        assert answer["type"] == "success", answer
        value = answer["result"]
        if "handle" not in value:
            return value.get("value")
        text = self.call(
            "script.callFunction",
            functionDeclaration="(value) => JSON.stringify(value)",
            arguments=[{"handle": value["handle"]}],
            **target,
        )
        return json.loads(text["result"]["value"])

    def _resize(self, width, height):
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", context=self._tab, viewport=size)

    def _navigate(self, url):
        self.call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def screenshot(self):
        picture = self.call("browsingContext.captureScreenshot", context=self._tab)
        return base64.b64decode(picture["data"])

    def _perform(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("input.performActions", context=self._tab, actions=[source])

    def _key(self, action, key):
        return {"type": action, "value": dict(self.KEYS).get(key, key)}

    def _perform_with(self, modifier, kind, *actions):
        if modifier:
            self._perform("key", self._key("keyDown", modifier))
        self._perform(kind, *actions)
        if modifier:
            self._perform("key", self._key("keyUp", modifier))
        self.settle()

    @staticmethod
    def _at(action, point):
        return {"type": action, "x": round(point[0]), "y": round(point[1])}

    def press(self, *keys):
        strokes = (self._key(action, key) for key in keys for action in ("keyDown", "keyUp"))
        self._perform_with(None, "key", *strokes)

    def hover(self, point):
        self._perform_with(None, "pointer", self._at("pointerMove", point))

    def wheel(self, point, pixels, modifier=None):
        turn = {**self._at("scroll", point), "deltaX": 0, "deltaY": pixels}
        self._perform_with(modifier, "wheel", turn)

    def drag(self, start, end, modifier=None):
        down, up = ({"type": action, "button": 0} for action in ("pointerDown", "pointerUp"))
        moves = [self._at("pointerMove", point) for point in (start, end)]
        self._perform_with(modifier, "pointer", moves[0], down, moves[1], up)
