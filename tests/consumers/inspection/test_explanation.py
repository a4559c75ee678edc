from collections import Counter
from typing import get_args

import pytest

from thawrec.api import Recommender
from thawrec.consumers.inspection import explanation as explanation_module
from thawrec.consumers.inspection.explanation import explain_list
from thawrec.consumers.processing.offline import run_offline
from thawrec.consumers.publishing.requests import answer_requests
from thawrec.models.ranking.calibration import CategoryCalibration
from thawrec.models.ranking.near_duplicates import NearDuplicateLimit
from thawrec.models.ranking.reranker import RerankingStep
from thawrec.models.settings import ModelSettings, StrategyName
from thawrec.producers.synthetic.dataset import SCALE, SyntheticDataset
from thawrec.stream.queries.list_request import MAX_K, ListRequest

ITEM_IDS = [f"i{index}" for index in range(300)]


def train_engine(strategy):
    return run_offline(ModelSettings(strategy=strategy), SCALE, SyntheticDataset(300, 300, 4000, 600).to_event_batch())


@pytest.fixture(scope="module")
def engine():
    return train_engine("blend")


@pytest.mark.parametrize("options", [{}, {"seed": ["i5"]}, {"exclude": ITEM_IDS[:150]}, {"candidate": ITEM_IDS[:40]}])
@pytest.mark.parametrize("user_id", ["u1", "u7", "unknown"])
def test_contributions_add_up_to_the_served_scores(user_id, options, engine, monkeypatch):
    request = ListRequest("user", user_id, 10, **options)
    (page,), entries = answer_requests(engine, [request]), explain_list(engine, request, ITEM_IDS)["items"]
    assert [(entry["item"], entry["reason"]) for entry in entries] == list(
        zip(page["items"], page["reasons"], strict=True)
    )
    for entry in entries:
        assert sum(term["contribution"] for term in entry["contributions"]) == pytest.approx(entry["score"], abs=1e-3)

    # An item that re-ranking moves is served with the score of its new position, not with its own.
    for step in (CategoryCalibration, NearDuplicateLimit):
        monkeypatch.setattr(step, "reorder_candidates", RerankingStep.reorder_candidates)
    (page,), entries = answer_requests(engine, [request]), explain_list(engine, request, ITEM_IDS)["items"]
    assert [entry["score"] for entry in entries] == pytest.approx(page["scores"], abs=1e-4)


def test_outranked_items_have_their_final_rank_and_precede_the_unretrieved(engine):
    (ranking,) = answer_requests(engine, [ListRequest("user", "u1", MAX_K)])
    entries = explain_list(engine, ListRequest("user", "u1", 10), ITEM_IDS)["why_not"]
    counts = Counter(entry["status"] for entry in entries)
    assert counts["listed"] == 10 and counts["listed"] + counts["outranked"] <= 96 and counts["not_retrieved"] > 100
    assert counts["outranked"] > 50
    for entry in entries:
        if entry["status"] in ("listed", "outranked"):
            assert ranking["items"][entry["rank"] - 1] == entry["item"]
        assert (entry["status"] in ("seen", "unavailable", "unknown")) == (entry["item"] not in ranking["items"])


def test_an_item_that_re_ranking_moved_down_is_outranked(engine, monkeypatch):
    (page,) = answer_requests(engine, [request := ListRequest("user", "u1", 3)])

    def answer_without_best_item(engine, requests):
        return answer_requests(engine, [ListRequest("user", "u1", requests[0].k, exclude=page["items"][:1])])

    monkeypatch.setattr(explanation_module, "answer_requests", answer_without_best_item)
    (entry,) = explain_list(engine, request, page["items"][:1])["why_not"]
    assert entry["status"] == "outranked" and entry["detail"].startswith("re-ranking placed other items before it")


@pytest.mark.parametrize("strategy", [name for name in get_args(StrategyName) if name != "blend"])
def test_other_strategies_give_a_status_and_a_score(strategy):
    engine = train_engine(strategy)
    for user_id in ("u1", "unknown"):
        (page,) = answer_requests(engine, [request := ListRequest("user", user_id, 5)])
        explanation = explain_list(engine, request, ITEM_IDS)
        assert [entry["score"] for entry in explanation["items"]] == page["scores"]
        outranked = [entry for entry in explanation["why_not"] if entry["status"] == "outranked"]
        assert len(outranked) > 280
        assert all(entry["rank"] > 5 and entry["score"] <= page["scores"][-1] for entry in outranked)


@pytest.mark.parametrize(
    ("item_id", "options", "status", "detail"),
    [
        ("typo", {}, "unknown", "no stored event names this item"),
        ("withdrawn", {}, "unavailable", "it was withdrawn"),
        ("sold-out", {}, "unavailable", "its newest 'available' is false"),
        ("shown", {}, "unavailable", "it has no description, and no feedback that counts as a rating"),
        ("rated", {}, "seen", "the user has rated it or interacted with it"),
        ("clicked-by-alias", {}, "seen", "the user has rated it or interacted with it"),
        ("flagged", {}, "seen", "the user has seen it"),
        ("horror", {}, "filtered", "it does not match the user's stored filter: -category:Horror"),
        (
            "bought",
            {"filter": ["category:Drama"]},
            "filtered",
            "it does not match the request's filter: category:Drama",
        ),
        ("bought", {"exclude": ["bought"]}, "filtered", "the request excludes it"),
        ("bought", {"seed": ["bought"]}, "filtered", "it is a seed of the request"),
        ("bought", {"candidate": ["rated"]}, "filtered", "it is not a candidate of the request"),
        ("bought", {}, "listed", "it has rank 1"),
    ],
)
def test_each_cause_is_named(item_id, options, status, detail, shop):
    (entry,) = shop.explain("zoe", why_not=[item_id], **options)["why_not"]
    assert (entry["status"], entry["detail"]) == (status, detail)


@pytest.fixture(scope="module")
def shop():
    recommender = Recommender((1, 5), recommend_again=["purchase"], skip_id_checks=True)
    recommender.learn_many(
        ratings=[{"user": "zoe", "item": "rated", "rating": 4}, {"user": "zoe", "item": "flagged", "seen": True}],
        interactions=[
            {"user": "visitor", "item": "clicked-by-alias"},
            {"user": "zoe", "item": "bought", "type": "purchase"},
            {"user": "zoe", "item": "shown", "type": "impression"},
        ],
        users=[{"user": "zoe", "alias": "visitor", "filter": ["-category:Horror"]}],
        items=[
            {"item": "flagged", "title": "Flagged"},
            {"item": "horror", "categories": ["Horror"]},
            {"item": "withdrawn", "deleted": True},
            {"item": "sold-out", "title": "Sold out", "available": False},
        ],
    )
    return recommender
