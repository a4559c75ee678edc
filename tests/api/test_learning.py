import doctest
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from thawrec.api import InputWarning, Recommender, ThawrecError
from thawrec.cli.main import main

LIST_FIELDS = "items", "scores", "reasons", "because", "model", "as_of"
CONVERTERS = {
    "events": list,
    "arrow": pa.Table.from_pylist,
    "pandas": pd.DataFrame,
    "polars": lambda events: pl.DataFrame(events, infer_schema_length=None),
}


def get_items(recommender, user, **options):
    return recommender.recommend(user, **options)["items"]


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs/python-api.md"
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    assert (results.failed, results.attempted) == (0, page.read_text().count("\n>>> "))


@pytest.fixture(scope="module")
def replay_lists(event_files, tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "lists.jsonl"
    flags = [f"--{event_type}={events_path}" for event_type, events_path in event_files.items()]
    assert main(["replay", *flags, "--lists", str(path)]) == 0
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("input_type", [*CONVERTERS, "path"])
def test_lists_equal_those_of_replay(input_type, event_files, replay_lists):
    sources = {event_type: str(path) for event_type, path in event_files.items()}
    if input_type != "path":
        for event_type, path in event_files.items():
            events = list(map(json.loads, path.read_text().splitlines()))
            names = dict.fromkeys(name for event in events for name in event)
            sources[event_type] = CONVERTERS[input_type]([names | event for event in events])
    recommender = Recommender()
    recommender.learn_many(**sources)
    lists = recommender.recommend_many([expected["user"] for expected in replay_lists])
    assert len(lists) == 299
    for actual, expected in zip(
        [recommender.recommend(replay_lists[0]["user"]), *lists[1:]], replay_lists, strict=True
    ):
        assert list(map(actual.get, LIST_FIELDS)) == list(map(expected.get, LIST_FIELDS))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"userId": [7], "SKU": [12e10], "stars": [4.5], "date": ["13/09/2020"]}),
        pd.DataFrame({"user": [7], "item": [12e10], "rating": [4], "ts": [1_599_955_200_000.0]}, index=["x"]),
        pd.DataFrame(
            {"user": ["7"], "item": [12 * 10**10], "rating": [4], "ts": [pd.Timestamp("2020-09-13T02:00+02:00")]}
        )
        .astype({"item": "category", "rating": "Int8"})
        .set_index("user"),
        pl.DataFrame({"user": ["7"], "item": ["120000000000"], "rating": [4], "ts": [datetime(2020, 9, 13)]}).cast(
            {"user": pl.Categorical, "ts": pl.Date}
        ),
        [{"user": np.int64(7), "item": 12 * 10**10, "rating": np.float32(4.9), "ts": pd.Timestamp("2020-09-13")}],
        iter(
            [{"user_id": 7, "item": 12 * 10**10, "rating": Decimal(4), "ts": np.datetime64("2020-09-13"), "x": pd.NaT}]
        ),
    ],
)
def test_column_aliases_and_types(table):
    recommender = Recommender((1, 5), strategy="popularity")
    recommender.learn_many(ratings=table)
    assert get_items(recommender, "new") == ["120000000000"]
    for user in (7, "7", np.int32(7), np.float64(7)):
        assert recommender.recommend(user)["as_of"] == 1_599_955_200


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_a_rejected_row_is_named_and_the_others_are_learned(convert, ratings):
    ratings.loc[3, "rating"] = 9
    recommender = Recommender((1, 5), strategy="popularity")
    with pytest.warns(InputWarning, match=r"ratings: 20 accepted and 1 rejected\n  row 3: rating: ") as caught:
        reports = recommender.learn_many(ratings=convert(ratings.to_dict("records")))
    assert (caught[0].filename, reports["ratings"].rejected_count) == (__file__, 1)
    assert get_items(recommender, "u3")[0] == "i0"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            pd.DataFrame({"user": [1], "thing": [2], "rating": [3]}),
            "(?s)ratings: cannot tell .* item.*keyword argument",
        ),
        (pd.DataFrame({"user": [1, "a"], "item": [1, 2], "rating": [3, 4]}), "cannot read ratings: .*column user"),
        (pd.Series([1, 2]), "cannot read ratings"),
        ({"user": [1], "item": [2], "rating": [3]}, "ratings: expected a table, a list of events or a path, got dict"),
        ([("u", "i", 3)], "row 0: an event should be a JSON object"),
        ([{}, {"user": object()}], "ratings, row 1: Type is not JSON serializable: object"),
        ("missing.csv", "missing.csv"),
    ],
)
def test_nothing_is_learned_from_a_call_that_fails(source, message, recommender):
    with pytest.raises(ThawrecError, match=message):
        recommender.learn_many(ratings=source, items=[{"item": "i0", "deleted": True}])
    assert get_items(recommender, "new")[0] == "i0"


