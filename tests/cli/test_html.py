"""rep html: the page's size, and what its timeline shows."""

import itertools
import os
import resource

import pytest

from support.incident import BATCH, END_NS, FRONTEND, STALL_NS, add_incident, generate
from support.page import (
    SHOP,
    STATES,
    cells,
    details,
    in_both_browsers,
    pick_is_on_screen,
    pixel,
    point,
)
from support.programs import rep, rep_json
from support.server import SECRET_ID, WORKER, Server, queue_one
from support.trace import MS, SECOND, US, Trace, an_object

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


def thread_figures(page):
    return page.evaluate("threads.map(({ track, ...thread }) => thread)")


@pytest.mark.parametrize(("size", "tolerance"), [("8M", 0), ("512k", 0.002)])
def test_time_adds_up_at_each_level_of_detail(show, large_trace, size, tolerance):
    page = show(large_trace, "--max-size", size)
    assert (page.evaluate("data.resolution_ns") > 0) == (tolerance > 0)
    assert not tolerance or page.path.stat().st_size <= 512 * 1024
    drawn = page.evaluate("threads.map(({ track }) => track.times(WHOLE).ns)")
    off_cpu_ns = 0
    for thread, times in zip(thread_figures(page), drawn, strict=True):
        expected = [thread[f"{state}_ns"] for state in STATES]
        assert times == pytest.approx(expected, rel=0, abs=tolerance * thread["lifetime_ns"])
        off_cpu_ns += sum(expected[1:5])
    flame = "sum(offCpuTimes(currentScope()).times.map((time) => time.amount))"
    assert page.evaluate(flame) == off_cpu_ns
    delays = "sum([...series.delays.tally(currentScope(), () => 0).values()].map((t) => t.count))"
    assert page.evaluate(delays) == sum(
        row["count"] for row in rep_json("latency", large_trace)["threads"]
    )


def test_detail_is_full_around_findings_in_a_summarised_page(show, trace):
    add_incident(trace)
    trace.cpus(2)
    trace.thread(201, "ping", running=True, cpu=2)
    trace.thread(202, "pong", state="R", cpu=2)
    turns = itertools.cycle([(201, 202), (202, 201)])
    for time_ns in range(30 * US, END_NS, 30 * US):
        trace.switch(time_ns, 2, *next(turns), "R")
    page = show(trace.write(END_NS), "--max-size", "1M")
    summarised = "findThread(201, 0).track.times({{ start: {}, end: {} }}).approximate"
    assert page.evaluate(summarised.format(0, END_NS))
    for start_ns, end_ns in page.evaluate("findings.map((f) => [f.start_ns, f.end_ns])"):
        assert not page.evaluate(summarised.format(start_ns - 10 * MS, end_ns + 10 * MS))


def test_no_summary_reaches_into_the_first_findings_view(show, large_trace):
    page = show(large_trace, "--max-size", "1M")
    assert page.evaluate("data.resolution_ns") > 0
    spans = "[...layout.involved[0].track.within(view)]"
    assert set(page.evaluate(f"{spans}.map((s) => s.count + (s.notes & NOTE.leftOut))")) == {1}


def test_many_findings_among_many_threads_fit(show, tmp_path):
    """Each finding's edges would cost every row two spans."""
    path = generate(tmp_path / "many.sched", events=600_000, cpus=32, threads=700, rate=5000)
    page = show(path, "--max-size", "704k")
    assert page.path.stat().st_size <= 704 * 1024
    assert page.evaluate("findings.length") > 10
    drawn = "threads.map(({ track }) => sum([...track.within(WHOLE)].map(lengthOf)))"
    assert page.evaluate(drawn) == [thread["lifetime_ns"] for thread in thread_figures(page)]
    # Other findings overlap the first, and have no detail left in rows that are not theirs.
    spans = "[...layout.involved[0].track.within(view)]"
    lengths = page.evaluate(f"{spans}.map((s) => (s.shares ? lengthOf(s) : 0))")
    assert max(lengths) < page.evaluate("lengthOf(view)") / 20


def test_a_stall_as_long_as_a_busy_trace_needs_little_temporary_room(trace, tmp_path):
    """Its walk needs the history of everything, which is 350 bytes a switch unless packed."""
    trace.cpus(0, idle=False)
    trace.thread(201, "ping", running=True)
    trace.thread(202, "pong", state="R")
    flock = {"kernel_stack": ["schedule", "locks_lock_inode_wait", "__x64_sys_flock"]}
    for tid in (5, 6):
        trace.thread(tid, "stuck", stacks=flock, on=an_object("flock", tid, 11 - tid, name="/x"))
    turns = itertools.cycle([(201, 202), (202, 201)])
    switches = range(20 * US, 2 * SECOND, 20 * US)
    for time_ns in switches:
        trace.switch(time_ns, 0, *next(turns), "R")
    path = trace.write(2 * SECOND)
    assert 2 * SECOND in {finding["worst_ns"] for finding in rep_json("summary", path)["findings"]}
    written = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
    rep("html", path, "-o", "-", env=os.environ | {"TMPDIR": str(tmp_path)})
    written = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - written
    assert written * 512 < 40 * len(switches)


