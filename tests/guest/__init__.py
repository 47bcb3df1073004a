"""Runs programs under other kernels, in QEMU. See docs/building.md."""
