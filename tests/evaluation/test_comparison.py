import pytest

from tests.support.evaluation_data import add_timestamps, get_test_ratings, make_log, make_sorted_batch
from tests.support.reference_state import SCALE, InteractionEvent, RatingEvent, get_live_edges
from tests.support.synthetic_data import convert_to_interactions, generate_genre_events, get_lists
from thawrec.consumers.processing.offline import run_offline
from thawrec.evaluation import comparison as comparison_module
from thawrec.evaluation.comparison import STRATEGIES, compare_strategies
from thawrec.evaluation.evaluator import RankingEvaluator
from thawrec.evaluation.splits import UserSplitter
from thawrec.models.settings import ModelSettings
from thawrec.stream.errors import ThawrecError

for_both_split_types = pytest.mark.parametrize(
    "events",
    [
        convert_events(events)
        for convert_events in (list, convert_to_interactions)
        for events in (generate_genre_events(), add_timestamps(generate_genre_events()))
    ],
    ids=["ratings by user", "ratings by time", "clicks by user", "clicks by time"],
)


@for_both_split_types
def test_no_model_stores_a_test_rating(events, monkeypatch):
    evaluations = []

    class RecordingEvaluator(RankingEvaluator):
        def evaluate_users(self, recommender, test_users):
            store = recommender.model.store
            stored_ratings = get_live_edges(store.ratings, store.users, store.items)
            evaluations.append(
                (
                    len(stored_ratings),
                    {(test_user.user_id, item) for test_user in test_users for item in test_user.item_ids}
                    & set(stored_ratings),
                )
            )
            return super().evaluate_users(recommender, test_users)

    monkeypatch.setattr(comparison_module, "RankingEvaluator", RecordingEvaluator)
    comparison = compare_strategies(make_sorted_batch(events), SCALE, ModelSettings())
    assert len(evaluations) == (
        len(comparison.cuts_ms) * (len(STRATEGIES) + 1) or comparison.fold_count * len(STRATEGIES)
    )
    assert all(stored_ratings and not leaked_pairs for stored_ratings, leaked_pairs in evaluations)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_lists_do_not_depend_on_test_ratings(strategy):
    events = generate_genre_events()

    def get_test_user_lists(split):
        engine = run_offline(ModelSettings(strategy=strategy), SCALE, split.training_events)
        return get_lists(engine.recommender, *(test_user.user_id for test_user in split.test_users))

    split = next(UserSplitter(make_log(events), 5).iter_splits())
    test_ratings = get_test_ratings(split)
    flipped_events = [
        event._replace(value=6 - event.value) if isinstance(event, RatingEvent) and event[:2] in test_ratings else event
        for event in events
    ]
    flipped_split = next(UserSplitter(make_log(flipped_events), 5).iter_splits())
    assert get_test_ratings(flipped_split) == {pair: 6 - value for pair, value in test_ratings.items()}
    assert get_test_user_lists(flipped_split) == get_test_user_lists(split)


@for_both_split_types
def test_personalized_strategy_is_significantly_better_than_popularity(events):
    segments = compare_strategies(
        make_sorted_batch(events), SCALE, ModelSettings(top_k=10), ["tosocial", "popularity"]
    ).segments
    assert set(segments) == {"cold", "no_ratings", "few_ratings", "links", "warm"}
    tosocial, popularity, *_ = segments["cold"].strategies.values()
    assert tosocial.ndcg.mean > popularity.ndcg.mean
    assert tosocial.coverage.mean > popularity.coverage.mean
    assert (tosocial.is_statistically_best, popularity.is_statistically_best) == (True, False)


def test_time_steps_add_the_baselines_and_use_one_engine_per_strategy(monkeypatch):
    """Each visitor clicks three consecutive items of 50, so only co-visitation can predict the next one."""
    strategies = []

    def record_run(settings, *arguments):
        strategies.append(settings.strategy)
        return run_offline(settings, *arguments)

    monkeypatch.setattr(comparison_module, "run_offline", record_run)
    clicks = [
        InteractionEvent(f"visitor {index}", f"item {(7 * index + step) % 50}", ts=60_000 * (1 + 3 * index + step))
        for index in range(800)
        for step in range(3)
    ]
    settings = ModelSettings(top_k=4, recommend_again=["click"])
    comparison = compare_strategies(make_sorted_batch(clicks), SCALE, settings, ["popularity"])
    results = comparison.segments["few_ratings"].strategies
    assert strategies == ["popularity", "trending"]
    assert list(results) == [*strategies, "co-visitation"]
    assert results["co-visitation"].recall.mean == 1
    assert results["trending"].recall.mean < 0.3
    assert not results["co-visitation"].rated_items_ndcg
    default_results = comparison.segments["no_ratings"].strategies
    assert default_results["co-visitation"].ndcg == default_results["trending"].ndcg


def test_popularity_metrics_equal_a_manual_calculation():
    """With `cold_ratings=0`, the user's only moment is before their first rating."""
    ratings = [
        RatingEvent(f"old {index}", item, 3.0, 1)
        for item, rater_count in zip("abc", (8, 5, 3), strict=True)
        for index in range(rater_count)
    ]
    ratings += [
        RatingEvent("new", "a", 1.0, 2),
        RatingEvent("new", "b", 5.0, 2),
        RatingEvent("new", "c", 4.0, 2),
        RatingEvent("new", "z", 5.0, 2),
    ]
    segment = compare_strategies(
        make_sorted_batch(ratings), SCALE, ModelSettings(top_k=2, cold_ratings=0), ["popularity"]
    ).segments["no_ratings"]
    result = segment.strategies["popularity"]
    assert (segment.user_count, result.most_recommended) == (1, ["a", "b"])
    assert (result.ndcg.mean, result.recall.mean, result.coverage.mean) == pytest.approx((0.38685, 1 / 2, 2 / 3), 1e-4)


@pytest.mark.parametrize("rating_count", [1, 30])
def test_insufficient_data_is_an_error(rating_count):
    batch = make_sorted_batch([RatingEvent(f"user {index}", f"item {index}", 5.0) for index in range(rating_count)])
    with pytest.raises(ThawrecError, match="not enough data to evaluate"):
        compare_strategies(batch, SCALE, ModelSettings(), ["popularity"])
