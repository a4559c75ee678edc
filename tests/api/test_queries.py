import numpy as np
import pandas as pd
import pytest


def test_options_take_the_types_of_numpy_and_pandas(recommender):
    page = recommender.recommend(
        "new", np.int64(2), np.array(["i1"]), offset=1, candidate=pd.Series(["i0", "i1", "i4", "i2"])
    )
    assert (page["items"], page["fallback"]) == (["i2", "i4"], True)
    assert recommender.get_list("popular", 2, exclude="i0")["items"] == ["i1", "i2"]


def test_no_candidates_give_an_empty_list(recommender):
    assert recommender.recommend("u5", candidate=[])["items"] == []


def test_only_an_unknown_user_or_item_falls_back(recommender):
    pages = recommender.get_similar("i1"), recommender.get_similar("x"), recommender.recommend("x", seed=["i1"])
    assert [page["fallback"] for page in (*pages, recommender.get_list("new"))] == [False, True, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user": None}, "user: must be a string or an integer, got NoneType"),
        ({"user": "u1", "k": 0}, "k: must be an integer from 1"),
        ({"user": "u1", "filter": "Comedy"}, "filter: a filter term must be attribute:value"),
        ({"user": "u1", "seed": [1.5]}, "seed: must be a string or an integer, got float"),
    ],
)
def test_an_invalid_argument_is_named(arguments, message, recommender):
    for method in (recommender.recommend, recommender.explain):
        with pytest.raises(ValueError, match=message):
            method(**arguments)
