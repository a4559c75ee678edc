import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.state.edge_table import EdgeColumns, EdgeTable, find_edge_row


def make_consecutive_edges(start, stop, target_count):
    sources, targets = np.divmod(np.arange(start, stop, dtype=np.int32), target_count)
    return EdgeColumns(sources, targets, np.ones(stop - start, np.float32), np.zeros(stop - start, np.int64))


def test_adjacency_matches_a_dict_after_insertions_and_deletions():
    rng, table, expected = np.random.default_rng(0), EdgeTable(300, 200), {}
    for step in range(60):
        sources, targets = (rng.zipf(1.3, 2000) % key_count for key_count in (300, 200))
        values = np.where(rng.random(2000) < 0.3, np.nan, rng.integers(1, 6, 2000)).astype(np.float32)
        timestamps = np.arange(2000) + 2000 * step
        table.apply(EdgeColumns(sources.astype(np.int32), targets.astype(np.int32), values, timestamps))
        expected.update(zip(zip(sources.tolist(), targets.tolist(), strict=True), values.tolist(), strict=True))
    expected = {pair: value for pair, value in expected.items() if not math.isnan(value)}
    assert len(table) == len(expected)
    assert expected == {
        (source, target): value
        for source in range(300)
        for target, value in table.by_source.get_entries(source).tolist()
    }
    assert expected == {
        (source, target): value
        for target in range(200)
        for source, value in table.by_target.get_entries(target).tolist()
    }


def test_a_table_grows_past_the_overallocation_threshold():
    table = EdgeTable(1000, 1000)
    for start in range(0, 700_000, 20_000):
        table.apply(make_consecutive_edges(start, start + 20_000, 1000))
    assert len(table) == 700_000
    assert table.by_target.get_entries(7)["neighbor"].tolist() == list(range(700))


@given(st.lists(st.integers(1, 12) | st.integers(1, 400), max_size=120))
def test_every_pair_is_found_at_every_stage_of_a_rehash(batch_sizes):
    table, row_count = EdgeTable(300, 300), 0
    for batch_size in batch_sizes:
        table.apply(make_consecutive_edges(row_count, row_count + batch_size, 300))
        row_count += batch_size
        assert table.find_rows(np.arange(300, dtype=np.int32)).tolist() == list(range(row_count))


@pytest.mark.parametrize("seed", range(3))
def test_every_pair_keeps_its_row_while_the_index_grows(seed):
    """Duplicate pairs reserve rows that stay unused, so a batch may request less capacity than the previous one."""
    rng, table, rows = np.random.default_rng(seed), EdgeTable(150, 150), {}
    for ts in range(300):
        size = rng.choice([1, 20, 60, 400], p=[0.2, 0.4, 0.38, 0.02])
        sources, targets = rng.integers(150, size=(2, size), dtype=np.int32)
        changes = table.apply(EdgeColumns(sources, targets, np.arange(size, dtype=np.float32), np.full(size, ts)))
        pairs = zip(sources.tolist(), targets.tolist(), strict=True)
        assert changes.row.tolist() == [rows.setdefault(pair, len(rows)) for pair in pairs]
    assert np.count_nonzero(table.view.slots) == len(rows) > 4096
    assert all(find_edge_row(table.view, *pair) == row for pair, row in rows.items())
