"""rep import, on text in each tracer's layout. The live and guest tests use the real tracers."""

import gzip
import html
import json
import re
import textwrap
import zlib

import pytest

from support.programs import SOURCE, rep, rep_json, rep_lines
from support.tables import delays, pick, states, table
from support.trace import MS, US

NAMES = {0: "swapper/1", 7: "my app-1:2", 8: "a pid=9 [1]"}
# Microseconds, the running thread, ftrace's flags, and a waking or a switch.
EVENTS = [
    (0, 0, "d.h2.", (7,)),
    (10, 0, "d..2.", ("R", 7)),
    (100, 7, "d..3.", (8,)),
    (130, 7, "d..2.", ("R+", 8)),
    (200, 8, "d..2.", ("I", 7)),
    (300, 7, "d..2.", ("Z", 0)),
]
DELAYS = {NAMES[7]: (2, 80 * US), NAMES[8]: (1, 30 * US)}


def kernel_body(tid, what, arrow=" ==>", state=None):
    if len(what) == 1:
        return f"comm={NAMES[what[0]]} pid={what[0]} prio=120 target_cpu=001"
    return (
        f"prev_comm={NAMES[tid]} prev_pid={tid} prev_prio=120 prev_state={state or what[0]}"
        f"{arrow} next_comm={NAMES[what[1]]} next_pid={what[1]} next_prio=120"
    )


def raw_body(tid, what):
    return kernel_body(tid, what, "", {"R": "0", "R+": "256", "I": "128", "Z": "32"}.get(what[0]))


def plugin_body(tid, what):
    if len(what) == 1:
        return f"{NAMES[what[0]]}:{what[0]} [120] CPU:001"
    letter = {"R+": "R", "I": "W", "Z": "X"}.get(what[0], what[0])
    return f"{NAMES[tid]}:{tid} [120] {letter} ==> {NAMES[what[1]]}:{what[1]} [120]"


def lttng_body(tid, what):
    context = f'{{ procname = "x", tid = {tid} }}, '
    if len(what) == 1:
        return (
            f'{context}{{ comm = "{NAMES[what[0]]}", tid = {what[0]}, prio = 20, target_cpu = 1 }}'
        )
    state = {"R": 0, "R+": 256, "I": '( "TASK_IDLE" : container = 128 )', "Z": 32}[what[0]]
    return (
        f'{context}{{ prev_comm = "{NAMES[tid]}", prev_tid = {tid}, prev_prio = 20, prev_state = '
        f'{state}, next_comm = "{NAMES[what[1]]}", next_tid = {what[1]}, next_prio = 20 }}'
    )


FTRACE = "{name:>16}-{tid:<7} [001] {flags}  5.{us:06}: {event}: "
PERF = "{name:>16} {tid:5} [001]  5.{us:06}: sched:{event}: "
LAYOUTS = {
    "ftrace": (FTRACE, kernel_body),
    "ftrace, no flags": (FTRACE.replace("{flags}", ""), kernel_body),
    "ftrace, tgid": (FTRACE.replace("[", "({tid:7}) ["), kernel_body),
    "ftrace, no tgid": (FTRACE.replace("[", "(-------) ["), kernel_body),
    "ftrace, forgotten names": (FTRACE.replace("{name:>16}", "<...>"), kernel_body),
    "ftrace, latency": ("{name:>8.8}-{tid:<7}   1{flags} {us:5}us+: {event}: ", kernel_body),
    "ftrace, raw": (FTRACE, raw_body),
    "trace-cmd": ("{name:>16}-{tid:<5} [001]  5.{us:06}: {event}:       ", plugin_body),
    "trace-cmd, -t -l": ("{name:>8.8}-{tid:<5}   1{flags}  5.{us:06}000: {event}: ", plugin_body),
    "perf": (PERF, kernel_body),
    "trace-cmd, --ts-diff": (
        "{name:>16}-{tid:<5} [001]  5.{us:06}: (+15)    {event}: ",
        plugin_body,
    ),
    "trace-cmd, instance": ("loom: {name:>16}-{tid:<5} [001]  5.{us:06}: {event}: ", plugin_body),
    "trace-cmd, no success": (
        "{name:>16}-{tid:<5} [001]  5.{us:06}: {event}: ",
        lambda *event: plugin_body(*event).replace(" CPU:", "<CANT FIND FIELD success> CPU:"),
    ),
    "ftrace, a vendor's fields": (
        FTRACE,
        lambda *event: re.sub("(prio=120|state=\\S+)", r"\1 load=17 cpus=0-3", kernel_body(*event)),
    ),
    "perf, time of day": (PERF.replace("  5.", " 2025-03-01 09:34:41.613000  5."), kernel_body),
    "ctf": ("[5.{us:06}000] (+0.000001000) web-3 {event}: {{ cpu_id = 1 }}, ", lttng_body),
    "perf, plugin": (PERF, plugin_body),
    "perf, --ns, pid, period": (
        "{name} 7/{tid} [001] 5.{us:06}000:  1 sched:{event}: ",
        kernel_body,
    ),
    "perf, exited": (":-1 -1 [001]  5.{us:06}: sched:{event}: ", kernel_body),
    "perf, no task": ("[001]  5.{us:06}: sched:{event}: ", kernel_body),
}


