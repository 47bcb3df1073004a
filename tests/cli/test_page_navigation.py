"""In the page, whatever is clicked is what is shown, and explained as `rep why` does."""

import json

import pytest

from support.incident import BACKEND, BATCH, END_NS, FRONTEND, JANITOR, STALL_NS
from support.page import (
    CHAIN,
    FAULTER,
    SHOP,
    VICTIM,
    cells,
    details,
    in_both_browsers,
    pick_is_on_screen,
    point,
    view_of,
)
from support.programs import rep_json
from support.trace import MS, SECOND

ROW_NAMES = "layout.rows.flatMap((row) => row.owner?.name ?? [])"


def test_a_finding_is_zoomed_to_and_explained(show, incident_trace):
    page = show(incident_trace)
    findings = rep_json("summary", incident_trace)["findings"]
    assert page.texts(".finding > :nth-child(2)") == [finding["text"] for finding in findings]
    page.press("0")
    assert view_of(page) == [0, END_NS]
    page.click(".finding", "frontend")
    start, end = view_of(page)
    assert STALL_NS - 30 * MS < start < STALL_NS < STALL_NS + 80 * MS < end < STALL_NS + 110 * MS
    assert page.texts("#why .who button")[:3] == ["frontend", "backend", "janitor"]
    assert "compact_index" in page.texts("#why code")
    assert "Woken by backend (102)" in details(page)
    arrows = "chooseWakeups(layout.rows).map((s) => [wakerOf(s).tid, s.track.owner.tid])"
    assert {(JANITOR, BACKEND), (BACKEND, FRONTEND)} <= set(map(tuple, page.evaluate(arrows)))


@in_both_browsers
def test_a_step_of_why_shows_its_own_wait(show):
    page = show(CHAIN)
    page.click("#zoom-all")
    page.click("#why button", "janitor")
    assert "janitor (174) slept for 80.1 ms (nanosleep in compact_index)" in details(page)
    assert pick_is_on_screen(page)
    assert page.text("#why > p").startswith("frontend waited")


@in_both_browsers
def test_b_follows_the_chain_of_waits(show):
    page = show(CHAIN)
    page.press("b")
    assert "backend (173) slept for 80.1 ms (futex (mutex) in lookup_index)" in details(page)
    page.press("b")
    assert "janitor (174) slept for 80.1 ms (nanosleep in compact_index)" in details(page)
    assert page.texts("#why .picked button") == ["janitor"]


def test_b_goes_to_a_rival_and_to_a_locks_holder(show, stalled_trace):
    page = show(stalled_trace)
    for tid, cause in [(VICTIM, "hog (32) ran"), (FAULTER, "mapper (21) ran")]:
        page.press("0")
        page.click_at(point(page, tid, 900 * MS))
        page.press("b")
        assert details(page).startswith(cause)


@in_both_browsers
def test_the_worst_of_a_row_is_what_is_shown(show, stalled_trace):
    page = show(stalled_trace, "--to", "0.8")
    page.click("#tabs button", "Kernel work")
    page.click("#table td button")
    assert "CPU 3 handled irq eth0-rx for 7.00 µs" in details(page)
    assert pick_is_on_screen(page)
    page.click("#tabs button", "Locks")
    page.click("#table td button")
    assert "faulter (22) waited 3.93 ms for mmap_lock" in details(page)
    assert pick_is_on_screen(page)
    assert "mapper" in page.text("#why > p")


def test_every_worst_of_a_recording_has_its_rows_length(show):
    page = show(SHOP)
    for title in ("Latency", "Waits", "Kernel work", "Disk I/O", "Requests"):
        page.click("#tabs button", title)
        worst = cells(page)["Worst"]
        page.click("#table td.number button", worst)
        assert worst.replace("≥", "at least") in details(page), title
        assert pick_is_on_screen(page), title


def test_a_finding_brings_back_its_hidden_threads(show, large_trace):
    page = show(large_trace, "--max-size", "1M")
    involved = page.evaluate("layout.involved.map((thread) => thread.tid)")
    heading = page.evaluate("""{
        const box = byId("tracks").getBoundingClientRect();
        [box.x + 30, box.y + layout.rows.find((row) => row.title).top + 10];
    }""")
    for hide in (
        lambda: page.click_at(heading),
        lambda: page.evaluate("byId('timeline').scrollTop = 1500"),
        lambda: page.press("/", *"no such thread"),
    ):
        hide()
        page.click(".finding")
        assert pick_is_on_screen(page)
        shown = page.evaluate(
            "rowsBetween(byId('timeline').scrollTop, 300).map((r) => r.owner?.tid)"
        )
        assert set(involved[:5]) <= set(shown)


