"""A live test shares the machine. A run that other load took over shows nothing either way, and is
made again; a check that fails with no such load at work fails at once. No check is loosened."""

import functools
from contextlib import contextmanager, suppress

ATTEMPTS = 4


class DisturbedError(AssertionError):
    """Threads outside the workload spoiled the run."""


def until_undisturbed(test):
    @functools.wraps(test)
    def repeated(**fixtures):
        for _ in range(ATTEMPTS - 1):
            with suppress(DisturbedError):
                return test(**fixtures)
        return test(**fixtures)

    return repeated


@contextmanager
def spoiled_if(was_disturbed):
    """For checks that other load can fail. `was_disturbed` is asked only if one does."""
    try:
        yield
    except AssertionError as failure:
        if was_disturbed():
            raise DisturbedError(*failure.args) from failure
        raise


def taken_by_others_ns(answer, our_names):
    """Of what `rep why` answered, the time in which other threads had the CPU."""
    return sum(
        cause["ns"]
        for cause in answer["causes"]
        if cause["kind"] == "cpu_taken" and cause["name"] not in our_names
    )
