import numpy as np
import pytest

from thawrec.models.numeric.ragged_array import RaggedView
from thawrec.models.similarity.item_embeddings import EMBEDDING_SIZE, compute_attribute_vectors, compute_item_vectors


def fit_vectors(users, rows, item_count):
    weights = 1 / np.sqrt(np.bincount(users)[users] * np.bincount(rows)[rows])
    return compute_item_vectors(np.int32(users), np.int32(rows), np.float32(weights), item_count + 1, seed=0)


def test_two_genres_are_separated_in_sparse_likes():
    """Each user likes three of 1,000 items, and 95% of them are in the user's own half."""
    rng, users = np.random.default_rng(0), np.arange(3000).repeat(3)
    halves = (users + (rng.random(len(users)) < 0.05)) % 2
    vectors = fit_vectors(users, 1 + 500 * halves + rng.integers(500, size=len(users)), 1000)
    assert np.sum((vectors[1:501].mean(axis=0) - vectors[501:].mean(axis=0)) ** 2) > 0.25


@pytest.mark.parametrize("item_count", [2, EMBEDDING_SIZE - 1, EMBEDDING_SIZE, EMBEDDING_SIZE + 1, 3 * EMBEDDING_SIZE])
def test_equal_eigenvalues_leave_every_item_a_unit_vector(item_count):
    """No two items have a user in common."""
    users = np.arange(3 * item_count)
    norms = np.linalg.norm(fit_vectors(users, 1 + users // 3, item_count), axis=1)
    assert norms == pytest.approx([0] + [1] * item_count, abs=1e-3)


@pytest.mark.parametrize("deviation", [0.0, 0.3, 1.0])
def test_attribute_vectors_are_shrunk_by_the_optimal_factor(deviation):
    """The variance is 1 within an attribute value and `deviation`² between values, and each value has 10 users."""
    rng, values = np.random.default_rng(0), np.arange(2000) % 200
    value_means = deviation * rng.normal(size=(200, EMBEDDING_SIZE))
    user_vectors = np.float32(value_means[values] + rng.normal(size=(2000, EMBEDDING_SIZE)))
    attributes = RaggedView.from_lists([[7 << 32 | value] for value in values], np.int64)
    codes, vectors = compute_attribute_vectors(user_vectors, attributes)
    sample_means = user_vectors.reshape(10, 200, EMBEDDING_SIZE).mean(axis=0) - user_vectors.mean(axis=0)
    shrunk = vectors[[codes.tolist().index(7 << 32 | value) for value in range(200)]]
    expected_factor = deviation**2 / (deviation**2 + 0.1)
    assert np.linalg.norm(shrunk) / np.linalg.norm(sample_means) == pytest.approx(expected_factor, abs=0.06)
