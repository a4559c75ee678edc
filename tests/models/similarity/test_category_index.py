import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference_state import ItemEvent, RatingEvent, ReferenceState, apply_events, batches, make_model
from tests.support.repeated_keys import repeated_key_batches
from thawrec.models.similarity import category_index
from thawrec.models.similarity.category_index import TOP_ITEMS_PER_CATEGORY, CategoryIndex
from thawrec.models.similarity.category_tree import find_used_category
from thawrec.models.similarity.category_vectors import (
    CategoryVector,
    add_item,
    build_user_vector,
    correlate_with_item,
    update_moments,
)
from thawrec.models.state.profile_table import encode_categories
from thawrec.stream.events.limits import MAX_CATEGORIES, MAX_CATEGORY_DEPTH


def find_category(view, path):
    return find_used_category(view.tree, encode_categories([path])[-2])


def build_item_vector(index, view, item):
    vector = index.ensure_vector_capacity(CategoryVector.empty())
    add_item(vector, view, item)
    update_moments(vector, view)
    return vector


def compute_reference_vectors(paths_by_item):
    """Return all categories, and each item's dense vector over them."""
    categories = sorted(
        {path[:end] for paths in paths_by_item.values() for path in paths for end in range(1, len(path) + 1)}
    )
    child_counts = Counter(category[:-1] for category in categories)
    vectors = {item: np.zeros(len(categories)) for item in paths_by_item}
    for item, paths in paths_by_item.items():
        for path in paths:
            weights = np.cumprod([1.0, *(child_counts[path[:end]] for end in range(1, len(path)))])
            indices = [categories.index(path[:end]) for end in range(1, len(path) + 1)]
            vectors[item][indices] += weights / weights.sum() / len(paths)
    return categories, vectors


def test_weights_match_the_published_example():
    path = ["Books", "Science", "Mathematics", "Pure", "Algebra"]
    siblings = [
        [*path[:depth], f"other {index}"] for depth, count in enumerate([0, 3, 3, 2, 1]) for index in range(count)
    ]
    model = make_model()
    items = [ItemEvent("book", {"categories": [path]}), ItemEvent("other", {"categories": siblings})]
    apply_events(model, [*items, RatingEvent("zoe", "book", 5.0)])
    index = CategoryIndex(model.store)
    vector = index.ensure_vector_capacity(CategoryVector.empty())
    build_user_vector(vector, index.get_view(), model.store.ratings.by_source, 0, 10, 0.0)
    scores = 50 * vector.scores[vector.nonzero_indices[: vector.size[0]]]
    assert scores == pytest.approx([29.091, 14.545, 4.848, 1.212, 0.303], abs=5e-4)


@given(batches | repeated_key_batches, st.booleans())
def test_index_equals_recomputation_under_any_batching(event_batches, uses_cache):
    model, events = make_model(), []
    index = CategoryIndex(model.store)
    for batch in event_batches:
        apply_events(model, batch, index)
        events += batch
        reference, item_ids = ReferenceState(events), list(model.store.items.ids)
        paths_by_item = {
            item: set(map(tuple, reference.items.get(item, {}).get("categories", ()))) for item in item_ids
        }
        categories, expected = compute_reference_vectors(paths_by_item)
        view = index.get_view() if uses_cache else index.get_view()._replace(cached_item_count=0)
        assert view.tree.used_count == len(categories)
        category_indices = [find_category(view, category) for category in categories]
        for item, item_id in enumerate(item_ids):
            vector = build_item_vector(index, view, item)
            assert vector.scores[category_indices] == pytest.approx(expected[item_id], abs=1e-6)
            for other_item, other_id in enumerate(item_ids):
                is_defined = categories and min(expected[item_id].std(), expected[other_id].std()) > 1e-9
                correlation = np.corrcoef(expected[item_id], expected[other_id])[0, 1] if is_defined else 0
                assert correlate_with_item(vector, view, other_item) == pytest.approx(correlation, abs=1e-4)
        rating_counts = Counter(item for _, item in reference.ratings)
        for position, category in enumerate(category_indices):
            members = sorted(
                (item for item in item_ids if expected[item][position]), key=lambda item: -rating_counts[item]
            )
            assert [item_ids[item] for item in index.get_top_items().get_row(category)] == members


@pytest.mark.parametrize("new_path", [["new"], ["Books", "new"]])
def test_new_category_takes_bounded_work_and_is_exact_immediately(new_path, monkeypatch):
    item_count, model = 20_000, make_model()
    index = CategoryIndex(model.store)
    catalog = [ItemEvent(f"i{item}", {"categories": [["Books", f"genre {item % 20}"]]}) for item in range(item_count)]
    apply_events(model, catalog, index)
    assert index.get_view().cached_item_count == item_count
    assert index.get_top_items().size.max() == TOP_ITEMS_PER_CATEGORY

    processed_counts = []
    for name, argument_index in (("_compute_weights", 2), ("_append_items", 1)):

        def count_items(*arguments, original=getattr(category_index, name), argument_index=argument_index):  # noqa: B008
            processed_counts.append(len(arguments[argument_index]))
            original(*arguments)

        monkeypatch.setattr(category_index, name, count_items)
    apply_events(model, [ItemEvent("new item", {"categories": [new_path]})], index)
    view = index.get_view()
    assert index.get_top_items().get_row(find_category(view, new_path)).tolist() == [item_count]
    assert 0 < sum(processed_counts) < item_count / 10

    rebuilt_index = CategoryIndex(model.store)
    rebuilt_view = rebuilt_index.get_view()
    for item in (0, item_count - 1, item_count):
        correlation = correlate_with_item(build_item_vector(index, view, 19), view, item)
        expected = correlate_with_item(build_item_vector(rebuilt_index, rebuilt_view, 19), rebuilt_view, item)
        assert correlation == pytest.approx(expected, rel=1e-6)
    assert [index.get_view() for _ in range(20)][-1].cached_item_count == item_count + 1


def test_items_at_the_category_limits_take_bounded_memory_per_category():
    def make_item(item):
        paths = [[f"{item}.{path}", *"x" * (MAX_CATEGORY_DEPTH - 1)] for path in range(MAX_CATEGORIES)]
        return ItemEvent(f"i{item}", {"categories": paths})

    def index_items(events):
        model = make_model()
        apply_events(model, events)
        index = CategoryIndex(model.store)
        index.get_top_items()
        return index.get_view().tree.used_count

    events = [make_item(item) for item in range(15)]
    index_items(events[:1])  # loads the kernels
    tracemalloc.start()
    try:
        category_count = index_items(events)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert category_count == len(events) * MAX_CATEGORIES * MAX_CATEGORY_DEPTH
    assert peak_bytes < 128 * category_count