@in_both_browsers
def test_enter_goes_to_the_thread_of_that_name(show, incident_trace):
    page = show(incident_trace)
    page.press("/", *"backend", "Enter")
    assert details(page).startswith("backend (102)")


def test_search_finds_threads_by_name_id_cgroup_and_function(show, incident_trace):
    page = show(incident_trace, fragment="#pick=none")
    for text, name in [("JANI", "janitor"), ("101", "frontend"), ("nightly", "batch"),
                       ("lookup_ind", "backend")]:  # fmt: skip
        page.press("/", *text)
        assert page.texts("#table tbody td:first-child") == [name]
        assert page.evaluate(ROW_NAMES) == [name]
        page.press("Escape")
    assert len(page.texts("#table tbody tr")) == 5


@in_both_browsers
def test_a_narrow_screen_shows_the_stall_and_whole_names(show):
    page = show(CHAIN, width=400, height=700)
    page.click(".finding")
    assert pick_is_on_screen(page)
    cut_off = """[...document.querySelectorAll("{}")].filter((element) => {{
        const {{ left, right }} = element.getBoundingClientRect();
        return left < 0 || right > innerWidth || element.scrollWidth > element.clientWidth + 1;
    }}).map((element) => element.textContent)"""
    assert "compact_index" in page.texts("#why code")
    assert page.evaluate(cut_off.format("#why .step > *, #tabs button, .tools > *")) == []
    for title in page.texts("#tabs button"):
        page.click("#tabs button", title)
        assert page.evaluate(cut_off.format("th[aria-sort]")) == [], title
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def flatten(steps):
    return [row for step in steps for row in [step, *flatten(step["children"])]]


