"""Runs programs under other kernels, in QEMU. See docs/testing.md."""
