"""rep html, as a browser shows it."""

import itertools

import pytest

from support.browser import CHROMIUM, CTRL, SHIFT, Browser
from support.incident import (
    BACKEND,
    END_NS,
    FRONTEND,
    JANITOR,
    STALL_NS,
    add_incident,
    generate,
)
from support.programs import rep, rep_json
from support.server import SECRET_ID, WORKER, Server, queue_one
from support.trace import MS, SECOND, US, Trace, an_object

STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"]
HOSTILE = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1>",
    "<!--<script>",
    "\"'&amp; ${x} \\",
    "__proto__",
    "a\nb\x1b[2J\u202e\u2028",
    "\udcff\udcfe",
    "@DATA@",
]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(chromium, tmp_path):
    """Opens a trace's page. Afterwards, it must have logged nothing and fetched nothing."""
    page = tmp_path / "page.html"

    def open_page(path, *options, **window):
        rep("html", path, *options, "-o", page)
        chromium.open(page, **window)
        assert chromium.evaluate("document.body.dataset.ready"), chromium.problems
        return chromium

    yield open_page
    chromium.settle()
    assert chromium.problems == []
    assert [url for url in chromium.requests if url != "data:,"] == [page.as_uri()]


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    return add_incident(Trace(tmp_path_factory.mktemp("private-folder") / "a.sched")).write(END_NS)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("large") / "a.sched", events=400_000, threads=120)


def by_tid(threads, keys):
    return {thread["tid"]: [thread[key] for key in keys] for thread in threads}


def page_threads(page):
    return page.evaluate("trace.threads.map(({ track, ...thread }) => thread)")


def point(page, owner, time_ns, down=10):
    """Where a row of the timeline is on screen, at that time."""
    return page.evaluate(f"""{{
        const box = byId("tracks").getBoundingClientRect();
        const top = layout.rowOf.get({owner}).top - byId("timeline").scrollTop;
        [box.x + xOf({time_ns}), box.y + top + {down}];
    }}""")


def thread_at(page, tid, time_ns):
    return point(page, f"findThread({tid}, 0)", time_ns)


def pixel(page, at):
    return page.evaluate(f"""{{
        const box = byId("tracks").getBoundingClientRect();
        const copy = new OffscreenCanvas(box.width, box.height).getContext("2d");
        copy.drawImage(byId("tracks"), 0, 0);
        const [r, g, b] = copy.getImageData({at[0]} - box.x, {at[1]} - box.y, 1, 1).data;
        "#" + ((1 << 24) | (r << 16) | (g << 8) | b).toString(16).slice(1);
    }}""")


def view_of(page):
    return page.evaluate("[view.from, view.to]")


@pytest.mark.parametrize("window", [[], ["--from", "0.2", "--to", "0.7"]])
def test_tables_equal_the_reports(show, large, window):
    page = show(large, *window)
    keys = [f"{state}_ns" for state in STATES]
    keys += ["name", "lifetime_ns", "voluntary_switches", "involuntary_switches", "migrations"]
    threads = page_threads(page)
    assert by_tid(threads, keys) == by_tid(rep_json("threads", large, *window)["threads"], keys)

    keys = ["count", "total_ns", "max_ns", "max_start_ns", "p50_ns", "p99_ns"]
    delayed = [row for row in rep_json("latency", large, *window)["threads"] if row["count"]]
    assert by_tid([row for row in threads if row["count"]], keys) == by_tid(delayed, keys)
    count = sum(row["count"] for row in delayed)
    assert sum(sum(thread["bins"]) for thread in threads) == count
    assert page.evaluate("sum(trace.heat.map((cell) => cell.count))") == count

    cpus = [[cpu["busy_ns"], cpu["idle_ns"]] for cpu in rep_json("cpus", large, *window)["cpus"]]
    assert page.evaluate("trace.cpus.map((cpu) => [cpu.busy_ns, cpu.idle_ns])") == cpus
    for command, key in [("kwork", "work"), ("locks", "locks")]:
        total_ns = sum(row["total_ns"] for row in rep_json(command, large, *window)[key])
        assert page.evaluate(f"sum(trace.{key}.map((row) => row.total_ns))") == total_ns > 0


