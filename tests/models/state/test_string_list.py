import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.numeric.arrays import decode_json_array
from thawrec.models.state.string_list import VersionedStringList, encode_string_list


@given(st.lists(st.tuples(st.integers(0, 8), st.none() | st.text(max_size=2), st.booleans())))
def test_each_snapshot_equals_a_copy_made_at_the_same_time(steps):
    strings, reference, snapshots = VersionedStringList(), [], []
    for index, string, should_snapshot in steps:
        if should_snapshot:
            snapshots.append((strings.create_snapshot(), reference.copy()))
        if index < len(reference):
            strings.replace({index: string})
            reference[index] = string
        else:
            strings.append(string)
            reference.append(string)
    assert strings == reference
    for snapshot, expected in snapshots:
        assert list(snapshot) == [snapshot[index] for index in range(len(snapshot))] == expected


def test_a_change_during_iteration_does_not_affect_a_snapshot():
    strings = VersionedStringList("abc")
    iterator = iter(strings.create_snapshot())
    assert next(iterator) == "a"
    strings.replace({0: None, 2: None})
    strings.append("d")
    assert list(iterator) == ["b", "c"]


@pytest.mark.parametrize("count", [0, 2048, 2049, 20_000])
def test_chunks_are_joined_into_one_json_array(count):
    values = [None if index % 7 else f'"{index}' for index in range(count)]
    assert decode_json_array(encode_string_list(VersionedStringList(values).create_snapshot())) == values
