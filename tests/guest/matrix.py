"""Runs the live tests inside a guest on each kernel: `make check-guests`."""

import argparse
import itertools
import shlex
import sys

from guest.cross import cross_build
from guest.kernels import KERNELS
from guest.machine import GuestError, run_guest
from guest.packages import UnavailableError
from support.programs import BUILD, SOURCE

NO_TEST_SELECTED = 5
# The tests that most depend on the kernel: a tenth of the time that all take.
CORE = [
    "each_way_of_waiting",
    "woken_by_its_timer",
    "sleeps_throughout",
    "kernels_own_count",
    "quota_shows_as_throttling",
    "stays_itself_through_exec",
    "kernel_lacks",
    "net_rx_runs",
    "cgroup_brings",
    "locks_have_names",
    "offline_time",
    "miswired_ring",
    "recognised_stacks_equal",
    "without_frame_pointers_is_named",
    "signal_handler_leads_back",
]


def run_live_tests(kernel, options, timed):
    """Returns whether they passed, and a line that says how it went. The timed tests get one CPU,
    since vCPUs that count instructions take turns, and so stall each other."""
    architecture = KERNELS[kernel].architecture
    build = BUILD if architecture == "amd64" else cross_build(architecture)
    marks = "timed and not slow" if timed else "not timed and (not slow or inside_guest)"
    pytest = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "--tb=short"]
    pytest += ["-v", "--durations=5", "-m", marks, "-k", options.selection]
    result = run_guest(
        f"uname -rm; export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 SCHEDREC_COUNTED_CLOCK={timed:d}\n"
        f"export SCHEDREC_BUILD={shlex.quote(str(build))}\n"
        + shlex.join([*pytest, str(SOURCE / "tests" / "live")]),
        status=None,
        echo=True,
        kernel=kernel,
        cpus=1 if timed else options.cpus,
        # By the host's clock, rec's unwinder on emulated arm64 is seconds behind.
        instruction_ns=1 if timed or architecture == "arm64" else None,
        memory_mib=4096,
        shares=[SOURCE] if build.is_relative_to(SOURCE) else [SOURCE, build],
        disk=True,
        timeout=3 * 3600,
    )
    if result.kernel_warnings:
        print(result.dmesg)
        return False, f"the kernel warned: {result.kernel_warnings[0]}"
    lines = result.stdout.splitlines()
    passed = result.status == 0 or (result.status == NO_TEST_SELECTED and options.selection)
    return passed, f"{lines[0]}: {lines[-1].strip('= ')}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help=f"of {', '.join(KERNELS)}; by default all")
    parser.add_argument("-c", "--cpus", type=int, default=16)
    parser.add_argument("-k", dest="selection", default="", help="as pytest's")
    core = {"action": "store_const", "dest": "selection", "const": " or ".join(CORE)}
    parser.add_argument("--core", help="only the tests that most depend on the kernel", **core)
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(KERNELS):
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")

    verdicts = {}
    for kernel, timed in itertools.product(options.kernels or KERNELS, (False, True)):
        name = f"{kernel}, timed" if timed else kernel
        try:
            passed, line = run_live_tests(kernel, options, timed)
            verdicts[name] = ("pass" if passed else "FAIL", line)
        except UnavailableError as error:
            verdicts[name] = ("skip", str(error))
        except GuestError as error:
            print(error, file=sys.stderr)
            verdicts[name] = ("FAIL", str(error).splitlines()[0])
    for name, (verdict, line) in verdicts.items():
        print(f"{verdict}  {name:17} {line}")
    outcomes = {verdict for verdict, _ in verdicts.values()}
    return 0 if "pass" in outcomes and "FAIL" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
