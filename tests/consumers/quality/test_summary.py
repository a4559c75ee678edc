"""Simulated experiments that are read every day. Users differ widely in activity and in their own hit rate."""

import numpy as np
import pytest

from thawrec.consumers.experiments.assignment import BUCKET_COUNT
from thawrec.consumers.experiments.settings import parse_experiment
from thawrec.consumers.quality.counts import EVENTS, FIRST_UNIT_ROW, HITS, create_counts
from thawrec.consumers.quality.coverage import SKETCH_SIZE, estimate_distinct_count
from thawrec.consumers.quality.summary import summarize_experiment

DAY_COUNT = 30


def simulate_daily_statuses(seed, split, hit_rates, user_count):
    rng, experiment = np.random.default_rng(seed), parse_experiment(split)
    variants = rng.choice(len(hit_rates), user_count, p=[variant.percent / 100 for variant in experiment.variants])
    rows = FIRST_UNIT_ROW + variants * BUCKET_COUNT + rng.integers(BUCKET_COUNT, size=user_count)
    means = np.array(hit_rates)[variants]
    user_rates, activity = rng.beta(2 * means, 2 * (1 - means)), rng.lognormal(-1, 1, user_count)
    counts = create_counts(len(hit_rates) * BUCKET_COUNT)
    for _ in range(DAY_COUNT):
        event_counts = rng.poisson(activity)
        counts[:, EVENTS] += np.bincount(rows, event_counts, len(counts))
        counts[:, HITS] += np.bincount(rows, rng.binomial(event_counts, user_rates), len(counts))
        yield summarize_experiment(counts, experiment, np.bincount(variants).tolist())


@pytest.mark.parametrize(("split", "user_count"), [("blend=50,blend=50", 300), ("blend=90,blend=10", 3000)])
def test_identical_variants_rarely_have_a_winner_on_any_day(split, user_count):
    runs = [list(simulate_daily_statuses(seed, split, [0.1, 0.1], user_count)) for seed in range(100)]
    assert sum(any(experiment["winner"] for experiment, _ in run) for run in runs) <= 5
    intervals_by_run = [[variants["blend"]["intervals"]["hit_rate"] for _, variants in run] for run in runs]
    assert sum(any(not low <= 0.1 <= high for low, high in intervals) for intervals in intervals_by_run) <= 5


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_difference_is_found(seed):
    statuses = list(simulate_daily_statuses(seed, "blend=60,mf=20,trending=20", [0.10, 0.14, 0.10], 30_000))
    experiment, variants = statuses[-1]
    assert experiment["winner"] == "mf"
    assert {experiment["winner"] for experiment, _ in statuses} <= {None, "mf"}
    assert variants["blend"]["differences"] == {}
    low, high = variants["mf"]["differences"]["hit_rate"]["interval"]
    assert 0 < low < 0.04 < high
    low, high = variants["trending"]["differences"]["hit_rate"]["interval"]
    assert low < 0 < high


def test_a_few_heavy_users_give_no_interval_and_no_winner():
    counts = create_counts(2 * BUCKET_COUNT)
    counts[FIRST_UNIT_ROW : FIRST_UNIT_ROW + 5, [EVENTS, HITS]] = 1000
    counts[-5:, EVENTS] = 1000
    experiment, variants = summarize_experiment(counts, parse_experiment("blend=50,mf=50"), [5, 5])
    assert (experiment["winner"], variants["blend"]["hit_rate"], variants["blend"]["intervals"]) == (None, 1, {})


def test_the_union_of_large_overlapping_sketches_is_estimated():
    hashes = np.random.default_rng(0).integers(2**32, size=200_000, dtype=np.uint32)
    sketches = [np.sort(subset)[:SKETCH_SIZE] for subset in (hashes[:150_000], hashes[50_000:])]
    assert estimate_distinct_count(sketches) == pytest.approx(len(hashes), rel=0.05)
