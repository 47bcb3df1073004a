"""Opens a trace's page in a browser, and reads it as its user would. A plugin of pytest."""

import csv
import io

import pytest

from support.browser import CHROMIUM, FIREFOX, Chromium, Firefox
from support.incident import END_NS, add_incident, generate
from support.programs import SOURCE, rep
from support.trace import MS, US, Trace

CHAIN = SOURCE / "tests/golden/v1-chain.sched"
SHOP = SOURCE / "samples/shop.sched"
STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"]
MAPPER, FAULTER, VICTIM, HOG, ARENA = 21, 22, 31, 32, 20

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="session")
def browsers(tmp_path_factory):
    started = {}

    def start(name):
        found, kind = {"chromium": (CHROMIUM, Chromium), "firefox": (FIREFOX, Firefox)}[name]
        if not found:
            pytest.skip(f"{name} is not installed" + ", or websocket-client" * (name == "firefox"))
        if name not in started:
            started[name] = kind(tmp_path_factory.mktemp(name))
        return started[name]

    yield start
    for browser in started.values():
        browser.close()


@pytest.fixture
def browser(browsers, request):
    return browsers(getattr(request, "param", "chromium"))


@pytest.fixture(scope="session")
def pages():
    """By trace and options."""
    return {}


@pytest.fixture
def show(browser, pages, tmp_path):
    """Opens a trace's page, whose file is then `path`. It must log nothing and fetch nothing."""

    def check():
        if not browser.path:
            return
        browser.settle()
        assert browser.problems == []
        assert {url.split("#")[0] for url in browser.requests} <= {browser.path.as_uri(), "data:,"}

    def open_page(path, *options, **window):
        check()
        if (path, options) not in pages:
            pages[path, options] = tmp_path / f"{len(pages)}.html"
            rep("html", path, *options, "-o", pages[path, options])
        browser.path = pages[path, options]
        browser.open(browser.path, **window)
        return browser

    browser.path = None
    yield open_page
    check()


@pytest.fixture(scope="session")
def incident_trace(tmp_path_factory):
    return add_incident(Trace(tmp_path_factory.mktemp("private-folder") / "a.sched")).write(END_NS)


@pytest.fixture(scope="session")
def large_trace(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("large") / "a.sched", events=400_000, threads=120)


@pytest.fixture(scope="session")
def stalled_trace(tmp_path_factory):
    """It ends while faulter has waited 180 ms for mmap_lock, and victim 167 ms for a CPU. Before
    that, each has 20 shorter waits, and one interrupt runs on an idle CPU."""
    trace = Trace(tmp_path_factory.mktemp("stalled") / "a.sched")
    fault = ["rwsem_down_read_slowpath!locking", "do_user_addr_fault"]
    trace.cpus(0, 1, 2, idle=False)
    trace.cpus(3)
    trace.thread(ARENA, "arena")
    trace.thread(MAPPER, "mapper", running=True, cpu=0, tgid=ARENA)
    trace.thread(FAULTER, "faulter", running=True, cpu=1, tgid=ARENA)
    trace.thread(HOG, "hog", running=True, cpu=2)
    trace.thread(VICTIM, "victim", cpu=2)
    lock = {"tid": FAULTER, "lock": 1, "context": "task"}
    held = {"name": "mmap_lock", "owner_tid": MAPPER}
    for turn, start in enumerate([*range(10 * MS, 810 * MS, 40 * MS), 820 * MS]):
        trace.event(start, 1, "lock_begin", flags="read", kernel_stack=fault, **lock, **held)
        trace.switch(start + 10 * US, 1, FAULTER, 0, "D", kernel_stack=fault)
        trace.waking(start + 13 * MS, 2, VICTIM, context="hardirq", flags="timer")
        if turn == 20:
            break
        end = start + 2 * MS + turn * 100 * US
        trace.waking(end, 0, FAULTER, MAPPER, target_cpu=1)
        trace.switch(end + 20 * US, 1, 0, FAULTER)
        trace.event(end + 30 * US, 1, "lock_end", **lock)
        trace.switch(start + 14 * MS, 2, HOG, VICTIM, "R", flags="preempt")
        trace.switch(start + 15 * MS, 2, VICTIM, HOG)
    trace.event(300 * MS, 3, "irq_entry", irq=24, name="eth0-rx")
    trace.event(300 * MS + 7 * US, 3, "irq_exit", irq=24)
    return trace.write(1000 * MS)


def _value(text):
    words = {"": None, "true": True, "false": False}
    if text in words:
        return words[text]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def copied_csv(page):
    """What the button puts on the clipboard."""
    page.evaluate("""addEventListener("copy", (event) => {
        window.copied = event.clipboardData.getData("text/plain");
    }, { once: true })""")
    page.click("#copy-csv")
    return page.evaluate("window.copied")


def table_of(page, title):
    """All of a table's rows, as its CSV has them."""
    page.evaluate(
        f"""[...byId("tabs").children].find((tab) => tab.textContent === "{title}").click()"""
    )
    text = page.evaluate("csvOf(shownTable.columns, shownTable.rows)")
    rows = csv.DictReader(io.StringIO(text))
    return [{key: _value(text) for key, text in row.items()} for row in rows]


def cells(page, row=0):
    """A row on screen, by its columns' titles."""
    texts = page.texts(f"#table tbody tr:nth-child({row + 1}) td")
    return dict(zip(page.texts("#table th"), texts, strict=True))


def point(page, row, time_ns, down=10):
    """Where a row of the timeline is on screen, at that time. The row is a tid, or a script."""
    owner = f"findThread({row}, 0)" if isinstance(row, int) else row
    return page.evaluate(f"""{{
        const box = byId("tracks").getBoundingClientRect();
        const top = layout.rowOf.get({owner}).top - byId("timeline").scrollTop;
        [box.x + {"20" if time_ns is None else f"xOf({time_ns})"}, box.y + top + {down}];
    }}""")


def pixel(page, at):
    return page.evaluate(f"""{{
        const box = byId("tracks").getBoundingClientRect();
        const copy = new OffscreenCanvas(box.width, box.height).getContext("2d");
        copy.drawImage(byId("tracks"), 0, 0);
        const [r, g, b] = copy.getImageData({at[0]} - box.x, {at[1]} - box.y, 1, 1).data;
        "#" + ((1 << 24) | (r << 16) | (g << 8) | b).toString(16).slice(1);
    }}""")


def view_of(page):
    return page.evaluate("[view.start, view.end]")


def details(page):
    return page.text("#details > p")


def pick_is_on_screen(page):
    """Whether the middle of what is outlined can be seen, and it fills a good part of the view."""
    return page.evaluate("""{
        const { pick } = view;
        const box = byId("tracks").getBoundingClientRect();
        const y = box.y + rowOf(pick).top - byId("timeline").scrollTop + 10;
        const [x, width] = pixelsOf(pick);
        document.elementFromPoint(box.x + x + width / 2, y) === byId("tracks") && width > 20;
    }""")
