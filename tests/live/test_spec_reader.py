from support import spec_reader
from support.agreement import assert_dump_gives
from support.live import record_planted


def test_the_spec_reader_agrees_with_dump_on_a_live_recording(path):
    record_planted(path, "pingpong", arguments=["500"])
    events = assert_dump_gives(path, spec_reader.Reader(path.read_bytes()).events())
    assert {"switch", "waking", "fork", "exec", "exit"} <= {event["type"] for event in events}