@pytest.mark.parametrize("path", [CHAIN, SHOP], ids=["chain", "shop"])
def test_every_long_wait_has_the_tree_that_rep_why_gives(show, path):
    page = show(path)
    waits = page.evaluate("""threads.flatMap(({ track }) => [...track.within(WHOLE)])
        .filter((span) => lengthOf(span) > 1e5 && !["running", "unknown"].includes(span.kind))
        .sort((a, b) => lengthOf(b) - lengthOf(a))
        .map(pickOfSpan)
        .map((pick) => [explanationOf(pick), describePick(pick).textContent])
        .map(([why, words]) => (why ? { ...why, steps: why.steps() } : words))""")
    assert [wait for wait in waits if isinstance(wait, str)] == []
    for ours in waits[:: len(waits) // 40]:
        window = ["--from", f"{ours['start']}ns", "--to", f"{ours['end']}ns"]
        theirs = rep_json("why", path, "-t", ours["tid"], *window)
        assert (
            theirs["text"]
            .split(". ")[0]
            .startswith(ours["text"].split(". ")[0][:-1].split(", used")[0])
        )
        steps = [(s["kind"], s["ns"], s["tid"]) for s in flatten(ours["steps"])]
        their_steps = [(s["kind"], s["ns"], s["tid"]) for s in flatten(theirs["tree"])]
        assert steps == their_steps or (len(steps) == 40 and set(steps) < set(their_steps))


def test_a_findings_tree_is_that_of_rep_why(show):
    page = show(SHOP)
    for finding in rep_json("summary", SHOP)["findings"]:
        page.press(str(finding["number"]))
        assert page.text("#why > p") == rep_json("why", finding["number"], SHOP)["text"]
        assert pick_is_on_screen(page)


def test_a_clicked_wait_is_explained_and_folded_rows_open(show):
    page = show(CHAIN)
    rows = len(page.texts("#why .step"))
    page.click("#why .fold")
    assert len(page.texts("#why .step")) > rows
    middle = sum(view_of(page)) // 2
    page.click_at(point(page, 173, middle))
    assert page.text("#why > p").startswith("backend waited 80.1 ms in lookup_index")


def test_a_findings_occurrences_are_stepped_through(show):
    page = show(CHAIN)
    (finding,) = rep_json("summary", CHAIN)["findings"]
    starts = set()
    for _ in range(finding["count"]):
        starts.add(view_of(page)[0])
        assert "frontend (172) slept for" in details(page)
        assert "janitor" in page.text("#why > p")
        assert pick_is_on_screen(page)
        page.click("#later")
    assert len(starts) == finding["count"] == 4
    assert page.text("#occurrence") == "Worst of 4"


def test_lateness_and_requests_have_occurrences_too(show):
    page = show(SHOP)
    for finding in rep_json("summary", SHOP)["findings"]:
        listed = page.evaluate(f"findings[{finding['number'] - 1}].occurrences")
        assert len({json.dumps(one) for one in listed}) == len(listed) <= finding["count"]
        assert len(listed) >= min(finding["count"], 2), finding["kind"]
        assert max(one["end"] - one["start"] for one in listed) <= finding["worst_ns"] * 1.02


@in_both_browsers
def test_the_address_holds_the_view(show, stalled_trace):
    page = show(stalled_trace)
    state = "[view.start, view.end].map(Math.round).concat(document.body.innerText)"
    seen = [page.evaluate(state)]
    for act in (
        lambda: page.click("#tabs button", "Locks"),
        lambda: page.click("#table td button"),
        lambda: page.press("w", "w", "a"),
        lambda: page.press("v"),
        lambda: page.click("#details button", "Select its process"),
        lambda: page.click("th button", "Total"),
    ):
        act()
        seen.append(page.evaluate(state))
    fragment = page.evaluate("location.hash")
    for expected in seen[-2::-1]:
        page.back()
        now = page.evaluate(state)
        # A slow machine can take the three keys for more than one gesture.
        while now not in seen:
            page.back()
            now = page.evaluate(state)
        assert now == expected
    assert show(stalled_trace, fragment=fragment).evaluate(state) == seen[-1]


@pytest.mark.parametrize(
    "fragment",
    [
        "#pick=__proto__&why=locks_99999&rows=t9999_1_2&view=5_1&select=x&threads=p,&table=%00&sort=--",
        "#pick=finding_1_-1&why=gap_length&rows=c0_NaN_Infinity&view=1e99_1e100&threads=9,9,x",
        "#pick=t1_-5_1e300&search=%3Cimg%20src%3Dx%3E&sort=toString",
    ],
)
def test_a_mangled_address_still_opens(show, incident_trace, fragment):
    page = show(incident_trace, fragment=fragment)
    page.press(*"bf.,vh", "Escape", "1")
    assert pick_is_on_screen(page)


@in_both_browsers
def test_the_heat_maps_worst_cell_is_reached_by_keyboard(show, stalled_trace):
    page = show(stalled_trace)
    assert "Worst: victim, at least 167 ms" in page.text("#heat-key")
    assert "waits in a cell" in page.text("#heat-key")
    page.evaluate("byId('heat').focus()")
    page.press("ArrowLeft")
    assert "Longest: hog, 1.00 ms at 0.784 s" in page.text("#heat-cell")
    page.press("ArrowRight", "Enter")
    assert "victim (31) waited at least 167 ms" in details(page)
    assert pick_is_on_screen(page)


def test_the_keyboard_moves_through_the_timeline(show, incident_trace):
    page = show(incident_trace)
    page.click(".finding", "frontend")
    page.evaluate("byId('timeline').focus()")
    page.press("ArrowDown")
    assert "lookup_index" in details(page)
    page.press("ArrowRight", "ArrowRight")
    assert "backend (102) ran on CPU 0" in details(page)
    start, end = view_of(page)
    page.press("w", "d")
    assert view_of(page)[0] > start
    assert view_of(page)[1] - view_of(page)[0] == pytest.approx((end - start) * 2 / 3)
    page.press("Escape")
    assert page.evaluate("view.pick") is None


@in_both_browsers
def test_the_mouse_picks_zooms_and_pans(show, incident_trace):
    page = show(incident_trace)
    page.press("0")
    at = point(page, BATCH, 1080 * MS)
    page.hover(at)
    assert "held by a CPU quota for 40.0 ms" in page.text("#tooltip")
    page.click_at(at)
    assert "quota" in page.text("#why > p")
    page.drag(point(page, BATCH, SECOND), point(page, BATCH, 1200 * MS), "Shift")
    selected = page.evaluate("[view.stretch.start, view.stretch.end]")
    assert selected == pytest.approx([SECOND, 1200 * MS], abs=3 * MS)
    page.wheel(point(page, BATCH, SECOND), -100, "Control")
    start, end = view_of(page)
    assert end - start < 1500 * MS
    page.drag(point(page, BATCH, 1150 * MS), point(page, BATCH, 1050 * MS))
    assert view_of(page) == pytest.approx([start + 100 * MS, end + 100 * MS], abs=4 * MS)
