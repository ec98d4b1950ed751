"""Chromium, driven through its DevTools pipe. It can reach no host but this one."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

PROGRAM = shutil.which("chromium") or shutil.which("google-chrome")
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
_AT_REST = """new Promise((done, fail) => {
    setTimeout(() => fail(new Error("the map was never drawn")), 30000);
    const map = document.getElementById("map");
    const look = () => map.ariaBusy === "false" ? done() : setTimeout(look, 10);
    look();
})"""


@contextmanager
def chromium(profile):
    # It reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", PROGRAM, *_FLAGS]
    command.append(f"--user-data-dir={profile}")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


class Browser:
    def __init__(self, process):
        self._process, self._ids, self._unread = process, count(1), b""
        self._session, self._events = {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Runtime", "Network", "Log":
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            block = self._process.stdout.read1()
            assert block, "the browser has gone"
            self._unread += block
        text, _, self._unread = self._unread.partition(b"\0")
        self._events.append(message := json.loads(text))
        return message

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def open(self, path, width=1200, height=700, phone=False, sharpness=1):
        size = {"width": width, "height": height, "deviceScaleFactor": sharpness}
        self.send("Emulation.setDeviceMetricsOverride", **size, mobile=phone)
        self.send("Emulation.setTouchEmulationEnabled", enabled=phone)
        self._events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive()
        self.rest()

    def rest(self):
        self.run(_AT_REST)

    def run(self, script):
        answer = self.send(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        failures = self._seen("Runtime.exceptionThrown")
        assert not failures and "exceptionDetails" not in answer, (failures, answer)
        return answer["result"].get("value")

    def each(self, selector, value="element.innerText"):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(element => {value})")

    def boxes(self, selector):
        return self.each(selector, "element.getBoundingClientRect().toJSON()")

    def requests(self):
        """All that the page has asked for, even if its policy then refused."""
        sent = [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]
        logged = (each["entry"] for each in self._seen("Log.entryAdded"))
        return sent[1:] + [entry["text"] for entry in logged if entry["source"] == "security"]

    def click(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.rest()

    def press(self, key):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key)
        self.rest()

    def touch(self, *moments):
        """Each moment lists where the fingers are."""
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": at} for at, (x, y) in enumerate(fingers)]
            self.send("Input.dispatchTouchEvent", type=kind, touchPoints=points)
        self.rest()

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])
