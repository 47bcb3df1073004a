"""rep redact: no private string is left, and no figure changes."""

import json
import stat

import pytest

from support import assembler, spec_reader
from support.incident import END_NS, add_incident, unpacked
from support.programs import rep, rep_json, rep_lines
from support.trace import MS, Trace

REPORTS = ["threads", "latency", "cpus", "wakeups", "stacks", "kwork", "locks"]


def redact(path, *options):
    out = path.with_name("public.sched")
    rep("redact", path, *options, "-o", out)
    return out


def reveal(names, text, *options):
    return rep("redact", "--reveal", names, *options, input=text).stdout


def thread_names(path):
    return {thread["tid"]: thread["name"] for thread in rep_json("threads", path)["threads"]}


def functions(path):
    return {name for row in rep_json("stacks", path)["stacks"] for name in row["user"]}


@pytest.fixture
def private(trace):
    trace.header.update(host="SECRET-host", focus="--cgroup /SECRET", owner="SECRET")
    return add_incident(trace, "SECRET_").write(END_NS)


@pytest.fixture
def names(tmp_path):
    return tmp_path / "names.txt"


def test_no_private_string_is_left(private):
    assert unpacked(private).count(b"SECRET") > 12
    text = unpacked(redact(private))
    for word in (b"SECRET", b"srv", b"libc", b"epoll_wait"):
        assert word not in text
    for word in (b"kworker/0:1", b"eth0-rx", b"futex_wait", b"6.1.0"):
        assert word in text


def test_every_report_translates_back_to_the_original(private, names):
    public = redact(private, "--map", names)
    for report in REPORTS:
        revealed = json.loads(reveal(names, rep(report, public, "--json").stdout, "--json"))
        for key, rows in rep_json(report, private).items():
            if isinstance(rows, list):
                assert sorted(revealed[key], key=repr) == sorted(rows, key=repr)


def test_findings_and_their_answers_stay_the_same(private, names):
    public = redact(private, "--map", names)
    findings = rep_json("summary", private)["findings"]
    assert any("SECRET_compact_index" in finding["text"] for finding in findings)
    texts = [finding["text"] for finding in rep_json("summary", public)["findings"]]
    assert [reveal(names, text) for text in texts] == [finding["text"] for finding in findings]
    for number in range(1, len(findings) + 1):
        answer = reveal(names, rep("why", public, number, "--json").stdout, "--json")
        assert json.loads(answer) == rep_json("why", private, number)


def test_what_it_does_not_know_is_dropped(tmp_path):
    fields = [("tid", spec_reader.TID), ("name", spec_reader.STRING), ("argv", spec_reader.STRING)]
    types = {10: ("thread", fields), 99: ("login", [("user", spec_reader.STRING)])}
    strings = [b"SECRET name", b"SECRET field", b"SECRET event", b"SECRET unused"]
    definitions = [assembler.definition(0, i + 1, text) for i, text in enumerate(strings)]
    constant = assembler.constant
    columns = {10: [constant(n) for n in (0, 5, 1, 2)], 99: [constant(0), constant(3)]}
    group = assembler.group(spec_reader.NONE, 1, [10, 99], columns)
    file = assembler.Assembler().segment(body=assembler.header(types, extra=b"SECRET header"))
    file.round(MS, group, definitions=definitions, others=[(77, b"SECRET chunk", {})])
    path = tmp_path / "newer.sched"
    path.write_bytes(file.close().data())
    public = redact(path)
    assert b"SECRET" not in unpacked(public)
    assert [event["name"] for event in rep_lines("dump", public)] == ["thread-1"]


