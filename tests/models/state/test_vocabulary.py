import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.state.vocabulary import Vocabulary
from thawrec.stream.events.id_columns import ArrowIdColumn

external_ids = st.text("a\0é", max_size=3) | st.text(max_size=20)


def make_sliced_arrow_column(ids):
    return ArrowIdColumn(pa.array(["skipped", *ids], pa.string()))[1:]


column_factories = st.sampled_from([list, make_sliced_arrow_column])


@given(st.lists(st.tuples(st.lists(external_ids, max_size=40), column_factories, st.integers(0, 100)), max_size=12))
def test_indices_match_a_dict(steps):
    vocabulary, indices, masked_ids = Vocabulary(), {}, set()
    for ids, make_column, toggled_index in steps:
        column = make_column(ids)
        expected = [-1 if key in masked_ids else indices.get(key, -1) for key in column]
        assert vocabulary.find_indices(column).tolist() == expected
        assert vocabulary.intern(column).tolist() == [indices.setdefault(key, len(indices)) for key in column]
        if indices:
            toggled_id = list(indices)[toggled_index % len(indices)]
            if toggled_id in masked_ids:
                vocabulary.unmask(toggled_id, indices[toggled_id])
            else:
                vocabulary.mask(indices[toggled_id])
            masked_ids ^= {toggled_id}
        assert vocabulary.ids == [None if key in masked_ids else key for key in indices]
        assert vocabulary.active_count == len(indices) - len(masked_ids)
