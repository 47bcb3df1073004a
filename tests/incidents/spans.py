"""The workloads' own clock.

A workload appends lines of `LABEL TID START_NS END_NS`, in CLOCK_MONOTONIC, to the file that
$SPANS names. An end of 0 means that the span never ends."""

from collections import defaultdict
from typing import NamedTuple


class Span(NamedTuple):
    label: str
    tid: int
    start_ns: int
    end_ns: int


def read_spans(path):
    rows = (line.split() for line in path.read_text().splitlines())
    return [Span(label, *map(int, numbers)) for label, *numbers in rows]


def figures_within(spans, start_ns, end_ns):
    """By label, the figures of those parts of the spans that lie in the window."""
    parts, whole = defaultdict(list), defaultdict(list)
    for span in spans:
        length_ns = min(span.end_ns or end_ns, end_ns) - max(span.start_ns, start_ns)
        if length_ns > 0:
            parts[span.label].append(length_ns)
        if length_ns == span.end_ns - span.start_ns:
            whole[span.label].append(length_ns)
    return {
        label: {
            "count": len(lengths),
            "median_ns": sorted(lengths)[len(lengths) // 2],
            "p99_ns": sorted(lengths)[len(lengths) * 99 // 100],
            "worst_ns": max(lengths),
            "worst_whole_ns": max(whole[label] or lengths),
            "total_ns": sum(lengths),
        }
        for label, lengths in parts.items()
    }
