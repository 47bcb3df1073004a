"""The page's tables and graphs, against rep's own JSON."""

import csv
import io
from collections import Counter

import pytest

from support.incident import END_NS, add_incident
from support.page import (
    ARENA,
    FAULTER,
    SHOP,
    STATES,
    cells,
    copied_csv,
    details,
    in_both_browsers,
    pick_is_on_screen,
    point,
    table_of,
)
from support.programs import rep_json
from support.trace import MS, US

# For each tab: the command, its list, and the keys that tell rows apart.
TABLES = {
    "Threads": ("threads", "threads", ["tid"]),
    "Latency": ("latency", "threads", ["tid"]),
    "Waits": ("waits", "waits", ["tgid", "role", "mechanism", "total_ns", "count", "waker_name"]),
    "Locks": ("locks", "locks", ["type", "caller", "lock"]),
    "CPUs": ("cpus", "cpus", ["cpu"]),
    "Kernel work": ("kwork", "work", ["class", "name", "cpu"]),
    "Disk I/O": ("io", "io", ["device", "op", "tgid", "cgroup"]),
    "Requests": ("requests", "names", ["name"]),
    "Slowest requests": ("requests", "requests", ["number"]),
}
# Columns that the page adds, or words in its own way.
OWN_KEYS = {"approximate", "waited_ns", "object", "site", "id"}


def both_tables(page, title, path, *options):
    """The page's rows and rep's, with the page's columns, in one order."""
    command, key, identity = TABLES[title]
    ours = [row for row in table_of(page, title) if title != "Latency" or row["count"]]
    top = ["--top", "200"] if title == "Slowest requests" else []
    theirs = rep_json(command, path, *options, *top)[key]
    keys = [key for key in (ours or [{}])[0] if key not in OWN_KEYS] or identity
    return [
        sorted(
            ({key: row[key] for key in keys} for row in rows),
            key=lambda row: [str(row[key]) for key in identity],
        )
        for rows in (ours, theirs)
    ]


def select(page, start_ns=None, end_ns=None, search=""):
    stretch = "null" if start_ns is None else f"{{ start: {start_ns}, end: {end_ns} }}"
    page.evaluate(f"change({{ stretch: {stretch}, search: '{search}' }})")
    return [] if start_ns is None else ["--from", f"{start_ns}ns", "--to", f"{end_ns}ns"]


def flame_by_thread(page, times):
    script = f"{times}(currentScope()).times.map((time) => [time.thread.tid, time.amount])"
    totals = Counter()
    for tid, amount in page.evaluate(script):
        totals[tid] += amount
    return totals


def stacks_by_thread(key, *arguments):
    totals = Counter()
    for row in rep_json("stacks", *arguments)["stacks"]:
        totals[row["tid"]] += row[key]
    return totals


@in_both_browsers
@pytest.mark.parametrize("window", [[], ["--from", "0.4", "--to", "1.3"]], ids=["whole", "part"])
def test_every_table_of_a_recording_is_reps(show, window):
    page = show(SHOP, *window)
    for title in TABLES:
        ours, theirs = both_tables(page, title, SHOP, *window)
        assert ours == theirs, title
        assert ours or title == "Locks", title
    histogram = rep_json("latency", SHOP, *window)["histogram"]
    counts = page.evaluate("histogramOf(currentScope()).counts")
    assert sum(counts) == sum(row["count"] for row in histogram)
    assert counts[-2] == histogram[-1]["count"]
    assert flame_by_thread(page, "offCpuTimes") == stacks_by_thread("total_ns", SHOP, *window)
    assert flame_by_thread(page, "onCpuTimes") == stacks_by_thread(
        "count", SHOP, "--on-cpu", *window
    )


@in_both_browsers
def test_tables_are_reps_where_the_timeline_is_summarised(show, large_trace):
    page = show(large_trace, "--max-size", "1M")
    assert page.evaluate("data.resolution_ns") > 0
    for title in ("Threads", "Latency", "CPUs", "Kernel work"):
        ours, theirs = both_tables(page, title, large_trace)
        assert ours == theirs != [], title
    ours, theirs = both_tables(page, "Locks", large_trace)
    left_out = page.evaluate("data.locks_table.left_out")
    assert [row for row in theirs if row in ours] == ours
    assert len(ours) + left_out == len(theirs)