def test_a_kernel_thread_keeps_only_names_that_are_the_kernels(trace):
    trace.cpus(0)
    trace.thread(2, "kthreadd", flags="kernel")
    trace.thread(3, "10.1.2.3-manage", flags="kernel")
    trace.thread(4, "ksoftirqd/0", flags="kernel")
    trace.thread(7, "kworker/R-wg-crypt-SECRET", flags="kernel")
    for tid, name in [(5, "kworker/u4:1"), (6, "SECRET-helper")]:
        trace.event(tid * MS, 0, "fork", tid=tid, name="kthreadd", flags="kernel")
        trace.event(tid * MS + 1, 0, "rename", tid=tid, name=name)
    trace.event(7 * MS, 0, "exec", tid=6, old_tid=6)
    trace.event(8 * MS, 0, "rename", tid=999, name="SECRET-unknown")
    public = redact(trace.write(10 * MS))
    assert b"SECRET" not in unpacked(public)
    kept = {name for name in thread_names(public).values() if not name.startswith("thread-")}
    assert kept - {""} == {"kthreadd", "ksoftirqd/0", "kworker/u4:1", "kworker/R-wg-cr"}


def test_an_administrators_word_in_a_kernel_threads_or_interrupts_name_is_replaced(trace, names):
    public = ["jbd2/sda1-8", "irq/24-ACPI:Ged", "rcu_tasks_kthre", "napi/enp3s0f1-8", "nvme0q12"]
    public += ["virtio2-input.0", "eth0-TxRx-3", "local_timer", "kworker/u4:1H"]
    private = ["napi/acme0-12", "wg-crypt-acme", "drbd_w_acme", "irq/45-acme", "acme-TxRx-0"]
    private += ["acmebond", "enx02a1b2c3d4e5", "sdacme", "eth0-\u00e4\u00f6"]
    trace.cpus(0)
    for number, name in enumerate(public + private, 5):
        trace.thread(number, name, flags="kernel")
        trace.event(number * 10, 0, "irq_entry", irq=number, name=name)
        trace.event(number * 10 + 5, 0, "irq_exit", irq=number)
    redacted = redact(trace.write(MS), "--map", names)
    assert b"acme" not in unpacked(redacted)
    interrupts = [row["name"] for row in rep_json("kwork", redacted)["work"]]
    for shown in (thread_names(redacted).values(), interrupts):
        assert set(shown) & {*public, *private} == set(public)
        assert set(reveal(names, "\n".join(shown)).splitlines()) == {*public, *private}


def test_user_text_in_kernel_places_is_replaced(trace):
    trace.cpus(0)
    frames = ["bpf_prog_1f_SECRET", "bpf_prog_2e_SECRET@[bpf_prog_2e_SECRET]", "f@/opt/SECRET/x.ko"]
    trace.thread(5, "a", stacks={"kernel_stack": frames})
    trace.event(1, None, "attributes", tid=5, affinity="SECRET")
    assert b"SECRET" not in unpacked(redact(trace.write(MS)))


def test_offsets_do_not_tell_the_binary_and_translate_back(trace, names):
    trace.cpus(0)
    stack = ["0x2620@/bin/app#aa", "f@/bin/app#aa", "0x77a1@/lib/open.so#bb"]
    trace.thread(5, "a", stacks={"user_stack": stack})
    path = trace.write(MS)
    public = redact(path, "--map", names, "--keep", "open.so")

    def offsets(file):
        return {frame[3] for frame in spec_reader.Reader(file.read_bytes()).defined[2].values()}

    assert len(offsets(public)) == 3 and offsets(public) & offsets(path) == {0x77A1}
    shown = rep("stacks", public, "--folded").stdout
    assert reveal(names, shown) == rep("stacks", path, "--folded").stdout != shown
    assert "app+0x2620" in reveal(names, shown)


def test_cgroups_keep_their_tree(private):
    public = redact(private)
    below = rep_json("threads", public, "--cgroup", "/cgroup-1")["threads"]
    assert [thread["tid"] for thread in below] == [104]
    assert b"/cgroup-1/cgroup-2" in unpacked(public)