@pytest.mark.parametrize("size, tolerance", [("8M", 0), ("512k", 0.002)])
def test_time_adds_up_at_each_level_of_detail(show, large, tmp_path, size, tolerance):
    page = show(large, "--max-size", size)
    assert (page.evaluate("trace.resolution_ns") > 0) == (tolerance > 0)
    assert not tolerance or (tmp_path / "page.html").stat().st_size <= 512 * 1024
    drawn = page.evaluate("""trace.threads.map(({ track }) => STATES.map((state, k) =>
        sum(track.spans.map((s) => (s.end - s.start) * (s.shares?.[k] ?? s.kind === state)))))""")
    off_cpu_ns = 0
    for thread, times in zip(page_threads(page), drawn, strict=True):
        expected = [thread[f"{state}_ns"] for state in STATES]
        assert times == pytest.approx(expected, rel=0, abs=tolerance * thread["lifetime_ns"])
        off_cpu_ns += sum(expected[1:5])
    assert page.evaluate("sum(trace.waits.map((wait) => wait.ns))") == off_cpu_ns


def test_detail_is_full_around_findings_in_a_summarised_page(show, trace):
    add_incident(trace)
    trace.cpus(2)
    trace.thread(201, "ping", running=True, cpu=2)
    trace.thread(202, "pong", state="R", cpu=2)
    turns = itertools.cycle([(201, 202), (202, 201)])
    for time_ns in range(30 * US, END_NS, 30 * US):
        trace.switch(time_ns, 2, *next(turns), "R")
    page = show(trace.write(END_NS), "--max-size", "1M")
    summarised = "[...findThread(201, 0).track.between({}, {})].some((span) => !!span.shares)"
    assert page.evaluate(summarised.format(0, END_NS))
    for start_ns, end_ns in page.evaluate("trace.findings.map((f) => [f.start_ns, f.end_ns])"):
        assert not page.evaluate(summarised.format(start_ns - 10 * MS, end_ns + 10 * MS))


def test_no_summary_reaches_into_the_first_findings_view(show, large):
    page = show(large, "--max-size", "1M")
    assert page.evaluate("trace.resolution_ns") > 0
    spans = "[...layout.involved[0].track.between(view.from, view.to)]"
    assert set(page.evaluate(f"{spans}.map((s) => s.count + (s.notes & NOTE.leftOut))")) == {1}


def test_many_findings_among_many_threads_fit(show, tmp_path):
    """Each finding's edges would cost every row two spans."""
    path = generate(tmp_path / "many.sched", events=600_000, cpus=32, threads=700, rate=5000)
    page = show(path, "--max-size", "704k")
    assert (tmp_path / "page.html").stat().st_size <= 704 * 1024
    assert page.evaluate("trace.findings.length") > 10
    drawn = "trace.threads.map(({ track }) => sum(track.spans.map((s) => s.end - s.start)))"
    lifetimes = [thread["lifetime_ns"] for thread in page_threads(page)]
    assert page.evaluate(drawn) == lifetimes
    # Other findings overlap the first, and have no detail left in rows that are not theirs.
    spans = "[...layout.involved[0].track.between(view.from, view.to)]"
    lengths = page.evaluate(f"{spans}.map((s) => (s.shares ? s.end - s.start : 0))")
    assert max(lengths) < page.evaluate("view.to - view.from") / 20


def test_a_pipe_gets_the_same_page(incident, tmp_path):
    rep("html", incident, "-o", tmp_path / "page.html")
    assert rep("html", incident, "-o", "-").stdout == (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("target", ["-", "page.html"])
def test_a_page_that_cannot_fit_leaves_nothing(tmp_path, target):
    path = generate(tmp_path / "t.sched", events=600_000, cpus=4096, threads=4096, stacks=0)
    result = rep("html", path, "--max-size", "512k", "-o", target, cwd=tmp_path, status=1)
    assert "raise --max-size" in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [path])


def test_threads_beyond_the_size_are_counted(show, tmp_path):
    path = generate(tmp_path / "many.sched", events=60_000, threads=5000)
    page = show(path, "--max-size", "512k", "-t", "5990")
    listed = [thread["tid"] for thread in page_threads(page)]
    unlisted = len(rep_json("threads", path)["threads"]) - len(listed)
    assert 5990 in listed
    assert f"{unlisted:,} least active" in page.texts("#table-note")[0]


