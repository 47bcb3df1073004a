"""The workloads' own clock: see spans.py."""

import os
import threading
import time
from contextlib import contextmanager

_spans = os.open(os.environ["SPANS"], os.O_WRONLY | os.O_APPEND)


def log_span(label, start_ns, end_ns):
    os.write(_spans, f"{label} {threading.get_native_id()} {start_ns} {end_ns}\n".encode())


@contextmanager
def span(label):
    start_ns = time.monotonic_ns()
    yield
    log_span(label, start_ns, time.monotonic_ns())