def test_a_pipe_gets_the_same_page(incident_trace, tmp_path):
    rep("html", incident_trace, "-o", tmp_path / "page.html")
    assert rep("html", incident_trace, "-o", "-").stdout == (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("target", ["-", "page.html"])
def test_a_page_that_cannot_fit_leaves_nothing(tmp_path, target):
    path = generate(tmp_path / "t.sched", events=600_000, cpus=4096, threads=4096, stacks=0)
    result = rep("html", path, "--max-size", "512k", "-o", target, cwd=tmp_path, status=1)
    assert "raise --max-size" in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [path])


def test_threads_beyond_the_size_are_counted(show, tmp_path):
    path = generate(tmp_path / "many.sched", events=60_000, threads=5000)
    page = show(path, "--max-size", "512k", "-t", "5990")
    listed = [thread["tid"] for thread in thread_figures(page)]
    unlisted = len(rep_json("threads", path)["threads"]) - len(listed)
    assert 5990 in listed
    assert f"no room for {unlisted:,} lesser rows" in page.text("#table-covers")


def test_states_have_their_colours_in_each_theme_and_palette(show, browser, incident_trace):
    browser.prefer_dark(True)
    page = show(incident_trace)
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"
    page.press("0", "Escape")
    seen = set()
    for key in "tctc":
        page.press(key)
        for state, time_ns in [("running", 1550 * MS), ("throttled", 1580 * MS)]:
            at = point(page, BATCH, time_ns, down=17)
            assert pixel(page, at) == page.evaluate(f"colour('{state}')")
        seen.add(page.evaluate("colour('running') + colour('panel')"))
    assert len(seen) == 4
    browser.prefer_dark(False)


def test_a_flame_graph_zooms(show, incident_trace):
    page = show(incident_trace)
    page.click("#off-cpu button", "janitor")
    frames = page.evaluate("""[...byId("off-cpu").querySelectorAll("button")].map((frame) =>
        frame.ariaLabel.split(",")[0])""")
    assert "compact_index" in frames
    assert "call_backend" not in frames


def test_a_run_names_its_function(show, trace):
    trace.header["sample_hz"] = "100"
    trace.cpus(0, idle=False)
    trace.thread(5, "sampled", running=True)
    trace.thread(6, "preempted", state="R")
    for time_ms, function in enumerate(["parse", "hash", "hash", "hash"], 1):
        stack = [f"{function}@/srv/app", "main@/srv/app"]
        trace.event(time_ms * 10 * MS, 0, "sample", tid=5, context="task", user_stack=stack)
    trace.switch(50 * MS, 0, 5, 6)
    trace.switch(55 * MS, 0, 6, 0, "R", flags="preempt", user_stack=["spin@/srv/app"])
    page = show(trace.write(60 * MS), fragment="#pick=none")
    for row, time_ms, words in [
        (5, 25, "in hash (3 of 4 samples)"),
        ("cpus[0]", 25, "in hash (3 of 4 samples)"),
        (6, 52, "in spin (where it was preempted)"),
    ]:
        page.click_at(point(page, row, time_ms * MS))
        assert words in details(page)
    assert page.texts("#on-cpu button") == [
        "all  4 samples",
        "sampled  4 samples",
        "main",
        "hash",
        "parse",
    ]


def test_a_wait_that_is_cut_short_is_at_least_that_long(show, trace, incident_trace):
    for window in (["--to", "0.65"], ["--from", "0.65"]):
        page = show(incident_trace, *window, fragment="#pick=none")
        page.click_at(point(page, FRONTEND, (640 if window[0] == "--to" else 660) * MS))
        assert "frontend (101) slept for at least" in details(page)
    page.click_at(point(page, BATCH, 780 * MS))
    assert "quota for 40.0 ms" in details(page)

    add_incident(trace).lost(STALL_NS + 30 * MS, None, 100 * MS, cause="damage", count=0)
    page = show(trace.write(END_NS), fragment="#pick=none")
    page.click_at(point(page, FRONTEND, STALL_NS + 15 * MS))
    assert "slept for at least 29.9 ms" in details(page)
    page.click_at(point(page, FRONTEND, STALL_NS + 50 * MS))
    assert "unknown: the file was damaged" in details(page)