def lines_of(layout, events=EVENTS):
    prefix, body = LAYOUTS[layout]
    return [
        prefix.format(
            name=NAMES[tid] if tid else "<idle>",
            tid=tid,
            flags=flags,
            us=us,
            event="sched_waking" if len(what) == 1 else "sched_switch",
        )
        + body(tid, what)
        for us, tid, flags, what in events
    ]


@pytest.fixture
def imported(tmp_path):
    def run_import(text, status=0):
        text = "\n".join(text) + "\n" if isinstance(text, list) else text
        (tmp_path / "in").write_bytes(text.encode() if isinstance(text, str) else text)
        result = rep("import", tmp_path / "in", "-o", tmp_path / "t.sched", status=status)
        run_import.log = result.stderr
        return tmp_path / "t.sched"

    return run_import


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_states(imported, layout):
    path = imported(lines_of(layout))
    info = rep_json("info", path)
    assert delays(path) == DELAYS
    assert states(path)[NAMES[8]] == {
        "unknown": 100 * US,
        "runnable": 30 * US,
        "running": 70 * US,
        "sleeping": 100 * US,
    }
    assert info["properties"]["source"] == layout.split(",")[0]
    assert pick([info], "duration_ns", "skipped_lines") == [(300 * US, 0)]
    assert pick([info["events_by_type"]], "switch", "waking", "rename") == [(4, 2, 0)]


def wrapped(text, breaker):
    return "".join(f"{piece}\n" for line in text.splitlines() for piece in breaker(line))


SYSTRACE = r"""<!DOCTYPE html><script>
match(/^  var linuxPerfData = "\\$/); match(/<script class="trace-data" type="application\/text">/);
</script><script class="trace-data" type="application/text">
PROCESS DUMP
</script>
  <script class="trace-data" type="application/text">
{}  </script><script class="trace-data" type="application/text">{{"traceEvents": []}}</script>"""
PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: text.replace("\n", " \n\n"),
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "single spaces": lambda text: re.sub(" +", " ", text),
    "tabs": lambda text: re.sub("  +", "\t", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "quoted": lambda text: textwrap.indent(text, "> > "),
    "html": lambda text: html.escape(text),
    "colours": lambda text: text.replace("sched_switch", "\033[01;31m\033[Ksched_switch\033[m"),
    "wrapped by a terminal": lambda text: wrapped(text, lambda x: re.findall(".{1,80}", x)),
    "wrapped by mail": lambda text: text.replace(" next_comm", "\nnext_comm"),
    "no final newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "atrace -z": lambda text: b"capturing trace... done\nTRACE:\n" + zlib.compress(text.encode()),
    "systrace's JSON": lambda text: json.dumps(
        {"traceEvents": [{"name": "sched_switch: a"}], "systemTraceEvents": text}, indent=1
    ).replace(">", "\\u003e"),
    "systrace's page": lambda text: SYSTRACE.format(text),
    "systrace's old page": lambda text: '<html><script>\n  var linuxPerfData = "\\\n{}";'.format(
        text.replace("\n", "\\n\\\n")
    ),
}


@pytest.mark.parametrize("paste", PASTES)
def test_pasted_text_reads_like_clean_text(imported, paste):
    for layout in ("ftrace", "trace-cmd", "perf"):
        text = "\n".join(lines_of(layout)) + "\n"
        clean = rep("dump", imported(text)).stdout
        assert rep("dump", imported(PASTES[paste](text))).stdout == clean != ""
        assert "Skipped" not in imported.log


@pytest.mark.parametrize(
    "pack",
    [lambda text: text.encode("utf-16"), lambda text: json.dumps({"systemTraceEvents": text})],
)
def test_names_beyond_ascii_survive(imported, pack):
    text = "\n".join(lines_of("ftrace")).replace(NAMES[7], "caf\xe9 \U0001f35e")
    assert "caf\xe9 \U0001f35e" in delays(imported(pack(text)))


