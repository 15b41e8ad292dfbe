import contextlib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bgfl.services.sequencer.journal import DamagedJournalError, Journal, decode, encode

RECORD = st.dictionaries(st.text(max_size=4), st.integers() | st.text(max_size=8) | st.lists(st.text()), max_size=3)
RECORDS = st.lists(RECORD, min_size=1, max_size=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("journal")


def opened(folder, content):
    (folder / "journal").write_bytes(content)
    return contextlib.closing(Journal(folder / "journal"))


@given(RECORD)
def test_a_record_is_one_line_that_reads_back(record):
    line = encode(record)
    assert line.index(b"\n") == len(line) - 1 and decode(line) == record


@given(st.binary())
def test_other_bytes_are_no_record(line):
    assert decode(line) is None


@given(RECORDS, RECORD, st.data())
def test_a_crash_at_any_byte_keeps_the_whole_records_and_appending_goes_on(folder, records, torn, data):
    line = encode(torn)
    written = data.draw(st.integers(0, len(line) - 1))
    unwritten_pages = bytes(data.draw(st.sampled_from([0, len(line) - written])))
    with opened(folder, b"".join(map(encode, records)) + line[:written] + unwritten_pages) as journal:
        assert list(journal.records()) == records
        journal.append(torn)
    assert (folder / "journal").read_bytes() == b"".join(map(encode, [*records, torn]))


@given(RECORDS, st.data())
def test_any_changed_byte_is_damage_and_the_file_is_left_alone(folder, records, data):
    content = bytearray(b"".join(map(encode, records)))
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= data.draw(st.integers(1, 255))
    assume(content[-1] != 0)  # that is what a crash leaves
    with pytest.raises(DamagedJournalError), opened(folder, content):
        pass
    assert (folder / "journal").read_bytes() == content


@given(RECORDS, st.integers(1, 100))
def test_it_is_served_in_whole_lines_however_little_is_asked_for(folder, records, about):
    with opened(folder, content := b"".join(map(encode, records))) as journal:
        served = b""
        while part := journal.lines_from(len(served), about):
            assert part.endswith(b"\n")
            served += part
        assert served == content and not journal.lines_from(2**62, about)
