"""Calibration and the limit on near-duplicates, through the whole pipeline."""

import random
from functools import cache

import pytest

from tests.support.reference_state import ItemEvent, RatingEvent, UserEvent
from tests.support.synthetic_data import convert_to_interactions, get_lists, train_recommender
from thawrec.models.queries.executor import QueryExecutor
from thawrec.models.similarity.title_stems import NO_STEM, compute_title_stems
from thawrec.stream.queries.list_request import ListRequest

CATEGORIES = {
    "hit": [["Drama"]],
    "comedy": [["Comedy"]],
    "cartoon": [["Comedy"], ["Animation"]],
    "horror": [["Horror"]],
    "nature": [["Documentary", "Nature"]],
}
SERIES_IDS = [f"hit {index}" for index in range(8)]
LIKES = {
    "parent": ["cartoon 0", "cartoon 1", "cartoon 2"],
    "collector": [f"horror {index}" for index in range(45)],
    "horror and nature": ["horror 0", "horror 1", "horror 2"],
    "undecided": ["horror 0", "horror 1"],
}
INTERESTS = {
    "student": [["DOCUMENTARY"]],
    "curious": [["horror"], ["documentary", "nature"]],
    "horror and nature": [["Documentary"]],
}


@cache
def get_recommender(has_interactions=False, **settings):
    """Nearly all ratings are of the hits and comedies, whatever else a user likes."""
    rng, events = random.Random(0), []
    for kind, categories in CATEGORIES.items():
        for index in range(150 if kind in ("hit", "comedy") else 60):
            item_id = f"{kind} {index}"
            title = f"The Saga {index + 2}: Part {index}" if item_id in SERIES_IDS else f"{kind}{index}"
            events.append(ItemEvent(item_id, {"categories": categories, "title": title}))
    for user in range(200):
        item_ids = [f"{kind} {index}" for kind in ("hit", "comedy") for index in rng.sample(range(150), 10)]
        item_ids += [*rng.sample(SERIES_IDS, 4), f"{rng.choice(list(CATEGORIES))} {rng.randrange(45)}"]
        events += [RatingEvent(f"user {user}", item_id, 5.0) for item_id in item_ids]
    events += [RatingEvent(user, item_id, 5.0) for user, item_ids in LIKES.items() for item_id in item_ids]
    events.append(RatingEvent("parent", "hit 100", 1.0))
    events += [UserEvent(user, {"interests": interests}) for user, interests in INTERESTS.items()]
    return train_recommender(convert_to_interactions(events) if has_interactions else events, **settings)


def count_kind(item_ids, kind):
    return sum(item_id.startswith(kind) for item_id in item_ids)


def get_page(recommender, request):
    ((_, (page,), lists),) = QueryExecutor(recommender).execute_requests([request])
    return [recommender.model.store.items.ids[item] for item in lists.items[0, page]]


@pytest.mark.parametrize("has_interactions", [False, True])
@pytest.mark.parametrize(
    ("user", "min_counts"),
    [
        ("parent", {"cartoon": 5}),
        ("collector", {"horror": 5}),
        ("student", {"nature": 5}),
        ("curious", {"horror": 2, "nature": 2, ("horror", "nature"): 5}),
        ("horror and nature", {"horror": 5, "nature": 5}),
    ],
)
def test_half_of_the_top_ten_matches_a_shared_category_or_an_interest(user, min_counts, has_interactions):
    (item_ids,) = get_lists(get_recommender(has_interactions), user, k=10)
    assert all(count_kind(item_ids, kind) >= min_count for kind, min_count in min_counts.items()), item_ids


def test_two_likes_are_too_few_for_calibration():
    assert count_kind(get_lists(get_recommender(), "undecided", k=10)[0], "horror") < 5


@pytest.mark.parametrize("user", ["unknown", "user 0"])
def test_seeds_are_calibrated_and_pages_are_slices_of_one_ranking(user):
    recommender, seeds = get_recommender(), ["nature 50", "nature 51", "nature 52"]
    item_ids = get_page(recommender, ListRequest("user", user, 120, seed=seeds))
    pages = [get_page(recommender, ListRequest("user", user, 8, offset, seed=seeds)) for offset in range(0, 120, 8)]
    assert count_kind(item_ids[:10], "nature") >= 5
    assert [item_id for page in pages for item_id in page] == item_ids
    assert len(set(item_ids)) == 120


def test_personalization_ranges_from_the_default_list_to_only_matching_items():
    default_list, item_ids = get_lists(get_recommender(personalization=0, exploration=0), "unknown", "student", k=10)
    assert item_ids == default_list
    default_list, item_ids = get_lists(get_recommender(personalization=0), "unknown", "parent", k=10)
    assert item_ids == default_list
    assert count_kind(get_lists(get_recommender(personalization=2), "parent", k=10)[0], "cartoon") == 10


def test_a_series_has_at_most_three_items_in_a_list():
    assert len(set(get_lists(get_recommender(), "unknown")[0]) & set(SERIES_IDS)) == 3


def test_title_stems_group_sequels_and_variants():
    groups = [
        ["Toy Story (1995)", "Toy Story 2 (1999)", "TOY STORY 3"],
        ["Saw", "Saw II", "Saw: The Final Chapter"],
        ["Harry Potter and the Goblet of Fire", "Harry Potter and the Chamber of Secrets"],
        ["RED HANGING HEART HOLDER", "WHITE HANGING HEART HOLDER"],
        ["Linen shirt - mauve", "Linen shirt, blue, XL"],
        ["Брат", "Брат 2"],
    ]
    stems = iter(compute_title_stems([title for group in groups for title in group]).tolist())
    stems_by_group = [{next(stems) for _ in group} for group in groups]
    assert all(len(group_stems) == 1 for group_stems in stems_by_group)
    assert len(set.union({NO_STEM}, *stems_by_group)) == len(groups) + 1
    unrelated = ["The Matrix", "The Godfather", "Star Wars", "Star Trek", "Red", "Blue", "Item 10", "Item 11", "", None]
    assert not compute_title_stems(unrelated).any()