def test_text_opens_without_an_import(imported, tmp_path):
    imported(lines_of("trace-cmd"))
    assert delays(tmp_path / "in") == DELAYS


def test_a_forgotten_name_is_no_name(imported):
    lines = lines_of("ftrace")
    lines[4:] = [line.replace(NAMES[7], "<...>") for line in lines[4:]]
    assert delays(imported(lines)) == DELAYS


def test_the_frames_of_an_event_that_is_left_out_are_not_skipped_lines(imported):
    lines = lines_of("perf")
    lines[2:2] = [
        "a 7 [001] 5.000050:  250000 cpu-clock: ",
        "\t401200 knead+0x20 (/opt/bakery)",
        "",
    ]
    assert rep_json("info", imported(lines))["skipped_lines"] == 0


def test_the_plugins_x_is_dead_on_an_old_kernel_and_parked_on_a_new_one(imported):
    events = [(0, 0, "", ("R", 7)), (10, 7, "", ("x", 8)), (30, 8, "", ("S", 0))]
    assert states(imported(lines_of("trace-cmd", events)))[NAMES[7]] == {"running": 10 * US}
    events[2] = (30, 8, "", ("I", 0))
    assert states(imported(lines_of("trace-cmd", events)))[NAMES[7]]["sleeping"] == 20 * US


def test_other_lines_are_counted(imported):
    other = "a-1 [000] ..... 4.000000: cpu_idle: state=1 cpu_id=0"
    path = imported(["Seen on web-3:", "```", "# tracer: nop", other, *lines_of("ftrace"), "```"])
    assert "Skipped 3 lines (first: line 1)" in imported.log
    assert "left out: 1" in imported.log
    assert rep_json("info", path)["skipped_lines"] == 3
    assert delays(path) == DELAYS
    assert rep_lines("dump", path)[0]["time_ns"] == 0


def test_text_in_a_marker_is_not_an_event(imported):
    lines = lines_of("ftrace")
    marker = f"a-1 [000] ..... 5.000001: tracing_mark_write: {lines[3]}"
    assert rep_json("info", imported([marker, *lines]))["events"] == len(lines)


def wakers(path):
    return sorted(pick(table("wakeups", path), "tid", "context", "waker_tid"))


def test_only_a_known_context_blames_a_thread(imported):
    assert wakers(imported(lines_of("ftrace"))) == [(7, "hardirq", None), (8, "task", 7)]
    assert wakers(imported(lines_of("perf"))) == [(7, "unknown", None), (8, "unknown", None)]


def test_sched_wakeup_stands_in_for_sched_waking(imported):
    lines = [line.replace("sched_waking", "sched_wakeup") for line in lines_of("ftrace")]
    assert delays(imported(lines)) == DELAYS


def test_text_with_no_wakings_says_so(imported):
    path = imported([line for line in lines_of("ftrace") if "waking" not in line])
    assert "no sched_waking" in imported.log
    assert "wakings" not in rep_json("info", path)["facts"]


def test_perfs_stacks_are_kept_and_tell_the_context(imported):
    lines = lines_of("perf")
    frames = {
        0: ["try_to_wake_up", "hrtimer_wakeup", "hrtimer_interrupt", "do_syscall_64"],
        2: ["try_to_wake_up", "pipe_write", "do_syscall_64"],
        4: ["perf_trace_sched_switch", "__schedule", "pipe_read"],
    }
    for index, names in frames.items():
        lines[index] += "".join(f"\n\tffffffff81000100 {n}+0x1f ([kernel.kallsyms])" for n in names)
    lines[4] += (
        "\n\t ee137 a::f(int) const+0x7 (/srv/my app (deleted))\n\t 1470 [unknown] (/bin/x)\n"
    )
    path = imported(lines)
    events = rep_lines("dump", path, "--stacks")
    assert wakers(path) == [(7, "hardirq", None), (8, "task", 7)]
    assert events[0]["flags"] == ["timer"]
    assert pick(events[4:5], "kernel_stack", "user_stack") == [
        (["__schedule", "pipe_read"], ["a::f(int) const", "x+0x1470"])
    ]
    assert rep_json("info", path)["skipped_lines"] == 0


def test_an_ftrace_stack_belongs_to_its_own_cpus_event(imported):
    lines = lines_of("ftrace")
    elsewhere = lines[2].replace("[001]", "[002]").replace("5.000100", "5.000201")
    lines[5:5] = [elsewhere, "a-8 [001] d..2. 5.000202: <stack trace>", " => schedule", " => f"]
    events = rep_lines("dump", imported(lines), "--stacks")
    assert [event["kernel_stack"] for event in events[4:6]] == [["schedule", "f"], None]


