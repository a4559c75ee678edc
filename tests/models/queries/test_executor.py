"""Filters, pages, seeds and candidates under every strategy, against brute force."""

import random
from functools import cache
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference_state import DELETED, InteractionEvent, ItemEvent, RatingEvent, apply_events
from tests.support.synthetic_data import generate_genre_events, get_lists, train_recommender
from thawrec.models.queries.executor import QueryExecutor
from thawrec.models.ranking.reasons import REASON_CODES
from thawrec.models.settings import StrategyName
from thawrec.stream.queries.list_request import ListRequest

STRATEGIES = get_args(StrategyName)
TAIL_ITEM_COUNT = 600
FAN = "sci-fi fan 0"
TERMS = ["category:Sci-Fi", "category:shelf 1", "category:TAIL > shelf 2", "region:DE", "region:at", "size:7", "a:b"]
LISTS = [("user", FAN), ("user", "unknown"), ("similar", "romance 3"), ("similar", "tail 599"), ("similar", "unknown")]
LISTS += [("named", name) for name in ("popular", "trending", "new", "category:Shelf 0")]

filters = st.lists(st.sampled_from([*TERMS, *(f"-{term}" for term in TERMS)]), max_size=3)


@cache
def generate_events():
    """Add a long tail, which is far larger than any cached list of candidates."""
    rng, events = random.Random(0), generate_genre_events()
    for index in range(TAIL_ITEM_COUNT):
        attributes = {"size": str(index % 50), "region": rng.sample(["DE", "AT", "FR"], index % 3)}
        events.append(
            ItemEvent(f"tail {index}", {"categories": [["Tail", f"shelf {index % 3}"]], "attributes": attributes})
        )
    for index in range(900):
        events.append(RatingEvent(f"sci-fi fan {index % 120}", f"tail {rng.randrange(400)}", 5.0))
    return events


@cache
def get_shared_executor(strategy):
    recommender = train_recommender(generate_events(), strategy=strategy)
    return recommender.model, QueryExecutor(recommender)


def get_entries(model, executor, *requests):
    """Return (item id, reason code, cause id, score) for each item of each page."""
    results, item_ids = [None] * len(requests), model.store.items.ids
    for positions, pages, lists in executor.execute_requests(requests):
        for row, (position, page) in enumerate(zip(positions, pages, strict=True)):
            columns = lists.items, lists.reasons, lists.causes, lists.scores
            results[position] = [
                (item_ids[item], REASON_CODES[reason], item_ids[cause] if cause >= 0 else None, score)
                for item, reason, cause, score in zip(
                    *(column[row, : lists.size[row]][page] for column in columns), strict=True
                )
            ]
    return results


def get_pages(model, executor, *requests):
    return [[entry[0] for entry in page] for page in get_entries(model, executor, *requests)]


def is_match(fields, terms):
    values = {("category", level.lower()) for path in fields["categories"] for level in (*path, " > ".join(path))}
    for name, value in fields.get("attributes", {}).items():
        values |= {(name, text.lower()) for text in (value if isinstance(value, list) else [value])}
    pairs = [tuple(term.lower().split(":")) for term in terms]
    if any(name.startswith("-") and (name[1:], value) in values for name, value in pairs):
        return False
    required_names = {name for name, _ in pairs if not name.startswith("-")}
    return required_names == {name for name, value in pairs if (name, value) in values}


def find_expected_items(kind, key, terms):
    events = generate_events()
    excluded = {event.item for event in events if isinstance(event, RatingEvent) and event.user == key} | {key}
    items = [event for event in events if isinstance(event, ItemEvent) and event.item not in excluded]
    category_terms = [key] if key.startswith("category:") else []
    return {item.item for item in items if is_match(item.fields, terms) and is_match(item.fields, category_terms)}


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=25)
@given(
    st.sampled_from(LISTS), filters, st.sampled_from([(), ("tail 1", "sci-fi 2")]), st.integers(1, 130), st.booleans()
)
def test_pages_are_slices_of_one_ranking_of_all_matching_items(strategy, list_key, terms, exclude, k, has_seed):
    model, executor = get_shared_executor(strategy)
    seed = ("romance 1",) if has_seed and list_key[0] == "user" else ()
    arguments = {"filter": terms, "exclude": exclude, "seed": seed}
    (entries,) = get_entries(model, executor, ListRequest(*list_key, k=1000, **arguments))
    ranking, scores = [entry[0] for entry in entries], [entry[3] for entry in entries]
    assert sorted(ranking) == sorted(find_expected_items(*list_key, terms) - {*exclude, *seed})
    assert scores == sorted(scores, reverse=True)
    for offset in (0, k, 2 * k):
        other_request = ListRequest(*list_key, filter=["size:3"], seed=seed)
        page, _ = get_pages(model, executor, ListRequest(*list_key, k, offset, **arguments), other_request)
        assert page == ranking[offset : offset + k]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_plain_request_gives_the_published_list(strategy):
    model, executor = get_shared_executor(strategy)
    pages = get_pages(model, executor, ListRequest("user", FAN), ListRequest("user", "unknown"))
    assert pages == get_lists(executor._recommender, FAN, "unknown")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_seeds_steer_an_unknown_user_and_are_named(strategy):
    model, executor = get_shared_executor(strategy)
    seeds = ["romance 1", "romance 2", "unknown item"]
    (entries,) = get_entries(model, executor, ListRequest("user", "unknown", k=10, seed=seeds))
    assert sum(item.startswith("romance") for item, *_ in entries) >= 8
    assert {cause for _, _, cause, _ in entries} - {None} <= set(seeds)
    assert any(cause for _, _, cause, _ in entries)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", [(), ("romance 1",)])
