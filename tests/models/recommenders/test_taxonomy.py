import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference_state
from tests.support.reference_state import ItemEvent, RatingEvent, ReferenceState, UserEvent, apply_events, make_model
from thawrec.models.ranking.reasons import Reason
from thawrec.models.recommenders import taxonomy
from thawrec.models.recommenders.taxonomy import TaxonomyRecommender


def get_distinct_paths(fields, name):
    return set(map(tuple, fields.get(name, ())))


class ReferenceImplementation:
    """Equation 5.1 on dense vectors."""

    def __init__(self, reference, min_rating):
        self.reference = reference
        self.paths = {item: get_distinct_paths(fields, "categories") for item, fields in reference.items.items()}
        self.categories = sorted(
            {path[: index + 1] for paths in self.paths.values() for path in paths for index in range(len(path))}
        )
        self.rated = {pair for pair, value in reference.ratings.items() if value >= min_rating}

    def compute_path_vector(self, path):
        scores, score = np.zeros(len(self.categories)), 1.0
        while path:
            scores[self.categories.index(path)] = score
            score /= sum(category[:-1] == path[:-1] for category in self.categories)
            path = path[:-1]
        return scores / (scores.sum() or 1)

    def compute_item_vector(self, item):
        paths = self.paths.get(item, ())
        return sum((self.compute_path_vector(path) / len(paths) for path in paths), self.compute_path_vector(()))

    def compute_user_vector(self, user):
        vector = sum(
            (self.compute_item_vector(item) for rater, item in self.rated if rater == user),
            self.compute_path_vector(()),
        )
        for path in get_distinct_paths(self.reference.users.get(user, {}), "interests"):
            while path and path not in self.categories:
                path = path[:-1]
            vector += self.compute_path_vector(path)
        return vector

    def compute_score(self, user, item):
        user_vector = self.compute_user_vector(user)
        similarities = [
            compute_correlation(user_vector, self.compute_user_vector(rater))
            for rater, rated in self.rated
            if rated == item and rater != user
        ]
        positive_similarities = [similarity for similarity in similarities if similarity > 1e-6]
        correlation = compute_correlation(user_vector, self.compute_item_vector(item))
        return (
            (1 + len(self.paths.get(item, ())))
            * correlation
            * sum(positive_similarities)
            / (len(positive_similarities) + 1)
        )


def compute_correlation(x, y):
    return np.corrcoef(x, y)[0, 1] if len(x) and min(x.std(), y.std()) > 1e-9 else 0.0


def get_list(recommender, user):
    store = recommender.model.store
    lists = recommender.recommend(np.array([store.users.ids.index(user)], np.int32))
    size = lists.size[0]
    return [store.items.ids[item] for item in lists.items[0, :size]], lists.scores[0, :size], lists.reasons[0, :size]


catalogs = st.lists(reference_state.category_paths, min_size=8, max_size=8).map(
    lambda all_paths: [ItemEvent(f"i{index}", {"categories": paths}) for index, paths in enumerate(all_paths)]
)


@given(
    catalogs,
    st.lists(reference_state.rating_events, min_size=15, max_size=30),
    reference_state.batches,
    st.booleans(),
)
def test_scores_and_lists_equal_the_dense_equation(catalog, ratings, batches, support_floor):
    model = make_model(support_floor=support_floor)
    recommender = TaxonomyRecommender(model)
    events = []
    for batch in [catalog, ratings, *batches]:
        apply_events(model, batch, recommender)
        events += batch
        recommender.recommend(np.array([-1], np.int32))  # so that later changes update an existing cache
    reference, items = ReferenceState(events), model.store.items.ids
    implementation = ReferenceImplementation(reference, 3 if support_floor else -np.inf)
    for user in reference.known_users:
        expected_scores = {item: implementation.compute_score(user, item) for item in items}
        for tested_recommender in (recommender, TaxonomyRecommender(model)):
            scores = tested_recommender.score_items(
                model.store.users.ids.index(user), np.arange(len(items), dtype=np.int32)
            )
            assert scores == pytest.approx(list(expected_scores.values()), abs=1e-4)
        if not support_floor:
            eligible_items = [
                item for item in reference.available_items if (user, item) not in reference.ratings | reference.seen
            ]
            top_scores = sorted(
                (expected_scores[item] for item in eligible_items if expected_scores[item] > 1e-4), reverse=True
            )
            assert [
                expected_scores[item] for item in get_list(recommender, user)[0][: len(top_scores)]
            ] == pytest.approx(top_scores, abs=1e-4)


def train_on_two_categories(user_count, **settings):
    """Return a model with two categories of 30 items, and users who each like 8 of the first 12 in one category."""
    model, rng = make_model(top_k=4, **settings), np.random.default_rng(0)
    recommender = TaxonomyRecommender(model)
    events = [
        ItemEvent(f"{category}{index}", {"categories": [["Books", category]]})
        for category in "xy"
        for index in range(30)
    ]
    for user in range(user_count):
        events += [
            RatingEvent(f"u{user}", f"{'xy'[user % 2]}{index}", 5.0) for index in rng.choice(12, 8, replace=False)
        ]
    apply_events(model, events, recommender)
    return model, recommender


@pytest.mark.parametrize("user_count", [0, 20, 4 * taxonomy.USER_SAMPLE_SIZE])
def test_interests_or_one_rating_select_the_category(user_count):
    model, recommender = train_on_two_categories(user_count)
    apply_events(
        model,
        [UserEvent("zoe", {"interests": [["Books", "y", "unknown category"]]}), RatingEvent("fred", "x20", 5.0)],
        recommender,
    )
    for user, category, reason in [("zoe", "y", Reason.INTERESTS), ("fred", "x", Reason.CATEGORY)]:
        items, _, reasons = get_list(recommender, user)
        assert [item[0] for item in items] == [category] * 4
        assert set(reasons) == {reason}


def test_a_list_follows_an_item_that_changes_category():
    model, recommender = train_on_two_categories(20)
    apply_events(model, [RatingEvent("fred", "x20", 5.0)], recommender)
    assert get_list(recommender, "fred")[0][0][0] == "x"
    apply_events(model, [ItemEvent("x20", {"categories": [["Books", "y"]]}, 1)], recommender)
    assert get_list(recommender, "fred")[0][0][0] == "y"


@pytest.mark.parametrize("support_floor", [True, False])
def test_rarely_rated_item_ranks_first_only_without_the_support_floor(support_floor):
    model, recommender = train_on_two_categories(40, support_floor=support_floor)
    obscure = ItemEvent(
        "obscure", {"categories": [["Books", "x", f"subcategory {index}"] for index in range(2)] + [["Books", "x"]]}
    )
    apply_events(
        model,
        [obscure, *(RatingEvent(f"u{index}", "obscure", 5.0) for index in (0, 2, 4)), RatingEvent("fred", "x20", 5.0)],
        recommender,
    )
    assert (get_list(recommender, "fred")[0][0] == "obscure") is not support_floor


def test_low_ratings_do_not_select_their_category():
    model, recommender = train_on_two_categories(20)
    apply_events(
        model,
        [RatingEvent("fred", "x20", 1.0), RatingEvent("fred", "x21", 1.0), RatingEvent("fred", "y20", 5.0)],
        recommender,
    )
    assert {item[0] for item in get_list(recommender, "fred")[0]} == {"y"}