@pytest.mark.parametrize(
    ("layout", "index", "mark", "count"),
    [
        ("ftrace", 2, "CPU:1 [LOST 12 EVENTS]", 12),
        ("ftrace", 2, "CPU:1 [LOST EVENTS]", 0),
        ("trace-cmd", 2, "CPU:1 [12 EVENTS DROPPED]", 12),
        ("trace-cmd, instance", 2, "loom: CPU:1 [12 EVENTS DROPPED]", 12),
        ("perf", 2, "a 7 [001] 5.900000: PERF_RECORD_LOST lost 12", 12),
        ("perf", 3, "a 7 [001] 5.900000: PERF_RECORD_LOST lost 12", 12),
    ],
)
def test_lost_events_are_unknown_time_and_not_a_delay(imported, layout, index, mark, count):
    events = [(0, 0, "d..2.", ("R", 8)), (1000, 8, "d..2.", (7,)), (900_000, 8, "d..2.", ("R", 7))]
    lines = lines_of(layout, events)
    lines.insert(index, mark)
    path = imported(lines)
    info = rep_json("info", path)
    assert pick(info["gaps"], "cpu", "start_ns", "duration_ns") == [(1, MS, 899 * MS)]
    assert info["lost"] == count
    assert states(path)[NAMES[7]] == {"unknown": 900 * MS}


def test_an_overwritten_buffer_is_unknown_until_it_starts(imported):
    early = "b-9 [000] d..2. 4.000000: sched_waking: comm=c pid=10 prio=120 target_cpu=001"
    header = "# entries-in-buffer/entries-written: 7/57   #P:2"
    path = imported([header, early, "##### CPU 1 buffer started ####", *lines_of("ftrace")])
    gaps = rep_json("info", path)["gaps"]
    assert pick(gaps, "cpu", "start_ns", "duration_ns", "count") == [(1, 0, 1000 * MS, 50)]


def test_a_gap_is_placed_even_if_its_mark_comes_in_a_later_round(imported):
    pingpong = [(us, 7 + us % 2, "d..2.", ("R", 8 - us % 2)) for us in range(1, 999_000, 301)]
    lone = "b-9 [000] d..2. 5.{:06}: sched_waking: comm=c pid=10 prio=120 target_cpu=000"
    lines = [lone.format(1), *lines_of("trace-cmd", pingpong), "CPU:0 [LOST 3 EVENTS]"]
    gaps = rep_json("info", imported([*lines, lone.format(999_001)]))["gaps"]
    assert pick(gaps, "cpu", "start_ns", "duration_ns") == [(0, 0, 999 * MS)]


def test_a_cut_line_is_a_loss_and_never_a_wrong_thread(imported):
    lines = lines_of("ftrace")
    lines[3] = lines[3].replace("next_pid=8 next_prio=120", "next_pid=1")
    path = imported(lines)
    assert "cut short" in imported.log
    assert delays(path) == {NAMES[7]: (1, 10 * US)}
    assert sorted(row["tid"] for row in table("threads", path)) == [7, 8]


def test_time_on_a_cpu_that_the_text_leaves_out_is_not_a_delay(imported):
    events = [(0, 0, "d..2.", ("R", 8)), *((us, 8, "d..2.", (7,)) for us in (10, 5000, 9000))]
    lines = lines_of("ftrace", [*events, (9020, 8, "d..2.", ("S", 7))])
    lines[1:3] = [line.replace("target_cpu=001", "target_cpu=003") for line in lines[1:3]]
    assert delays(imported(lines)) == {NAMES[7]: (1, 20 * US)}
    assert "leaves out some CPUs, such as 3" in imported.log


def test_one_cpu_after_another_is_sorted(imported):
    later = [line.replace("[001]", "[000]").replace(" 5.", " 6.") for line in lines_of("ftrace")]
    path = imported(later + lines_of("ftrace"))
    times = [event["time_ns"] for event in rep_lines("dump", path)]
    assert times == sorted(times)
    assert rep_json("info", path)["lost"] == 0


def test_forks_renames_and_reused_tids_keep_threads_apart(imported):
    bodies = [
        "task_newtask: pid=7 comm=sh clone_flags=1200000 oom_score_adj=0",
        "sched_process_fork: comm=sh pid=5 child_comm=sh child_pid=7",
        "task_rename: pid=7 oldcomm=sh newcomm=ls oom_score_adj=0",
    ]
    later = [f"sh-5 [000] ..... 6.00000{i}: {body}" for i, body in enumerate(bodies)]
    path = imported(lines_of("ftrace") + later)
    rows = table("threads", path, "-t", 7)
    assert sorted(pick(rows, "name", "tgid")) == [("ls", 7), (NAMES[7], None)]


