"""`rep summary`: the first screen, and the findings that need no roles."""

import os
import shlex

import pytest

from support import stories
from support.findings import findings, only
from support.programs import rep, rep_json
from support.stories import FSYNC, FUTEX, PIPE_READ, Stage, at
from support.trace import MS, SECOND, US, Trace


def test_the_stalls_of_a_chain_are_one_finding(trace):
    path = trace.write(stories.chain(Stage(trace), stalls=(5, 10, 15)))
    assert only(path, "lock")["text"] == (
        "janitor (pid 102) slept in compact_index while holding a mutex. backend (pid 101) waited "
        "for a mutex in lookup_index: 240 ms in all (70% of its time), 3 times, at worst 80.0 ms. "
        "Also held up: frontend (pid 100); 480 ms for all together."
    )
    first_screen = rep(cwd=path.parent).stdout.splitlines()
    assert first_screen[0].startswith("test-host, Linux 6.1.0, 3 CPUs (100% idle), 341 ms")
    assert first_screen[1] == "Nothing lost."
    assert first_screen[4] == "    $ rep why 1"


def test_a_chain_is_found_without_stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(stories, "at", lambda *_: {})
    trace = Trace(tmp_path / "trace.sched", facts="context|timers|wakings|snapshot")
    path = trace.write(stories.chain(Stage(trace), requests=40))
    assert only(path, "long_wait")["culprit"]["name"] == "janitor"
    assert "Not recorded: stacks, CPU quotas and I/O waits." in rep(path).stdout


@pytest.mark.parametrize("options", [(), ("--name", "front*"), ("--from", "20ms")])
def test_a_findings_command_explains_its_stall(tmp_path, options):
    trace = Trace(tmp_path / "a trace's name")
    finding = only(trace.write(stories.chain(Stage(trace))), "lock", *options)
    answer = rep_json(*shlex.split(finding["command"])[1:])
    assert [answer[key] for key in ("tid", "start_ns", "end_ns")] == [
        finding[key] for key in ("tid", "start_ns", "end_ns")
    ]


@pytest.mark.parametrize(("affinity", "kind"), [("0", "starvation"), ("0-1", "idle_cpu")])
def test_a_long_delay_names_the_rival_and_any_idle_cpu(trace, affinity, kind):
    path = trace.write(stories.hog(Stage(trace), affinity=affinity))
    assert only(path, kind)["text"].startswith(
        "hog (pid 100), at nice -20, took CPU 0, running in spin. CPU 1 was idle"
    )
    assert findings(path, "--name", "bystander") == findings(path, "-C", "1") == []


@pytest.mark.parametrize("settings", [{"wait_ns": 12 * MS}, {"nice": 19}])
def test_a_fair_wait_for_a_cpu_is_no_finding(trace, settings):
    assert "Nothing unusual." in rep(trace.write(stories.hog(Stage(trace), **settings))).stdout


def test_a_slow_server_is_a_finding(trace):
    path = trace.write(stories.client_and_server(Stage(trace), slow_ns=60 * MS))
    finding = only(path, "lag")
    assert (finding["culprit"]["name"], finding["cause"]) == ("server", "running")
    assert [victim["name"] for victim in finding["victims"]] == ["server", "client"]
    assert only(path, "slow_reply", "--name", "client")["site"] == ["get_reply"]


def test_a_server_with_nothing_to_do_is_an_idle_loop(trace):
    path = trace.write(stories.client_and_server(Stage(trace), pause_ns=300 * MS))
    assert findings(path) == []
    assert "1 idle loop (--idle)" in rep(path).stdout
    assert only(path, "idle_loop", "--idle")["name"] == "server"


def test_a_worker_whose_producer_pauses_is_an_idle_loop(trace):
    stage = Stage(trace, "producer", "worker")
    for index in range(30):
        now = (index + 1) * MS + (200 * MS if index > 20 else 0)
        stage.alarm(now, "producer")
        stage.run(now + 10 * US, "worker", by="producer")
        stage.sleep(now + 20 * US, "producer")
        stage.sleep(now + 30 * US, "worker", **at(PIPE_READ, "next_job"))
    assert findings(trace.write(300 * MS)) == []