def test_clicking_a_finding_zooms_to_it_and_shows_why(show, incident):
    page = show(incident)
    findings = rep_json("summary", incident)["findings"]
    assert page.texts(".finding > :nth-child(2)") == [finding["text"] for finding in findings]
    page.press("0")
    assert view_of(page) == [0, END_NS]
    page.click(".finding", "frontend")
    from_ns, to_ns = view_of(page)
    assert (
        STALL_NS - 30 * MS < from_ns < STALL_NS < STALL_NS + 80 * MS < to_ns < STALL_NS + 110 * MS
    )
    assert page.texts("#why button")[:3] == ["frontend", "backend", "janitor"]
    assert "compact_index" in page.texts("#why code")
    assert "Woken by backend (102)" in page.texts("#details")[0]
    arrows = "chooseWakeups(layout.rows).map((s) => [wakerOf(s).tid, s.track.owner.tid])"
    assert {(JANITOR, BACKEND), (BACKEND, FRONTEND)} <= set(map(tuple, page.evaluate(arrows)))


def test_the_keyboard_follows_a_chain_of_wakeups(show, incident):
    page = show(incident)
    number = next(f for f in rep_json("summary", incident)["findings"] if f["tid"] == FRONTEND)
    page.evaluate("byId('timeline').focus()")
    page.press(str(number["number"]), "b")
    assert "backend (102) ran on CPU 0" in page.texts("#details")[0]
    page.press("ArrowLeft", "ArrowLeft")
    assert "lookup_index" in page.texts("#details")[0]
    page.press("ArrowDown")
    assert "Woken by a timer" in page.texts("#details")[0]
    from_ns, to_ns = view_of(page)
    page.press("w", "d")
    assert view_of(page)[0] > from_ns
    assert view_of(page)[1] - view_of(page)[0] == pytest.approx((to_ns - from_ns) * 2 / 3)
    page.press("Escape")
    assert page.evaluate("view.owner") is None


def test_the_mouse_selects_zooms_and_pans(show, incident):
    page = show(incident)
    page.press("0")
    at = thread_at(page, 104, 1080 * MS)
    page.mouse("Moved", *at)
    assert "held by a CPU quota for 40.0 ms" in page.texts("#tooltip")[0]
    page.drag(at, at)
    assert "why" in page.texts("#details code")[0]
    page.drag(thread_at(page, 104, SECOND), thread_at(page, 104, 1200 * MS), SHIFT)
    assert view_of(page) == pytest.approx([SECOND, 1200 * MS], abs=3 * MS)
    page.drag(thread_at(page, 104, 1150 * MS), thread_at(page, 104, 1050 * MS))
    assert view_of(page) == pytest.approx([1100 * MS, 1300 * MS], abs=4 * MS)
    page.mouse("Wheel", *at, deltaX=0, deltaY=-100, modifiers=CTRL)
    page.settle()
    assert view_of(page)[1] - view_of(page)[0] < 150 * MS


def test_states_have_their_colours_in_each_theme_and_palette(show, incident):
    page = show(incident, dark=True)
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"
    page.press("0")
    seen = set()
    for key in "tctc":
        page.press(key)
        for state, time_ns in [("running", 1550 * MS), ("throttled", 1580 * MS)]:
            x, y = thread_at(page, 104, time_ns)
            assert pixel(page, (x, y + 7)) == page.evaluate(f"colour('{state}')")
        seen.add(page.evaluate("colour('running') + colour('panel')"))
    assert len(seen) == 4


def test_search_finds_threads_by_name_id_cgroup_and_function(show, incident):
    page = show(incident)
    for text, name in [("JANI", "janitor"), ("101", "frontend"), ("nightly", "batch"),
                       ("lookup_ind", "backend")]:  # fmt: skip
        page.press("/", *text)
        assert page.texts("#table tbody td:first-child") == [name]
        assert page.evaluate("layout.rows.flatMap((row) => row.owner?.name ?? [])") == [name]
        page.press("Escape")
    assert len(page.texts("#table tbody tr")) == 5


def test_tables_sort_and_charts_lead_to_the_timeline(show, incident):
    page = show(incident)
    names = ["backend", "batch", "frontend", "janitor", "kworker/0:1"]
    for expected in (names, names[::-1]):
        page.click("th button", "Thread")
        assert page.texts("#table tbody td:first-child") == expected
    page.click("#flame button", "janitor")
    assert "compact_index" in page.texts("#flame button")
    assert "call_backend" not in page.texts("#flame button")
    page.click("#tabs button", "Latency")
    page.click("#table tbody td:last-child button")
    assert view_of(page)[1] - view_of(page)[0] < 100 * MS
    assert page.evaluate("view.owner.tid") == 104


