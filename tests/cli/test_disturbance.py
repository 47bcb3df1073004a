"""The live tests' repeats must not hide a failure."""

import pytest

from support.disturbance import ATTEMPTS, spoiled_if, until_undisturbed


def attempts_made(outcomes):
    """Each outcome is whether the check holds, and whether other load was at work."""
    left = list(outcomes)

    @until_undisturbed
    def test():
        holds, disturbed = left.pop(0)
        with spoiled_if(lambda: disturbed):
            assert holds, "the check"

    test()
    return len(outcomes) - len(left)


def test_only_a_disturbed_failure_is_repeated():
    assert attempts_made([(True, True), (True, False)]) == 1
    assert attempts_made([(False, True), (True, False)]) == 2
    with pytest.raises(AssertionError, match="the check"):
        attempts_made([(False, False), (True, False)])


def test_a_check_that_never_holds_fails():
    with pytest.raises(AssertionError, match="the check"):
        attempts_made([(False, True)] * ATTEMPTS + [(True, False)])