def test_the_throttled_threads_of_a_cgroup_are_one_finding(trace):
    stage = Stage(trace, "a", "b")
    trace.event(-1, None, "cgroup", path="/api", quota_ns=20 * MS, period_ns=100 * MS)
    for name in "ab":
        stage.attributes(name, cgroup="/api")
        stage.alarm(MS, name)
        stage.sleep(11 * MS, name, state="R", flags="throttled")
        trace.switch(100 * MS, stage.cpus[name], 0, stage.tids[name])
    text = only(trace.write(110 * MS), "throttling")["text"]
    assert "Cgroup /api used up its CPU quota (20.0 ms per 100 ms)" in text
    assert "a (pid 100) and b (pid 101) were throttled: 178 ms in all" in text


@pytest.mark.parametrize(("flags", "expected"), [("", ["io"]), ("kernel", [])])
def test_many_short_waits_for_io_add_up(trace, flags, expected):
    stage = Stage(trace)
    stage.add("committer", **({"flags": flags} if flags else {}))
    stage.alarm(0, "committer")
    for start_ns in range(MS, 500 * MS, 10 * MS):
        stage.sleep(start_ns, "committer", state="D", flags="iowait", **at(FSYNC, "commit_log"))
        stage.run(start_ns + 3 * MS, "committer")
    found = findings(trace.write(500 * MS))
    assert [finding["kind"] for finding in found] == expected
    assert all("I/O (fsync) in commit_log: 150 ms in all" in f["text"] for f in found)


def test_one_longer_wait_elsewhere_does_not_name_the_io(trace):
    stage = Stage(trace)
    stage.add("committer")
    stage.alarm(0, "committer")
    for start_ns in range(MS, 500 * MS, 10 * MS):
        function, length_ns = ("rotate_log", 8 * MS) if start_ns == MS else ("commit_log", 3 * MS)
        stage.sleep(start_ns, "committer", state="D", flags="iowait", **at(FSYNC, function))
        stage.run(start_ns + length_ns, "committer")
    finding = only(trace.write(500 * MS), "io")
    assert (finding["site"], finding["count"]) == (["commit_log"], 49)


def test_a_long_interrupt_on_an_idle_cpu(trace):
    trace.cpus(0)
    trace.event(MS, 0, "irq_entry", irq=40, name="nvme0q1")
    trace.event(9 * MS, 0, "irq_exit", irq=40)
    finding = only(trace.write(20 * MS), "interrupt")
    assert finding["text"] == "Interrupt nvme0q1 held CPU 0 for 8.00 ms."
    assert rep_json(*shlex.split(finding["command"])[1:])["work"][0]["name"] == "nvme0q1"


def test_a_long_softirq_and_its_victim_are_one_finding(trace):
    stage = Stage(trace, "sender")
    stage.add("victim", cpu=0)
    stage.alarm(MS, "sender")
    trace.event(2 * MS, 0, "softirq_raise", vector=3, context="task")
    trace.event(2 * MS, 0, "softirq_entry", vector=3)
    trace.waking(3 * MS, 0, 101, 100, context="hardirq", flags="timer")
    trace.event(40 * MS, 0, "softirq_exit", vector=3)
    stage.sleep(40 * MS, "sender", then="victim")
    assert only(trace.write(50 * MS), "interrupt")["text"] == (
        "Softirq NET_RX, raised by sender, held CPU 0. victim (pid 101) waited for a CPU: 37.0 ms."
    )


