"""Runs the live tests inside a guest on each kernel: `make check-guests`."""

import argparse
import shlex
import sys

from guest.cross import cross_build
from guest.kernels import KERNELS
from guest.machine import GuestError, run_guest
from guest.packages import UnavailableError
from support.programs import BUILD, SOURCE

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


def run_live_tests(kernel, options):
    """Returns whether they passed, and a line that says how it went."""
    architecture = KERNELS[kernel].architecture
    build = BUILD if architecture == "amd64" else cross_build(architecture)
    pytest = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "--tb=short"]
    pytest += ["-v", "--durations=5", "-m", "not slow or inside_guest", "-k", options.selection]
    result = run_guest(
        "uname -rm; export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1\n"
        f"export SCHEDREC_BUILD={shlex.quote(str(build))}\n"
        + shlex.join([*pytest, str(SOURCE / "tests" / "live")]),
        status=None,
        echo=True,
        kernel=kernel,
        cpus=options.cpus,
        # By the host's clock, rec's unwinder on emulated arm64 is seconds behind.
        instruction_ns=1 if architecture == "arm64" else None,
        memory_mib=4096,
        shares=[SOURCE] if build.is_relative_to(SOURCE) else [SOURCE, build],
        disk=True,
        timeout=3 * 3600,
    )
    if result.kernel_warnings:
        print(result.dmesg)
        return False, f"the kernel warned: {result.kernel_warnings[0]}"
    lines = result.stdout.splitlines()
    return result.status == 0, f"{lines[0]}: {lines[-1]}"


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
    for kernel in options.kernels or KERNELS:
        try:
            passed, line = run_live_tests(kernel, options)
            verdicts[kernel] = ("pass" if passed else "FAIL", line)
        except UnavailableError as error:
            verdicts[kernel] = ("skip", str(error))
        except GuestError as error:
            print(error, file=sys.stderr)
            verdicts[kernel] = ("FAIL", str(error).splitlines()[0])
    for kernel, (verdict, line) in verdicts.items():
        print(f"{verdict}  {kernel:10} {line}")
    outcomes = {verdict for verdict, _ in verdicts.values()}
    return 0 if "pass" in outcomes and "FAIL" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
