"""One cause has one fingerprint, on any host, and two causes have two."""

import itertools

import pytest

from support.findings import findings
from support.fleet import cpu_hog, lock_holder
from support.programs import rep
from support.stories import Stage
from support.trace import MS, Trace


@pytest.fixture
def stage_one(tmp_path):
    numbers = itertools.count()

    def write(scene, first_tid=100, host="a", **story):
        stage = Stage(Trace(tmp_path / f"{next(numbers)}.sched", host=host), first_tid=first_tid)
        return stage.trace.write(scene(stage, **{"wait_ns": 200 * MS, **story}))

    return write


def fingerprint(path):
    (finding,) = findings(path)
    return finding["fingerprint"]


def fnv1a(*parts):
    digest = 0xCBF29CE484222325
    for byte in "".join(f"{part}\0" for part in parts).encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{digest:016x}"


def test_the_recipe_stays_since_stored_tables_are_joined_on_it(stage_one):
    assert fingerprint(stage_one(lock_holder)) == fnv1a("sleeping", "janitor", "compact_index")
    assert fingerprint(stage_one(cpu_hog)) == fnv1a("cpu", "backup", "")


def test_hosts_ids_times_and_victims_have_no_part(stage_one):
    for scene in (lock_holder, cpu_hog):
        other = stage_one(scene, first_tid=31_000, host="b", wait_ns=900 * MS, victim="shop")
        assert fingerprint(other) == fingerprint(stage_one(scene))


@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("worker-7", "worker"),
        ("python3.11", "python"),
        ("job-8f3a2c", "job"),
        ("php-fpm8.2", "php-fpm"),
        ("s3sync", "s3sync"),
        ("db2sysc", "db2sysc"),
        ("decade", "decade"),
    ],
)
def test_numbers_leave_a_programs_name(stage_one, name, program):
    assert fingerprint(stage_one(cpu_hog, culprit=name)) == fnv1a("cpu", program, "")


@pytest.mark.parametrize(
    ("function", "place"),
    [
        ("compact.isra.0", "compact"),
        ("compact.constprop.3.cold", "compact"),
        ("Shop$Proxy/0x00007f31c4001208.run", "Shop$Proxy"),
        ("compact /srv/release-12/app.js:40:9", "compact"),
        ("main.coldStart", "main.coldStart"),
        ("sha256_block", "sha256_block"),
    ],
)
def test_what_differs_between_builds_leaves_a_function(stage_one, function, place):
    path = stage_one(lock_holder, function=function)
    assert fingerprint(path) == fnv1a("sleeping", "janitor", place)


def test_pseudonyms_keep_their_numbers(stage_one, tmp_path):
    def redacted(name):
        output = tmp_path / "public.sched"
        rep("redact", stage_one(cpu_hog, culprit=name), "--map", tmp_path / "map", "-o", output)
        return fingerprint(output)

    assert redacted("backup") == redacted("backup") != redacted("indexer")
