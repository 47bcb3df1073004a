"""Compares `rep dump` with the events that another reader found."""

from support.programs import rep_lines


def _agrees(expected, dumped):
    if isinstance(expected, list) and None in expected:
        # A frame without a name is dumped as its module and offset.
        return len(expected) == len(dumped) and all(
            a in (None, b) for a, b in zip(expected, dumped)
        )
    return expected == dumped


def assert_dump_gives(path, expected_events, restated=None):
    """The dump has more keys, such as threads' names, which the file's events do not hold."""
    dumped_events = [e for e in rep_lines("dump", path, "--stacks") if e["type"] != restated]
    for expected, dumped in zip(expected_events, dumped_events, strict=True):
        # Damage hits every class, and rep knows of later ones than the file does.
        if expected.get("cause") == "damage":
            del dumped["classes"][len(expected["classes"]) :]
        assert all(_agrees(value, dumped[key]) for key, value in expected.items()), (
            expected,
            dumped,
        )
    return dumped_events