def test_the_shortest_gap_is_marked_with_its_reason(show, trace):
    add_incident(trace).lost(1530 * MS, 1, 1, count=1234)
    trace.lost(500 * MS, 0, 100 * MS, count=7, classes="softirq", cause="map_full")
    page = show(trace.write(END_NS), fragment="#pick=none")
    assert page.texts("#trust.warning")
    warning = page.evaluate("colour('warning')")
    for row, down, words in [
        ("gapLane", 10, "1,234 events (sched) missing on CPU 1: a ring was full"),
        (BATCH, 17, "unknown: a ring was full"),
        ("cpus[1]", 17, "unknown: a ring was full"),
    ]:
        x, y = point(page, row, 1530 * MS, down)
        assert pixel(page, (x + 1, y)) == warning
        page.hover((x + 1, y))
        assert words in page.text("#tooltip")
    page.hover(point(page, "cpus[0]", SECOND, down=22))
    assert "handled irq eth0-rx for 4.00 µs" in page.text("#tooltip")
    page.click("#tabs button", "Kernel work")
    assert "Some events are missing" in page.text("#table-covers .warning")
    page.click("#tabs button", "Gaps")
    assert (cells(page, 1)["Start"], cells(page, 1)["Events"]) == ("1.530000 s", "1,234")


def test_a_summary_keeps_the_mark_of_a_gap(show, trace):
    trace.cpus(0, idle=False)
    trace.thread(201, "ping", running=True)
    trace.thread(202, "pong", state="R")
    turns = itertools.cycle([(201, 202), (202, 201)])
    for time_ns in range(10 * US, SECOND, 10 * US):
        trace.switch(time_ns, 0, *next(turns), "R")
    trace.lost(700 * MS + 5 * US, 0, 1)
    page = show(trace.write(SECOND), "--max-size", "512k", fragment="#pick=none")
    x, y = point(page, 201, 700 * MS, down=17)
    assert pixel(page, (x + 1, y)) == page.evaluate("colour('warning')")
    page.hover((x, y))
    assert "summarised" in page.text("#tooltip")
    assert "unknown: a ring was full" in page.text("#tooltip")


def test_a_sleep_shows_its_object_and_holder(show, trace):
    trace.cpus(0, 1, idle=False)
    trace.thread(5, "owner", cpu=1, running=True)
    trace.thread(6, "app", on=an_object("flock", 1, holder=5, name="/<b>x.lock"))
    trace.thread(7, "proxy")
    trace.waking(4 * MS, 1, 7, 5, ready=an_object("tcp", 2, holder=5, name="[::1]:80"))
    page = show(trace.write(5 * MS))
    spans = "threads.map(({ track }) => describePick(pickOfSpan(track.spanNear(2e6))).textContent)"
    text = " ".join(page.evaluate(spans))
    assert "It waited on a lock on /<b>x.lock, held by owner (5)." in text
    assert "Then TCP [::1]:80 was ready, with owner (5) at the other end. Woken by" in text


@in_both_browsers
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
    for title in [*page.texts("#tabs button"), "Kernel work"]:
        page.click("#tabs button", title)
    assert HOSTILE[1] in page.texts("#table td")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert not set("\x1b\u202e\u2028") & set(page.evaluate("document.body.innerText"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("end_ns", [0, 1, 400 * 86400 * SECOND])
def test_a_trace_without_events_has_a_page(show, trace, end_ns):
    page = show(trace.write(end_ns), width=400)
    page.press(*"1wsadfbn0vh.,")
    assert page.text("#findings").startswith("Nothing unusual")


@pytest.mark.slow
def test_ten_million_events_fit_ten_megabytes(show, tmp_path):
    page = show(generate(tmp_path / "huge.sched", events=10_000_000))
    assert page.path.stat().st_size < 10_000_000


def test_the_page_does_not_name_the_traces_folder(incident_trace):
    assert incident_trace.parent.name not in rep("html", incident_trace, "-o", "-").stdout


def test_a_size_out_of_range_is_refused(incident_trace, tmp_path):
    error = rep("html", incident_trace, "--max-size", "1k", "-o", tmp_path / "x", status=2).stderr
    assert "512k" in error


def test_requests_are_listed_drawn_and_explained(show, tmp_path):
    server = Server(tmp_path / "trace.sched")
    server.serve(20, name=HOSTILE[1])
    queue_one(server)
    page = show(server.finish(), fragment="#pick=none")
    page.click("#tabs button", "Slowest requests")
    first = cells(page)
    assert [first[title] for title in ("Number", "Name", "ID", "Took")] == [
        "1",
        "checkout",
        str(SECRET_ID),
        "37.0 ms",
    ]
    assert "lock held by gc" in first["Main cause"]
    page.evaluate("scrollTo(0, 0)")
    on_it, before_it = (
        pixel(page, point(page, WORKER, server.now - ms * MS, down=1)) for ms in (2, 20)
    )
    assert on_it == page.evaluate("colour('accent')") != before_it
    page.click_at(point(page, "requestLane", server.now - 20 * MS))
    assert details(page).startswith("Request 1, checkout")
    assert page.text("#why > p") == rep_json("why", server.path, "--request", 1)["text"]
    assert not page.evaluate("window.ran")


def test_every_request_is_in_its_row(show):
    page = show(SHOP)
    assert page.evaluate("requestLane.items().length") == len(
        rep_json("requests", SHOP)["requests"]
    )
    assert pick_is_on_screen(page)
