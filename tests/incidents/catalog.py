"""How an incident is declared: what it needs, what shows that it happened, and the right answer.

An actor is named by a glob over these, as Stage records them:
  server           every process started under that name, with its descendants
  server/janitor   those of their threads that have this name
  @hold            the threads that logged a span with this label
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from incidents import sets


@dataclass(frozen=True)
class Answer:
    """What one finding must say. A field that is left out is not judged. Words are alternatives."""

    victim: str = ""  # Actors, of which one must be among the victims. Empty: nothing is required
    culprit: str = ""  # Actors; "none" allows a finding without a culprit
    stack: str = ""  # Parts of function names, of which the culprit's stack must have one
    site: str = ""  # The same, for where the victims waited
    kind: str = ""
    cause: str = ""
    object: str = ""  # Kinds, or parts of its name. {key} stands for that one of the stage's facts
    resource: str = ""  # Its kind. Its other fields must be as in the stage's `resource`
    worst: str = ""  # The label of the spans whose longest is worst_ns
    total: str = ""  # The label of the spans whose sum is total_ns
    alone: bool = False  # No other finding has these victims
    innocent: str = ""  # Actors that no finding blames for what the victim suffered
    healthy: str = ""  # Actors that are neither victim nor culprit of any finding
    # Of rep's command, the trace and the truth: yields what other reports have wrong.
    check: Callable | None = None


@dataclass(frozen=True)
class Bound:
    """A figure from the workload's own clock: the proof that it was hurt, or that it was not."""

    label: str
    figure: str
    low_ms: float = 0
    high_ms: float = float("inf")

    def violation(self, figures):
        if self.label not in figures:
            return f"no span is labelled {self.label}"
        value_ms = figures[self.label][f"{self.figure}_ns"] / 1e6
        if self.low_ms <= value_ms <= self.high_ms:
            return None
        bounds = f"{self.low_ms} to {self.high_ms}"
        return f"{self.label}'s {self.figure} is {value_ms:.1f} ms, not {bounds}"


def over(label, figure, ms):
    return Bound(label, figure, low_ms=ms)


def under(label, figure, ms):
    return Bound(label, figure, high_ms=ms)


@dataclass(frozen=True)
class Incident:
    name: str
    set: str
    stage: Callable
    needs: list
    proof: Bound
    answer: Answer
    # The answer in full needs the names of "objects", or "frames" that are not native.
    beyond: str

    @property
    def group(self):
        """The line of the score that counts it."""
        return "healthy" if self.answer.healthy else self.beyond or "incidents"


_incidents = {}


def incident(needs, proof, beyond="", **answer):
    """Declares a function of a Stage as an incident. Its docstring is the truth."""

    def declare(function):
        name = function.__name__.replace("_", "-")
        assert name not in _incidents, f"two incidents are named {name}"
        in_set = function.__module__.rpartition(".")[2]
        _incidents[name] = Incident(
            name, in_set, function, needs.split(), proof, Answer(**answer), beyond
        )
        return function

    return declare


def all_incidents():
    for module in pkgutil.iter_modules(sets.__path__):
        importlib.import_module(f"{sets.__name__}.{module.name}")
    return _incidents