def test_kernel_work_and_locks(imported):
    bodies = [
        "irq_handler_entry: irq=27 name=PCIe PME",
        "softirq_raise: vec=3 [action=NET_RX]",
        "irq_handler_exit: irq=27 ret=handled",
        "softirq_entry: vec=3 [action=NET_RX]",
        "softirq_exit: vec=3 [action=NET_RX]",
        "local_timer_entry: vector=236",
        "local_timer_exit: vector=236",
        "workqueue_execute_start: work struct 0xffff8ee4a7c305c8: function flush",
        "contention_begin: 0xffff8ee4a7c30000 (flags=SPIN|WRITE)",
        "contention_end: 0xffff8ee4a7c30000 (ret=0)",
        "workqueue_execute_end: work struct 0xffff8ee4a7c305c8: function flush",
    ]
    lines = lines_of("ftrace")
    lines[2:2] = [f"a-7 [001] ..... 5.{20 + i:06}: {body}" for i, body in enumerate(bodies)]
    path = imported(lines)
    assert sorted(pick(table("kwork", path), "name", "total_ns")) == [
        ("NET_RX", US),
        ("PCIe PME", 2 * US),
        ("flush", 3 * US),
        ("local_timer", US),
    ]
    assert pick(table("locks", path), "type", "total_ns") == [("rwlock:W", US)]
    assert "a7c3" not in rep("dump", path).stdout


def test_perfs_header_gives_the_host_and_the_wall_clock(imported):
    header = ["# hostname : web-3", "# os release : 6.1.0"]
    header += [
        "# reference time: 2025-03-01 09:34:41.000000 = 1740821681.000000 (TOD) = 4.5 (mono)"
    ]
    info = rep_json("info", imported(header + lines_of("perf")))
    assert pick([info], "host", "kernel", "start_wall_ns") == [
        ("web-3", "6.1.0", 1740821681_500_000_000)
    ]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (b"PERFILE2" + bytes(100), "header is damaged"),
        (b"\x17\x08Dtracing5" + bytes(100), "trace-cmd report"),
        (b"", "is empty"),
        (bytes(100), "is not text"),
        ("Dear all,\nit was slow.\n", "no scheduler events"),
        ("# tracer: nop\n#\n", "no scheduler events"),
        ([x.replace("[001]", "") for x in lines_of("perf")], "no CPU column"),
        ([x.replace("5.0", "50") for x in lines_of("ftrace")], "not in seconds"),
        ([x[:75] for x in lines_of("ftrace")], "cut short"),
    ],
    ids=range(9),
)
def test_what_cannot_be_imported_gets_advice_and_no_file(imported, text, advice):
    assert not imported(text, status=1).exists()
    assert advice in imported.log


def test_a_trace_needs_no_import(imported, trace):
    imported(trace.write(MS).read_bytes(), status=1)
    assert "a trace already" in imported.log


@pytest.mark.parametrize("width", [64, 80, 100, 110, 120, 132])
def test_a_terminals_edge_may_fall_in_any_field(imported, width):
    sample = SOURCE / "tests/golden/v1-chain.sched"
    text = rep("export", "--format", "ftrace", sample, "--from", "1ms", "-o", "-").stdout
    text = re.sub(r"(?m)^#.*\n", "", text)
    clean = rep("dump", imported(text)).stdout
    folded = imported(wrapped(text, lambda line: re.findall(f".{{1,{width}}}", line)))
    assert rep("dump", folded).stdout == clean


def test_a_name_may_look_like_a_comment(imported):
    lines = [
        line.replace(NAMES[7], "# x").replace("# x-", "   # x-") for line in lines_of("ftrace")
    ]
    assert rep_json("info", imported(lines))["events"] == len(lines)


def test_nothing_private_passes_for_the_kernels(imported, tmp_path):
    lines = [re.sub("prev_state=[SD]", "prev_state=I", line) for line in lines_of("ftrace")]
    lines[5:5] = ["a-8 [001] d..2. 5.000202: <stack trace>", " => schedule", " => ffffffffc0a01234"]
    rep("redact", imported(lines), "-o", tmp_path / "public.sched")
    dump = rep("dump", tmp_path / "public.sched", "--stacks").stdout
    assert "schedule" in dump
    assert [word for word in (NAMES[7], NAMES[8], "c0a01234") if word in dump] == []