@pytest.mark.parametrize("source", [[], pd.DataFrame(), pl.DataFrame()])
def test_empty_input_gives_empty_lists(source):
    recommender = Recommender()
    assert recommender.learn_many(ratings=source)["ratings"].accepted_count == 0
    assert get_items(recommender, "zoe") == recommender.get_similar("i1")["items"] == []
    assert recommender.explain("zoe", why_not=["i1"])["why_not"][0]["status"] == "unknown"


@pytest.mark.parametrize(
    ("event_type", "event", "message"),
    [
        ("ratings", {"user": "zoe", "item": "i1", "rating": 9}, "invalid ratings event: rating: "),
        ("ratings", {"user": "zoe", "item": object()}, "not JSON serializable"),
        ("interactions", {"user": "zoe", "item": "i1", "type": "scroll"}, "'scroll' is unknown"),
        ("rating", {}, "event_type: must be one of ratings, "),
    ],
)
def test_an_invalid_single_event_raises(event_type, event, message, recommender):
    with pytest.raises(ThawrecError, match=message):
        recommender.learn_one(event_type, event)


def test_single_events_follow_the_mapping_and_the_date_format():
    recommender = Recommender(
        strategy="popularity", map=["interactions.item=p.id"], ignore=["interactions.bot=true"], date_format="%d/%m/%Y"
    )
    recommender.learn_one("interactions", {"user": "zoe", "p": {"id": "a"}, "ts": "02/01/2020"})
    recommender.learn_one("interactions", {"user": "zoe", "p": {"id": "b"}, "bot": True})
    assert (get_items(recommender, "new"), recommender.recommend("zoe")["as_of"]) == (["a"], 1_577_923_200)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("method", ["learn_one", "learn_many"])
def test_an_undated_event_supersedes_earlier_calls(method, is_dated, ratings):
    recommender = Recommender(strategy="popularity")
    recommender.learn_many(ratings=ratings if is_dated else ratings.drop(columns="ts"))
    for fields, is_listed in [({"deleted": True}, True), ({"rating": 4}, False)] * 2:
        event = {"user": "u1", "item": "i0", **fields}
        recommender.learn_one("ratings", event) if method == "learn_one" else recommender.learn_many(ratings=[event])
        assert ("i0" in get_items(recommender, "u1")) == is_listed
    assert recommender.recommend("u1")["as_of"] < 1_600_000_006


def test_erasure_covers_aliases_and_late_events_but_not_a_new_sign_up(recommender, ratings):
    recommender.learn_one("users", {"user": "u1", "alias": "u2"})
    recommender.erase("u1")
    recommender.learn_many(ratings=ratings)
    assert [page["fallback"] for page in recommender.recommend_many(["u1", "u2", "u3"])] == [True, True, False]
    recommender.learn_one("ratings", {"user": "u1", "item": "i1", "rating": 5})
    assert get_items(recommender, "u1", k=2) == ["i0", "i2"]


def test_the_first_table_of_ratings_sets_the_scale():
    recommender = Recommender(strategy="popularity")
    recommender.learn_many(interactions=[{"user": "a", "item": "clicked"}])
    with pytest.raises(ThawrecError, match="does not reveal the scale"):
        recommender.learn_one("ratings", {"user": "a", "item": "i", "rating": 8})
    assert recommender.scale is None
    recommender.learn_many(ratings=[{"user": "b", "item": f"i{value}", "rating": value} for value in range(1, 11)])
    assert (recommender.scale, get_items(recommender, "b")) == ((1, 10), ["clicked"])


def test_a_later_call_may_describe_only_new_items(recommender):
    recommender.learn_many(items=[{"item": "fresh"}], ratings=[{"user": "zoe", "item": "i0", "rating": 5}])
    assert "fresh" in recommender.get_list("new")["items"]


def test_small_calls_train_only_as_they_add_up(event_files):
    recommender = Recommender()
    recommender.learn_many(ratings=event_files["ratings"])
    version = recommender.recommend("u1")["model"]
    recommender.learn_many(ratings=[{"user": "zoe", "item": "i1", "rating": 5}])
    assert recommender.recommend("u1")["model"] == version
    recommender.train()
    assert recommender.recommend("u1")["model"] == version + 1


def test_single_events_expire():
    recommender = Recommender(strategy="popularity", retention_days=1)
    for index in range(40):
        recommender.learn_one("interactions", {"user": index, "item": index, "ts": 1_600_000_000 + index * 20_000})
    assert [page["fallback"] for page in recommender.recommend_many([0, 39])] == [True, False]


def test_threads_may_share_a_recommender(recommender):
    def learn_and_recommend(index):
        recommender.learn_one("ratings", {"user": f"t{index}", "item": "i0", "rating": 5})
        return get_items(recommender, f"t{index}", k=1)

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(learn_and_recommend, range(200))) == [["i1"]] * 200


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"stratgy": "mf"}, "stratgy: "), ({"scale": (5, 1)}, "scale: "), ({"ratings": []}, "pass events to learn_many")],
)
def test_an_invalid_setting_is_named(settings, message):
    with pytest.raises(ThawrecError, match=message):
        Recommender(**settings)
