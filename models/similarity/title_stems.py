"""Groups near-duplicate items, such as the parts of a series or the colors of a product, by the stem of the title."""

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from ..component import Component, TrainingData
from ..model import Model
from ..numeric.arrays import IndexArray, StateDict
from ..numeric.index_mapping import IndexMapping
from .title_index import read_titles

NO_STEM = 0
_STEM_WORD_COUNT = 2
_SUFFIX_PATTERN = r"(?s)(:|\s[-\p{Pd}|/(\[]\s|\s[(\[]).*"
"""A subtitle, a variant after a dash, or a year in parentheses."""
_IGNORED_WORDS = (
    "a an and of the part vol volume episode season ii iii iv vi vii viii ix xi xii "
    "beige black blue brown cream gold gray green grey ivory navy orange pink purple red silver teal white yellow "
    "xs xl xxl small medium large size"
)
_IGNORED_PATTERN = rf"^(|[a-z0-9]|{_IGNORED_WORDS.replace(' ', '|')})$"


class TitleStems(Component):
    """Built by each training run. `stems` is indexed by item, and lacks the items that are newer."""

    name = "title_stems"
    trained_keys = ("stems",)

    def __init__(self, model: Model, state: StateDict) -> None:
        super().__init__(model, state)
        self.stems: IndexArray = state["stems"]

    @classmethod
    def fit(cls, data: TrainingData) -> StateDict:
        return {"stems": compute_title_stems(read_titles(data.sample.item_profiles.documents))}

    @classmethod
    def reindex_state(cls, state: StateDict, users: IndexMapping, items: IndexMapping) -> StateDict:
        return {"stems": items.take_rows(state["stems"])}

    def get_state(self) -> StateDict:
        return {"stems": self.stems}


def compute_title_stems(titles: list[str | None]) -> IndexArray:
    """Return a number for the stem of each of `titles`, or `NO_STEM` if no other title has the same one.

    The stem is the first two words before any subtitle, apart from articles, sequel numbers, colors and sizes.
    """
    if not any(titles):
        return np.zeros(len(titles), np.int32)
    lowercase = pc.utf8_lower(pa.array(titles, pa.string()).fill_null(""))
    tokens = pc.split_pattern_regex(pc.replace_substring_regex(lowercase, _SUFFIX_PATTERN, ""), r"[^\pL\pM\pN]+")
    words = tokens.flatten().dictionary_encode()
    is_kept = ~pc.match_substring_regex(words.dictionary, _IGNORED_PATTERN).to_numpy(zero_copy_only=False)
    word_indices, items = words.indices.to_numpy(), pc.list_parent_indices(tokens).to_numpy()
    word_indices, items = word_indices[is_kept[word_indices]], items[is_kept[word_indices]]
    positions = np.arange(len(items)) - np.searchsorted(items, items)
    keys = np.zeros(len(titles), np.int64)
    for position in range(_STEM_WORD_COUNT):
        keys[items[positions == position]] += (word_indices[positions == position] + np.int64(1)) << 32 * position
    _, stems, title_counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where((keys != 0) & (title_counts[stems] > 1), stems + 1, NO_STEM).astype(np.int32)
