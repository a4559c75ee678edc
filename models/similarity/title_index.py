"""An inverted index from title words to the most rated items that contain them."""

import numpy as np
import orjson
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from ..component import Component, TrainingData
from ..feedback.timestamps import compute_occurrence_index
from ..model import Model
from ..numeric.arrays import IndexArray, StateDict, flatten_state, get_substate
from ..numeric.ragged_array import RaggedView
from ..state.edge_table import count_live_edges
from ..state.string_list import StringSequence

ITEMS_PER_WORD = 24
WORDS_PER_ITEM = 4
"""An item is represented by its rarest words that another item shares."""
_MAX_WORD_FRACTION = 0.05
"""A word in more than this fraction of the titles, and in more than `ITEMS_PER_WORD`, is a stop word."""


class TitleIndex(Component):
    """Built by each training run, so an item that is newer has no words yet.

    Attributes:
        item_words: By item, its words.
        word_items: By word, its most rated items.
    """

    name = "titles"
    trained_keys = ("item_words.size", "word_items.size")

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self._state = state
        self.item_words = RaggedView.from_state(get_substate(state, "item_words"))
        self.word_items = RaggedView.from_state(get_substate(state, "word_items"))

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        items, words = _tokenize_titles(data.sample.item_profiles.documents)
        title_counts = np.bincount(words)[words]
        is_kept = (title_counts > 1) & (title_counts <= max(_MAX_WORD_FRACTION * data.item_count, ITEMS_PER_WORD))
        items, words, title_counts = items[is_kept], words[is_kept], title_counts[is_kept]
        rating_counts = count_live_edges(data.ratings.target, data.ratings.value, data.item_count)
        item_words = _group_values(items, words, title_counts, WORDS_PER_ITEM)
        word_items = _group_values(words, items, -rating_counts[items], ITEMS_PER_WORD)
        return flatten_state(item_words=item_words.get_state(), word_items=word_items.get_state())

    def get_state(self) -> StateDict:
        return self._state


def read_titles(documents: StringSequence) -> list[str | None]:
    """Return the title in each of the items' JSON `documents`, or None."""
    return [orjson.loads(text).get("title") if text and '"title"' in text else None for text in documents]


def _tokenize_titles(documents: StringSequence) -> tuple[IndexArray, IndexArray]:
    """Return the distinct (item, word) pairs. Words are compared without case, and numbered arbitrarily."""
    titles = read_titles(documents)
    if not any(titles):
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    tokens = pc.split_pattern_regex(pc.utf8_lower(pa.array(titles, pa.string())), r"[^\pL\pN]+")
    words, items = tokens.flatten(), pc.list_parent_indices(tokens).to_numpy()
    is_word = pc.utf8_length(words).to_numpy() > 1
    pairs = np.unique((items << 32 | words.dictionary_encode().indices.to_numpy())[is_word])
    return (pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32)


def _group_values(keys: IndexArray, values: IndexArray, ranks: np.ndarray, max_count: int) -> RaggedView:
    """Return, by key, the `max_count` values with the lowest `ranks`."""
    order = np.lexsort((ranks, keys))
    order = order[compute_occurrence_index(keys[order]) < max_count]
    return RaggedView.from_sizes(np.bincount(keys[order]).astype(np.int32), values[order])