@in_both_browsers
@pytest.mark.parametrize("stretch", [(), (412_345_678, 1_300_000_001)], ids=["whole", "part"])
def test_a_selection_gives_what_reps_filters_do(show, stretch):
    page = show(SHOP)
    (pid,) = {row["tgid"] for row in rep_json("io", SHOP)["io"] if row["name"] == "ledger"}
    server = rep_json("requests", SHOP)["requests"][0]["tid"]
    choices = [("", []), (str(pid), ["-p", pid]), (str(server), ["-p", server])]
    for search, threads in choices[not stretch :]:
        options = [*select(page, *stretch, search=search), *threads]
        for title in TABLES.keys() - {"Waits", "Slowest requests"}:
            ours, theirs = both_tables(page, title, SHOP, *options)
            assert ours == theirs, (title, search)
            assert "≈" not in page.text("#table-covers")
        # A wait's role can depend on how much of the trace is read.
        ours, theirs = both_tables(page, "Waits", SHOP, *options)
        assert sum(row["total_ns"] for row in ours) == sum(row["total_ns"] for row in theirs) > 0
        assert flame_by_thread(page, "offCpuTimes") == stacks_by_thread("total_ns", SHOP, *options)
        samples = stacks_by_thread("count", SHOP, "--on-cpu", *options)
        assert flame_by_thread(page, "onCpuTimes") == samples
        delays = sum(row["count"] for row in rep_json("latency", SHOP, *options)["threads"])
        assert f"{delays:,} wait" in page.text("#histogram > p")
        cells_count = page.evaluate("sum(heat.map.cells.map((cell) => cell.count))")
        assert cells_count == delays


def test_figures_from_summaries_are_marked_and_near(show, large_trace):
    page = show(large_trace, "--max-size", "1M")
    window = select(page, 200 * MS, 700 * MS)
    for title, key in [("Threads", "running_ns"), ("Latency", "count"), ("Kernel work", "count")]:
        rows = table_of(page, title)
        theirs = rep_json(TABLES[title][0], large_trace, *window)[TABLES[title][1]]
        total = sum(row[key] for row in theirs)
        assert sum(row[key] for row in rows) == pytest.approx(total, rel=0.03), title
        assert "≈" in page.text("#table-covers")
        assert "≈" in page.text("#table")
        identity = TABLES[title][2]
        exact = {str([row[k] for k in identity]): row[key] for row in theirs}
        for row in rows:
            assert row["approximate"] or row[key] == exact[str([row[k] for k in identity])]
    off_cpu = sum(stacks_by_thread("total_ns", large_trace, *window).values())
    assert sum(flame_by_thread(page, "offCpuTimes").values()) == pytest.approx(off_cpu, rel=0.01)
    assert all("≈" in page.text(f"#{part}-covers") for part in ("off-cpu", "heat", "histogram"))


def test_what_the_recorder_sampled_is_reps_estimate_and_is_marked(show, trace):
    trace.cpus(0, idle=False)
    trace.thread(5, "server", running=True)
    spin, read = ({"user_stack": [f"{name}@/srv/app"]} for name in ("spin", "serve"))
    for start_ms in (20, 40):
        length = {"duration_ns": 20 * MS}
        trace.event(start_ms * MS, 0, "sampled", flags="softirqs|preemptions|short_waits", **length)
        trace.lost(start_ms * MS, 0, 20 * MS, count=0, classes="softirq", cause="shed")
    trace.event(21 * MS, 0, "softirq_entry", vector=3)
    trace.event(22 * MS, 0, "softirq_exit", vector=3)
    trace.event(25 * MS, 0, "softirq_skipped", vector=3, count=31, duration_ns=3 * MS)
    for start_ms, stacks in [(30, spin), (35, {"user_stack": ["#shed"]})]:
        trace.switch(start_ms * MS, 0, 5, 0, "R", flags="preempt", stack_flags="sampled", **stacks)
        trace.switch((start_ms + 2) * MS, 0, 0, 5)
    trace.switch(50 * MS, 0, 5, 0, stack_flags="presumed", **read)
    trace.waking(50 * MS + 900 * US, 0, 5)
    trace.switch(51 * MS, 0, 0, 5)
    path = trace.write(100 * MS)

    page = show(path, fragment="#pick=none")
    page.hover(point(page, "gapLane", 45 * MS))
    assert "Estimated from samples: time in short softirqs" in page.text("#tooltip")
    assert "It lasted 40.0 ms" in page.text("#tooltip")
    page.hover(point(page, 5, 50 * MS + 500 * US))
    assert "Its stacks are presumed" in page.text("#tooltip")
    for stretch in [(), (10 * MS, 70 * MS)]:
        window = select(page, *stretch)
        for title in ("Threads", "CPUs", "Kernel work"):
            ours, theirs = both_tables(page, title, path, *window)
            assert ours == theirs
            assert "Estimated from samples" in page.text("#table-covers")
        assert (cells(page)["Runs"], cells(page)["Total"]) == ("32", "≈ 4.00 ms")
        assert "4.00 ms" in page.evaluate("""[...document.querySelectorAll("#off-cpu button")]
            .find((frame) => frame.textContent === "spin").ariaLabel""")
        assert "Estimated from samples" in page.text("#off-cpu-covers")
    select(page, 70 * MS, 90 * MS)
    assert "Estimated" not in page.text("#table-covers") + page.text("#off-cpu-covers")


