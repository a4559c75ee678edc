"""Combines rankings whose scores are not comparable. The result's scores count down from the last comparable one."""

from ..numeric.arrays import BoolArray, IndexArray
from ..numeric.jit import inline_kernel, kernel
from .ranked_lists import RankedLists, append_item


@inline_kernel
def _append_if_absent(source: RankedLists, source_row: int, index: int, lists: RankedLists, row: int) -> None:
    if index < source.size[source_row] and lists.size[row] < lists.items.shape[1]:
        item = source.items[source_row, index]
        if item not in lists.items[row, : lists.size[row]]:
            lists.causes[row, lists.size[row]] = source.causes[source_row, index]
            append_item(lists, row, item, source.reasons[source_row, index])


@kernel
def extend_lists(source: RankedLists, rows: IndexArray, lists: RankedLists) -> None:
    """Append the items of each list in `source` to the corresponding one of `rows` in `lists`, unless it has them."""
    for source_row in range(len(rows)):
        for index in range(source.size[source_row]):
            _append_if_absent(source, source_row, index, lists, rows[source_row])


@kernel
def interleave_lists(first: RankedLists, second: RankedLists, alternates: BoolArray, lists: RankedLists) -> None:
    """Fill the empty `lists` from `first` and `second`: in turns where `alternates`, and else one after another."""
    for row in range(len(lists.users)):
        for index in range(0 if alternates[row] else first.size[row]):
            _append_if_absent(first, row, index, lists, row)
        for index in range(lists.items.shape[1]):
            if alternates[row]:
                _append_if_absent(first, row, index, lists, row)
            _append_if_absent(second, row, index, lists, row)