def test_lost_stretches_and_interrupts_are_shown(show, trace):
    add_incident(trace).lost(1500 * MS, 0, 100 * MS, count=1234)
    page = show(trace.write(END_NS))
    page.press("0")
    assert page.texts("#trust.warning")
    page.mouse("Moved", *point(page, "trace.cpus[0]", 1550 * MS))
    assert "1,234 events (ring full)" in page.texts("#tooltip")[0]
    page.mouse("Moved", *point(page, "trace.cpus[0]", SECOND, down=22))
    assert "handled irq eth0-rx for 4.00 µs" in page.texts("#tooltip")[0]


def test_a_sleep_shows_its_object_and_holder(show, trace):
    trace.cpus(0, 1, idle=False)
    trace.thread(5, "owner", cpu=1, running=True)
    trace.thread(6, "app", on=an_object("flock", 1, holder=5, name="/<b>x.lock"))
    trace.thread(7, "proxy")
    trace.waking(4 * MS, 1, 7, 5, ready=an_object("tcp", 2, holder=5, name="[::1]:80"))
    page = show(trace.write(5 * MS))
    spans = "trace.threads.map((thread) => describeSpan(thread.track.spanNear(2e6)).textContent)"
    text = " ".join(page.evaluate(spans))
    assert "It waited on a lock on /<b>x.lock, held by owner (5)." in text
    assert "Then TCP [::1]:80 was ready, with owner (5) at the other end. Woken by" in text


def test_hostile_names_stay_text(show, tmp_path):
    trace = Trace(tmp_path / "<b>'x.sched", host=HOSTILE[0])
    add_incident(trace, "</script><img src=x onerror=window.ran=1>")
    for tid, name in enumerate([*HOSTILE, "", "x" * 28_000], 300):
        trace.thread(tid, name, "D", stacks={"user_stack": [f"{name}@m"] if name else None})
        trace.event(tid * US, 0, "irq_entry", irq=tid, name=name)
        trace.event(tid * US + 100, 0, "irq_exit", irq=tid)
    page = show(trace.write(END_NS))
    shown = page.texts("#table tbody td:first-child")
    assert {*HOSTILE[:5], "@DATA@", "(no name)", "\\xff\\xfe"} <= set(shown)
    page.evaluate("byId('timeline').focus()")
    page.press(*"123", *["ArrowDown"] * 20)
    page.click("#tabs button", "Kernel work")
    assert HOSTILE[1] in page.texts("#table td")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert not set("\x1b\u202e\u2028") & set(page.evaluate("document.body.innerText"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("end_ns", [0, 1, 400 * 86400 * SECOND])
def test_a_trace_without_events_has_a_page(show, trace, end_ns):
    page = show(trace.write(end_ns), width=400)
    page.press(*"1wsadfbn0")
    assert page.texts("#findings") == ["Nothing unusual was found."]


@pytest.mark.slow
def test_ten_million_events_fit_ten_megabytes(show, tmp_path):
    show(generate(tmp_path / "huge.sched", events=10_000_000))
    assert (tmp_path / "page.html").stat().st_size < 10_000_000


def test_the_page_does_not_name_the_traces_folder(incident):
    assert incident.parent.name not in rep("html", incident, "-o", "-").stdout


def test_a_size_out_of_range_is_refused(incident, tmp_path):
    error = rep("html", incident, "--max-size", "1k", "-o", tmp_path / "x", status=2).stderr
    assert "512k" in error


def test_slow_requests_are_listed_and_drawn(show, tmp_path):
    server = Server(tmp_path / "trace.sched")
    server.serve(20, name=HOSTILE[1])
    queue_one(server)
    page = show(server.finish())
    first = page.evaluate(
        '[...byId("table").querySelector("tbody tr").cells].map(c => c.innerText)'
    )
    assert first[:5] == ["1", "checkout", str(SECRET_ID), str(WORKER), "37.0 ms"]
    assert "lock held by gc" in first[5]
    on_it, before_it = (
        pixel(page, point(page, f"findThread({WORKER}, 0)", server.now - ms * MS, down=1))
        for ms in (2, 20)
    )
    accent = bytes.fromhex(page.evaluate('colour("accent")')[1:])
    assert [*bytes.fromhex(on_it[1:])] == pytest.approx([*accent], abs=2)
    assert on_it != before_it
    assert not page.evaluate("window.ran")
