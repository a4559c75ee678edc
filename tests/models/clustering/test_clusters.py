import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawrec.models.clustering.clusters import compute_row_metric, label_users, summarize_clusters
from thawrec.models.factorization.online_model import FactorMatrices
from thawrec.models.numeric.arrays import NO_INDICES
from thawrec.models.numeric.kmeans import fit_kmeans
from thawrec.models.state.edge_table import NO_EDGES

# Felício's Table 24: the predicted ratings of Zoe, Fred, Mary, Rose, Paul and John.
TABLE_24 = np.array(
    [
        [4.6, 2.09, 4.23, 4.24, 4.84, 1.07, 1.0],
        [4.2, 3.8, 4.42, 5.0, 4.86, 2.28, 1.2],
        [1.97, 4.84, 3.22, 4.87, 2.68, 2.68, 1.61],
        [1.19, 3.24, 2.17, 3.56, 1.92, 1.23, 1.0],
        [1.77, 3.16, 2.81, 4.07, 1.14, 1.6, 1.56],
        [2.09, 4.32, 3.29, 4.77, 2.09, 2.46, 1.98],
    ]
)


def compute_prediction_matrix(factors):
    return factors.mean + factors.user[:, -1:] + factors.item[:, -1] + factors.user[:, :-1] @ factors.item[:, :-1].T


def fit_clusters(factors, k):
    metric = compute_row_metric(factors)
    labels = label_users(factors, metric, np.ones(len(factors.user), bool), k, 0, NO_INDICES)
    return summarize_clusters(factors, metric, labels, NO_EDGES, 4.0)


def get_partition(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels)}


def test_clusters_match_table_24_of_the_paper():
    user, item = (np.pad(matrix, ((0, 0), (0, 1))).astype(np.float32) for matrix in (TABLE_24, np.eye(7)))
    clusters = fit_clusters(FactorMatrices(0.0, user, item), 2)
    assert get_partition(clusters.labels) == {frozenset({0, 1}), frozenset({2, 3, 4, 5})}
    first, second = (clusters.get_consensus(clusters.labels[user]) for user in (0, 2))
    assert first == pytest.approx([4.4, 2.945, 4.325, 4.62, 4.85, 1.675, 1.1], abs=1e-5)
    assert second == pytest.approx([1.755, 3.89, 2.8725, 4.3175, 1.9575, 1.9925, 1.5375], abs=1e-5)


@given(st.integers(0, 10_000), st.integers(1, 6), st.integers(1, 30), st.integers(1, 4))
def test_factor_space_clusters_equal_clusters_of_the_full_rows(seed, rank, item_count, k):
    rng = np.random.default_rng(seed)
    factors = FactorMatrices(
        3.0, *(rng.normal(size=(row_count, rank + 1)).astype(np.float32) for row_count in (40, item_count))
    )
    rows, clusters = compute_prediction_matrix(factors), fit_clusters(factors, k)
    assert get_partition(clusters.labels) == get_partition(fit_kmeans(rows, k, 0))
    consensus = np.array([clusters.get_consensus(label) for label in range(len(clusters.sizes))])
    assert consensus == pytest.approx(
        np.array([rows[clusters.labels == label].mean(0) for label in range(k)]), abs=1e-4
    )
    nearest_clusters = np.linalg.norm(rows[:, None] - consensus, axis=2).argmin(axis=1)
    assert (clusters.offsets - factors.user @ clusters.directions.T).argmin(
        axis=1
    ).tolist() == nearest_clusters.tolist()
    assert nearest_clusters.tolist() == clusters.labels.tolist()


def test_equal_points_make_one_cluster():
    assert fit_kmeans(np.ones((5, 3), np.float32), 4, 0).tolist() == [0] * 5


def test_a_warm_start_keeps_the_labels():
    rng = np.random.default_rng(0)
    previous_labels = rng.integers(5, size=9000).astype(np.int32)
    points = (np.eye(5)[previous_labels] + rng.normal(0, 0.05, (9000, 5))).astype(np.float32)
    assert fit_kmeans(points, 5, 0, previous_labels).tolist() == previous_labels.tolist()
