"""What the page costs: to make, beside plain `rep`, and to open and pan in a browser."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench.measure import Spread, figure, interleave, measure, table, verdict
from bench.recording import messaging_workload, pipe_workload
from bench.tracers import REC_DEFAULT
from support.browser import CHROMIUM, FIREFOX, Chromium, Firefox
from support.incident import generate
from support.programs import REP, rep

SLOWER = 4
# Each frame's milliseconds, while a quarter of the trace is dragged across the view.
PAN = """new Promise((done) => {
    showStretch({ start: WHOLE.start, end: WHOLE.start + lengthOf(WHOLE) / 4 });
    const times = [];
    const step = () => {
        pan(lengthOf(view) / 100);
        if (times.push(performance.now()) <= 90) requestAnimationFrame(step);
        else done(times.slice(1).map((time, i) => time - times[i]));
    };
    requestAnimationFrame(step);
})"""


def temporary_bytes(*command):
    """The most that it holds in temporary files at a time."""
    most = 0
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, env=os.environ | {"TMPDIR": folder}, **quiet)
        while process.poll() is None:
            with suppress(OSError):
                files = Path(f"/proc/{process.pid}/fd").iterdir()
                most = max(
                    most,
                    sum(f.stat().st_size for f in files if f.readlink().is_relative_to(folder)),
                )
            time.sleep(0.01)
    assert process.returncode == 0
    return most


def html(folder, rounds):
    """`rep html` beside plain `rep`: its time, and its temporary files."""
    paths = {}
    for name, workload in [
        ("The pipe benchmark", partial(pipe_workload, 1_500_000)),
        ("The messaging benchmark", partial(messaging_workload, 1000)),
    ]:
        paths[name] = folder / str(len(paths))
        with REC_DEFAULT.recording(paths[name]):
            workload()
    paths["Synthetic, 1,024 CPUs"] = generate(
        folder / "wide", events=3_000_000, cpus=1024, threads=10_000, rate=1000
    )
    page, rows = folder / "page.html", []
    for name, path in paths.items():
        trials = {
            "plain": partial(measure, REP, "summary", path),
            "page": partial(measure, REP, "html", path, "-o", page),
        }
        plain, made = interleave(rounds, trials).values()
        ratio = Spread(a.seconds / b.seconds for a, b in zip(made, plain, strict=True))
        temporary = figure(temporary_bytes(REP, "html", path, "-o", page) / path.stat().st_size)
        seconds = Spread(usage.seconds for usage in plain)
        rows.append([name, seconds, ratio, verdict(ratio.median, 3), temporary])
    header = ["", "`rep`, seconds", "Times that", "", "Temporary bytes for each of the trace's"]
    table("`rep html` (must 3 times `rep`)", header, rows)


def open_and_pan(browser, page, rounds):
    """The milliseconds to open, and each round's median frame and slowest tenth's least."""
    opened, medians, slow = [], [], []
    for _ in range(rounds):
        browser.open(page)
        opened.append(int(browser.evaluate("document.body.dataset.ready")))
        frames = browser.evaluate(PAN)
        medians.append(statistics.median(frames))
        slow.append(statistics.quantiles(frames, n=10)[-1])
    return Spread(opened), Spread(medians), Spread(slow)


def browsing(folder, rounds):
    """Opening and panning a full page, of 256 CPUs and 10,000 threads."""
    path = generate(folder / "trace", events=3_000_000, cpus=256, threads=10_000, rate=2000)
    page, rows = folder / "page.html", []
    rep("html", path, "-o", page)
    for name, found, kind, slower in [
        ("Chromium", CHROMIUM, Chromium, 1),
        (f"Chromium, throttled {SLOWER}-fold", CHROMIUM, Chromium, SLOWER),
        ("Firefox", FIREFOX, Firefox, 1),
    ]:
        if not found:
            continue
        profile = folder / str(len(rows))
        profile.mkdir()
        browser = kind(profile)
        try:
            if slower > 1:
                browser.throttle(slower)
            opened, *frames = open_and_pan(browser, page, rounds)
        finally:
            browser.close()
        rows.append([name, opened, verdict(opened.median, 2000), *frames])
    header = ["Milliseconds", "To open (must 2,000)", "", "Median frame", "90th percentile"]
    table("A full page in a browser", header, rows)