def test_keep_and_hide(private):
    options = ["--keep", "*end", "--keep", "libc.so*", "--hide", "*back*", "--hide", "eth*"]
    public = redact(private, *options)
    assert thread_names(public)[101] == "SECRET_frontend"
    assert thread_names(public)[102].startswith("thread-")
    assert {"read", "epoll_wait"} <= functions(public)
    text = unpacked(public).replace(b"SECRET_frontend", b"")
    assert b"/libc.so.6" in text
    for word in (b"SECRET", b"/usr", b"eth0"):
        assert word not in text


def test_a_pseudonym_never_equals_a_name_that_stays(trace):
    trace.cpus(0)
    trace.thread(5, "other")
    trace.thread(6, "thread-1")
    public = redact(trace.write(MS), "--keep", "thread-1")
    assert thread_names(public) == {5: "thread-2", 6: "thread-1"}


def test_a_map_keeps_pseudonyms_stable_across_traces(private, names, tmp_path):
    assert redact(private).read_bytes() == redact(private, "--map", names).read_bytes()
    first = thread_names(redact(private, "--map", names))
    other = Trace(tmp_path / "other.sched")
    other.cpus(0)
    other.thread(8, "newcomer")
    other.thread(9, "SECRET_janitor")
    second = thread_names(redact(other.write(MS), "--map", names))
    assert second[9] == first[103]
    assert second[8] not in first.values()
    assert reveal(names, f"{second[8]} and {first[101]}") == "newcomer and SECRET_frontend"
    assert stat.S_IMODE(names.stat().st_mode) == 0o600


def test_hostile_names_survive_the_map_and_stay_text(trace, names):
    trace.cpus(0)
    for tid, name in enumerate(["a\tb\nc", '"\\x41', "\x1b[2J", "\udcff", "é", ""], 5):
        trace.thread(tid, name)
    path = trace.write(MS)
    first = redact(path, "--map", names).read_bytes()
    assert redact(path, "--map", names).read_bytes() == first
    output = rep("threads", redact(path), "--json").stdout
    revealed = json.loads(reveal(names, output, "--json"))["threads"]
    assert {thread["tid"]: thread["name"] for thread in revealed} == thread_names(path)
    assert "\x1b" not in reveal(names, output)


def test_reveal_replaces_only_whole_pseudonyms(private, names):
    redact(private, "--map", names)
    unchanged = "myhost-1 host-10 host-1x host-01 host-"
    assert reveal(names, unchanged) == unchanged
    assert reveal(names, "(host-1), \x1b[1mhost-1") == "(SECRET-host), \x1b[1mSECRET-host"


@pytest.mark.parametrize(
    "line, message",
    [("thread-9 x\n", "expected a pseudonym"), ("host-1\tx\n", "twice"), ("host-9\t\\q\n", "line")],
)
def test_a_bad_map_is_refused_and_left_alone(private, names, line, message):
    redact(private, "--map", names)
    text = names.read_text() + line
    names.write_text(text)
    out = names.with_name("x")
    assert message in rep("redact", private, "--map", names, "-o", out, status=1).stderr
    assert names.read_text() == text
    assert not out.exists()


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["--map", "x", "-o", "./x"], 2, "same file"),
        (["--map", "trace.sched", "-o", "x"], 1, "not a map"),
        (["--map", "no/folder", "-o", "x"], 1, "cannot write"),
        (["-o", "trace.sched"], 2, "is the input"),
        (["--reveal", "absent"], 1, "cannot open"),
    ],
)
def test_wrong_calls_lose_nothing(private, options, status, message):
    before = private.read_bytes()
    assert message in rep("redact", *options, cwd=private.parent, status=status).stderr
    assert private.read_bytes() == before
    assert list(private.parent.iterdir()) == [private]


def test_reveal_does_not_replace_its_map(private, names):
    redact(private, "--map", names)
    before = names.read_text()
    rep("redact", "--reveal", names, "-o", names, input="thread-1", status=2)
    assert names.read_text() == before


def test_reveal_finds_a_pseudonym_after_an_escape(private, names):
    redact(private, "--map", names)
    assert "thread-1" not in reveal(names, r'"a\nthread-1\u0007thread-1"', "--json")
