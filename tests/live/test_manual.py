"""Each rec command in the manual records, if for less long than it says."""

import pytest

from support.live import WORKLOADS, background
from support.manual import PAGES, commands_in, run_line
from support.programs import rep

REPLACEMENTS = {
    "^sudo ": "",
    r" -d \w+": "",
    "^rec": "rec -d 200ms",
    r"make -j8|\./server": "true",
    "ssh laptop": "sh -c",
    "/system.slice/api.service": "/",
    "delay>20ms": "delay>1us",
    "--request postgres": f"--request marks:{WORKLOADS}/requests",
}


@pytest.mark.timed
@pytest.mark.parametrize("line", [line for page in PAGES for line in commands_in(page, "rec")])
def test_it_leaves_a_whole_trace(line, tmp_path):
    with background("sh", "-c", "while sleep 0.01; do :; done"):  # Something to trip a trigger.
        run_line(line, REPLACEMENTS, tmp_path)
    (trace,) = tmp_path.glob("*.sched")
    rep("check", trace)