@pytest.mark.parametrize(("every_ns", "count"), [(5 * MS, 1), (200 * MS, 0)])
def test_a_storm_is_rolled_up_to_the_ancestor_that_lasts(trace, every_ns, count):
    Stage(trace, "cron").alarm(0, "cron")
    for index in range(60):
        now, shell, child = (index + 1) * every_ns, 1000 + 2 * index, 1001 + 2 * index
        for step, (parent, tid) in enumerate(((100, shell), (shell, child))):
            trace.event(now + step * MS, 0, "fork", tid=tid, tgid=tid, parent_tid=parent, name="sh")
            trace.event(now + step * MS, 0, "wakeup_new", tid=tid, waker_tid=parent)
            trace.switch(now + step * MS, 0, parent, tid, state="X" if step else "R")
        trace.switch(now + 2 * MS, 0, child, 100, state="X")
    found = findings(trace.write(61 * every_ns))
    assert [finding["kind"] for finding in found] == ["storm"] * count
    assert all(
        "cron (pid 100) started 120 short-lived processes, such as sh" in f["text"] for f in found
    )


def test_threads_that_are_stuck_throughout(trace):
    stage = Stage(trace)
    for name in ("ls", "df"):
        stage.add(name, state="D", stacks={"kernel_stack": ["rpc_wait_bit", "__x64_sys_statx"]})
    stage.add("deadlocked", stacks=at(FUTEX, "pthread_mutex_lock@libc.so.6", "transfer"))
    stage.add("patient", stacks=at(FUTEX, "pthread_cond_wait@libc.so.6", "next_job"))
    stage.add("kworker", state="I")
    assert [(f["kind"], f["text"]) for f in findings(trace.write(2 * SECOND))] == [
        (
            "stuck",
            "ls (pid 100) and df (pid 101) are stuck, waiting uninterruptibly (statx): since "
            "before the trace began, so for at least 2.00 s (4.00 s in all).",
        ),
        (
            "stuck",
            "deadlocked (pid 102) is stuck, waiting for a mutex in transfer: since before the "
            "trace began, so for at least 2.00 s.",
        ),
    ]


@pytest.mark.parametrize("fired_ns", [13 * MS, 15 * MS])
def test_a_saved_file_opens_on_its_last_trigger(trace, fired_ns):
    stage = Stage(trace)
    stories.hog(stage, wait_ns=5 * MS)
    stage.add("worse", state="D")
    trigger = {"kind": "delay", "threshold_ns": 2 * MS}
    trace.event(5 * MS, None, "trigger", tid=102, waited_ns=3 * MS, **trigger)
    trace.event(fired_ns, None, "trigger", tid=101, waited_ns=fired_ns - 10 * MS, **trigger)
    trace.event(20 * MS, None, "trigger", kind="signal", tid=None)
    path = trace.write(SECOND)
    first, second = findings(path)
    assert first["text"].startswith(
        "Saved by delay>2.00 ms: hog (pid 100), at nice -20, took CPU 0"
    )
    assert (first["kind"], first["start_ns"], first["end_ns"]) == ("trigger", 10 * MS, 15 * MS)
    assert second["kind"] == "stuck"
    assert rep_json("why", path)["name"] == "victim"


@pytest.mark.parametrize("woken_ns", [None, 700 * MS, 950 * MS])
def test_a_saved_file_opens_on_its_trigger_even_if_that_wait_looks_like_rest(trace, woken_ns):
    stage = Stage(trace, "shell", "child")
    stage.alarm(MS, "shell")
    stage.alarm(MS, "child")
    stage.sleep(2 * MS, "shell", state="D", **at(["wait_for_completion", "kernel_clone"], "spawn"))
    if woken_ns:
        stage.run(woken_ns, "shell", by="child")
        stage.sleep(woken_ns + MS, "shell", **at(PIPE_READ, "prompt"))
    trigger = {"kind": "blocked", "tid": 100, "threshold_ns": 500 * MS, "waited_ns": 798 * MS}
    trace.event(800 * MS, None, "trigger", **trigger)
    finding = only(trace.write(SECOND), "trigger")
    assert (finding["name"], finding["start_ns"]) == ("shell", 2 * MS)
    assert finding["end_ns"] == (woken_ns or SECOND)


