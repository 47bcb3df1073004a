"""Fuzzing with libFuzzer: `make fuzz`."""
