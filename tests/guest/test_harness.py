"""The harness must tell a guest that failed from one that passed: QEMU exits 0 for both."""

import pytest

from guest.machine import GuestError, run_guest


def test_status_output_files_and_kernel_warnings_come_back(tmp_path):
    script = "nproc; echo oh >&2; echo kept >file; echo 'BUG: planted' >/dev/kmsg; exit 3"
    result = run_guest(script, out=tmp_path, status=None, cpus=3, bare=True)
    assert (result.status, result.stdout, result.stderr) == (3, "3\n", "oh\n")
    assert (tmp_path / "file").read_text() == "kept\n"
    assert len(result.kernel_warnings) == 1


def test_a_panic_is_a_failure():
    with pytest.raises(GuestError, match="(?s)stopped early.*Kernel panic"):
        run_guest("echo c >/proc/sysrq-trigger", bare=True)