def test_a_gap_is_reported_and_is_no_delay(trace):
    Stage(trace, "late").wake(MS, "late")
    trace.lost(2 * MS, 0, 898 * MS, count=1234)
    trace.switch(901 * MS, 0, 0, 100)
    path = trace.write(SECOND)
    summary = rep_json("summary", path)
    assert (summary["trusted"], summary["findings"]) == (False, [])
    assert "1,234 scheduling events were lost in 1 gap" in summary["trust"]
    assert "90% of CPU time is unknown" in summary["trust"]
    assert "Nothing unusual in what was recorded." in rep(path).stdout


def test_many_findings_fit_one_screen(trace):
    stage = Stage(trace)
    for index in range(30):
        stage.add(f"stuck-{index}", state="D", stacks={"kernel_stack": [f"wait_{index}"]})
    text = rep(trace.write(SECOND), env={**os.environ, "COLUMNS": "80"}).stdout
    assert len(text.splitlines()) <= 24
    assert "more findings (--top all)" in text


def test_markdown_holds_the_tree_and_keeps_names_as_text(trace):
    stage = Stage(trace)
    end_ns = stories.hog(stage)
    trace.event(2 * MS, 0, "rename", tid=100, name="```\n<b>\x1b[2J")
    path = trace.write(end_ns)
    prose, tree = rep(path, "--markdown").stdout.split("#### Finding 1")
    assert "victim (pid 101) waited for a CPU: 50.0 ms" in prose
    assert "<b>" not in prose
    assert [line for line in tree.splitlines() if line.startswith("```")] == ["````"] * 2
    assert "ran instead" in tree
    assert "\x1b" not in prose + tree + rep(path).stdout + rep("why", path).stdout


@pytest.mark.parametrize(
    ("frames", "wrong"),
    [
        (["nvme_reset_work", "process_one_work", "worker_thread"], "waiting for work"),
        (["cgroup_can_fork", "copy_process", "kernel_clone"], "vfork"),
    ],
)
def test_a_stacks_root_does_not_name_its_wait(trace, frames, wrong):
    trace.cpus(0)
    trace.thread(10, "stuck", state="D", stacks={"kernel_stack": ["schedule!scheduler", *frames]})
    (finding,) = rep_json("summary", trace.write(SECOND))["findings"]
    assert frames[0] in finding["text"]
    assert wrong not in finding["text"]


def test_a_lock_wait_of_unknown_context_is_a_finding(trace):
    trace.cpus(0, idle=False)
    trace.thread(10, "app", running=True)
    trace.event(MS, 0, "lock_begin", tid=10, lock=1, flags="spin", context="unknown")
    trace.event(301 * MS, 0, "lock_end", tid=10, lock=1, context="unknown")
    (finding,) = rep_json("summary", trace.write(400 * MS))["findings"]
    assert finding["kind"] == "lock"


def test_markdown_says_what_it_leaves_out(trace):
    path = trace.write(stories.client_and_server(Stage(trace), pause_ns=300 * MS))
    assert "Not shown: 1 idle loop" in rep(path, "--markdown").stdout


def test_silence_says_what_was_looked_at_and_where_the_time_went(trace):
    screen = rep(trace.write(stories.client_and_server(Stage(trace)))).stdout
    assert "Nothing unusual. Looked at the waits of 2 threads for CPUs, locks," in screen
    assert "server (pid 101) ran 2.00 ms (10% of a CPU), and was hardly held up" in screen
    assert "client (pid 100) ran 800 us (4% of a CPU), waited 1.60 ms for replies" in screen


@pytest.mark.parametrize("typed", ["Server", "srever", "serv", "my-server"])
def test_a_filter_that_matches_nothing_says_what_is_near(trace, typed):
    path = trace.write(stories.client_and_server(Stage(trace)))
    hint = "no thread matches; did you mean 'server'?"
    screen = rep(path, "--name", typed).stdout
    assert hint in screen
    assert "Nothing unusual" not in screen
    assert hint in rep(path, "--name", typed, "--json").stderr
    assert hint in rep("waits", path, "--name", typed).stderr
    assert hint in rep("why", path, "--name", typed, status=2).stderr


def test_a_name_in_place_of_a_file_gets_a_hint(tmp_path):
    assert "use --name postgres" in rep("why", "postgres", cwd=tmp_path, status=1).stderr