def test_every_eligible_candidate_is_ranked(strategy, seed):
    model, executor = get_shared_executor(strategy)
    candidates = [f"tail {index}" for index in range(300, 600)] + ["sci-fi 1", "sci-fi 1", "romance 4", "unknown"]
    pages = get_pages(
        model,
        executor,
        ListRequest("user", FAN, candidate=candidates, seed=seed),
        ListRequest("user", "unknown", candidate=candidates, filter=["-region:DE"], seed=seed),
        ListRequest("user", FAN, candidate=["unknown"], seed=seed),
    )
    assert sorted(pages[0]) == sorted(find_expected_items("user", FAN, []) & set(candidates))
    assert sorted(pages[1]) == sorted(find_expected_items("user", "unknown", ["-region:DE"]) & set(candidates))
    assert pages[2] == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_stored_filter_binds_every_list_of_its_user(strategy):
    recommender = train_recommender(generate_events(), strategy=strategy)
    model, store, executor = recommender.model, recommender.model.store, QueryExecutor(recommender)
    earlier_lists = recommender.recommend(store.users.find_indices([FAN]))
    terms = ["region:AT", "-category:shelf 1"]
    model.apply_changes(store.apply_filters([FAN], [terms], np.ones(1, np.int64)))
    recommender.fill_with_popular_items(earlier_lists)
    patched_list = [store.items.ids[item] for item in earlier_lists.items[0]]
    published_list, other_list = get_lists(recommender, FAN, "unknown")
    page, widened_page = get_pages(
        model, executor, ListRequest("user", FAN), ListRequest("user", FAN, filter=["region:DE"])
    )
    expected = find_expected_items("user", FAN, terms)
    for items in (patched_list, published_list, widened_page):
        assert len(set(items) & expected) == 20
    assert page == published_list
    assert not set(other_list) <= expected


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_empty_model_gives_empty_pages(strategy):
    recommender = train_recommender([], strategy=strategy)
    requests = [ListRequest(*list_key, filter=terms) for list_key in LISTS for terms in ([], ["-a:b"])]
    requests.append(ListRequest("user", "unknown", seed=["unknown"], candidate=["unknown"]))
    assert get_pages(recommender.model, QueryExecutor(recommender), *requests) == [[]] * len(requests)


@pytest.mark.parametrize("strategy", ["blend", "popularity"])
def test_similar_items_use_co_visits_and_then_categories(strategy):
    model, executor = get_shared_executor(strategy)
    item_ids = ["romance 3", "tail 599"]
    head_list, tail_list = pages = get_pages(
        model, executor, *(ListRequest("similar", item_id) for item_id in item_ids)
    )
    assert all(item.startswith("romance") for item in head_list)
    assert all(item.startswith("tail") and int(item.split()[1]) % 3 == 599 % 3 for item in tail_list)
    lists = executor.rank_similar_items(model.store.items.find_indices(item_ids))
    assert [[model.store.items.ids[item] for item in row] for row in lists.items] == pages


def test_similar_items_do_not_disclose_a_single_history():
    events = [RatingEvent("a", item, 5.0) for item in ("x", "secret", "y")] + [
        RatingEvent("b", item, 5.0) for item in "xy"
    ]
    recommender = train_recommender(events, strategy="popularity")
    (entries,) = get_entries(recommender.model, QueryExecutor(recommender), ListRequest("similar", "x"))
    assert [entry[:2] for entry in entries] == [("y", "similar"), ("secret", "popular")]


@pytest.mark.parametrize("strategy", ["blend", "popularity"])
def test_named_lists_follow_the_stream(strategy):
    hour_ms = 3_600_000
    events = [RatingEvent(f"u{index}", f"old {index % 2}", 5.0, (index + 1) * hour_ms) for index in range(3000)]
    recommender = train_recommender(events, strategy=strategy)
    model, executor = recommender.model, QueryExecutor(recommender)
    requests = [ListRequest("named", name, k=1) for name in ("popular", "trending", "new")]
    assert get_pages(model, executor, *requests)[2] == ["old 1"]
    events = [RatingEvent(f"u{index}", "hit", 5.0, (3001 + index) * hour_ms) for index in range(700)]
    events += [ItemEvent("fresh", {}, 4000 * hour_ms), ItemEvent("old 1", {"title": "edited"}, 4001 * hour_ms)]
    apply_events(model, events, recommender, executor)
    entries = [page[0][:2] for page in get_entries(model, executor, *requests)]
    assert entries == [("old 0", "popular"), ("hit", "trending"), ("fresh", "new")]


@pytest.mark.parametrize(("strategy", "has_interactions"), [("blend", False), ("blend", True), ("taxonomy", False)])
def test_a_cause_is_a_current_like_that_is_related_to_the_item(strategy, has_interactions):
    events = generate_genre_events() + [InteractionEvent("visitor", "sci-fi 0")] * has_interactions
    ratings = {"romance 1": 5.0, "romance 2": 5.0, "sci-fi 1": 5.0, "romance 3": 1.0}
    recommender = train_recommender(
        events + [RatingEvent("zoe", *rating) for rating in ratings.items()], strategy=strategy
    )
    model, executor = recommender.model, QueryExecutor(recommender)

    def find_causes():
        (entries,) = get_entries(model, executor, ListRequest("user", "zoe", k=50))
        assert all(item[:6] == cause[:6] for item, _, cause, _ in entries if cause)
        return {cause for _, _, cause, _ in entries} - {None}

    causes = find_causes()
    assert {"romance 1", "romance 2"} <= causes <= {"romance 1", "romance 2", "sci-fi 1"}
    apply_events(model, [RatingEvent("zoe", "romance 1", DELETED, 1), ItemEvent("sci-fi 1", None, 1)], recommender)
    assert find_causes() == {"romance 2"}