def test_each_part_says_what_it_covers(show, stalled_trace):
    page = show(stalled_trace)
    covers = ".covers[id$=covers]"
    assert all("all threads, the whole 1.00 s" in text for text in page.texts(covers))
    page.press("0")
    page.drag(point(page, FAULTER, 200 * MS), point(page, FAULTER, 400 * MS), "Shift")
    page.click_at(point(page, FAULTER, None))
    assert len(page.texts(covers)) == 5
    assert "Clear the selection for: Voluntary, Involuntary," in page.text("#table-covers")
    assert all(" ms from 0." in text and "faulter (22)" in text for text in page.texts(covers))
    assert [row["count"] for row in table_of(page, "Locks")] == [5]
    page.click("#details button", "Select its process")
    assert "process arena (20), 3 threads" in page.text("#table-covers")
    page.click("#selection button", "process")
    assert "all threads, " in page.text("#table-covers")


@in_both_browsers
def test_waits_that_outlast_the_trace_are_the_worst(show, stalled_trace):
    page = show(stalled_trace)
    (unfinished,) = rep_json("latency", stalled_trace)["unfinished"]
    first = table_of(page, "Latency")[0]
    assert (first["tid"], first["waited_ns"]) == (unfinished["tid"], unfinished["waited_ns"])
    assert cells(page)["Worst"] == "≥ 167 ms"
    page.click("#table button", "≥ 167 ms")
    assert "victim (31) waited at least 167 ms for CPU 2" in details(page)

    page.click("#tabs button", "Locks")
    row = cells(page)
    assert (row["Lock"], row["Held by"], row["Caller"]) == (
        "mmap_lock",
        "mapper",
        "do_user_addr_fault",
    )
    assert (row["Waits"], row["Stuck"], row["Worst"]) == ("20", "1", "≥ 180 ms")
    page.click("#table button", "≥ 180 ms")
    assert "faulter (22) waited at least 180 ms for mmap_lock (rwsem:R)" in details(page)
    assert "held by mapper (21)" in details(page)
    assert pick_is_on_screen(page)
    for title in ("Latency", "Locks"):
        ours, theirs = both_tables(page, title, stalled_trace)
        assert ours == theirs


@pytest.mark.parametrize("text", [str(ARENA), "arena"])
def test_a_process_is_found_whole(show, stalled_trace, text):
    page = show(stalled_trace)
    page.press("/", *text)
    assert {row["name"] for row in table_of(page, "Threads")} == {"arena", "mapper", "faulter"}
    assert [row["count"] for row in table_of(page, "Locks")] == [20]


def test_a_search_that_names_no_thread_finds_rows(show, stalled_trace):
    page = show(stalled_trace)
    page.press("/", *"eth0")
    assert [row["name"] for row in table_of(page, "Kernel work")] == ["eth0-rx"]
    assert table_of(page, "Locks") == []
    assert page.text("#table") == "None in the selection."


def test_what_was_not_recorded_is_not_none(show, trace, incident_trace):
    page = show(incident_trace)
    page.click("#tabs button", "Locks")
    assert page.text("#table") == "None in this trace."
    trace.header["classes"] = "sched|irq"
    page = show(add_incident(trace).write(END_NS))
    for title in ("Locks", "Disk I/O", "Requests"):
        page.click("#tabs button", title)
        assert page.text("#table").startswith("Not recorded")
    assert page.text("#on-cpu").startswith("Not recorded")


@in_both_browsers
def test_csv_is_whole_and_names_stay_text(show, trace):
    names = ["=1+1", "-2", "@x", "1e5", "3/4", "true", 'a,"b"', "plain"]
    trace.cpus(0)
    for tid in range(1, 301):
        trace.thread(tid, names[tid % len(names)])
    page = show(trace.write(1234 * US))
    assert len(page.texts("#table tbody tr")) < 300
    rows = list(csv.DictReader(io.StringIO(copied_csv(page))))
    assert len(rows) == 300
    assert {row["sleeping_ns"] for row in rows} == {"1234000"}
    assert {row["name"] for row in rows} == {*(f"'{name}" for name in names[:6]), *names[6:]}


def test_csv_can_be_saved(show, incident_trace, tmp_path):
    page = show(incident_trace)
    text = copied_csv(page)
    saved = page.download(tmp_path / "threads.csv", lambda: page.click("#save-csv"))
    assert saved.decode("utf-8-sig") == text
    assert text.split("\n")[0].startswith(f"name,tid,tgid,{STATES[0]}_ns")
    page.requests = []


def test_tables_sort(show, incident_trace):
    page = show(incident_trace)
    names = ["backend", "batch", "frontend", "janitor", "kworker/0:1"]
    for expected in (names, names[::-1]):
        page.click("th button", "Thread")
        assert page.texts("#table tbody td:first-child") == expected
