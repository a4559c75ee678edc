"""Sparse vectors over the categories of the tree, and their Pearson correlation over all T categories in use.

c(x, y) = (x·y − Σx Σy / T) / √((x·x − (Σx)² / T) (y·y − (Σy)² / T))

An item's vector sums to 1, divided equally among its paths. Along a path, a parent's weight is its child's weight
divided by the parent's number of children.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import Float32Array, IndexArray
from ..numeric.jit import inline_kernel, kernel
from ..numeric.ragged_array import RaggedView
from ..state.adjacency import Adjacency, get_last_neighbor_range
from ..state.profile_table import PATH_END
from .category_tree import NO_CATEGORY, CategoryTree, find_used_category, get_used_category_count

_MAX_ENTRIES_PER_RATING = 64
"""`build_user_vector` reads this many path entries per rating on average, so fewer ratings of items with more."""
_SUM, _INVERSE_NORM = range(2)


class CategoryIndexView(NamedTuple):
    """The kernels' view of a `CategoryIndex`. Any change to the store invalidates it."""

    tree: CategoryTree
    paths: RaggedView  # by item: the categories of each path from leaf to root, and then `NO_CATEGORY`
    weights: Float32Array  # parallel to `paths.values`: the entry's part of the item's vector
    inverse_norms: Float32Array  # by item: 1 / its factor of the denominator of c, or 0 where c is undefined
    cached_item_count: int  # `weights` and `inverse_norms` are valid below this item; the rest are computed on demand
    interests: RaggedView  # by user, as in `ProfileTable.categories`


class CategoryVector(NamedTuple):
    """A reusable sparse vector, for one thread. `nonzero_indices[: size[0]]` are the categories with a score."""

    scores: Float32Array
    nonzero_indices: IndexArray
    size: NDArray[np.int64]
    moments: NDArray[np.float64]  # (2,): the results of `update_moments`
    scratch_scores: Float32Array  # by category, zero between calls
    scratch_weights: Float32Array  # the weights of one item or one path

    @classmethod
    def empty(cls, category_count: int = 0, max_entry_count: int = 0) -> CategoryVector:
        """Return a zero vector. `max_entry_count` is the length of the longest row of `CategoryIndexView.paths`."""
        scores, scratch_scores = np.zeros((2, category_count), np.float32)
        indices, scratch_weights = np.zeros(category_count, np.int32), np.zeros(max_entry_count, np.float32)
        return cls(scores, indices, np.zeros(1, np.int64), np.zeros(2), scratch_scores, scratch_weights)


@kernel
def count_paths(paths: RaggedView, item: int) -> int:
    """Return the number of category paths of `item`."""
    path_count = 0
    for index in range(paths.start[item], paths.start[item] + paths.size[item]):
        path_count += paths.values[index] == NO_CATEGORY
    return path_count


@kernel
def _propagate_to_ancestors(tree: CategoryTree, leaf: int, total_weight: float, weights: Float32Array) -> int:
    """Divide `total_weight` over the path from `leaf` to its root, into `weights`. Return the path's length."""
    length, category, weight, weight_sum = 0, np.int64(leaf), 1.0, 0.0
    while category != NO_CATEGORY:
        weights[length] = weight
        weight_sum += weight
        length += 1
        category = np.int64(tree.parents[category])
        if category != NO_CATEGORY:
            weight /= tree.child_counts[category]
    for level in range(length):
        weights[level] *= total_weight / weight_sum
    return length


@inline_kernel
def _compute_inverse_norm(score_sum: float, squared_sum: float, tree: CategoryTree) -> float:
    centered_squared_sum = squared_sum - score_sum * score_sum / max(get_used_category_count(tree), 1)
    return 1 / math.sqrt(centered_squared_sum) if centered_squared_sum > 1e-9 * squared_sum else 0.0


@kernel
def compute_item_weights(
    tree: CategoryTree, paths: RaggedView, item: int, scratch_scores: Float32Array, weights: Float32Array
) -> float:
    """Write the weight of each path entry of `item` to `weights`, and return the inverse norm of its vector."""
    categories = paths.values[paths.start[item] : paths.start[item] + paths.size[item]]
    path_count, path_start = count_paths(paths, item), 0
    for _ in range(path_count):
        leaf = np.int64(categories[path_start])
        path_start += _propagate_to_ancestors(tree, leaf, 1 / path_count, weights[path_start:]) + 1
        weights[path_start - 1] = 0
    for entry, category in enumerate(categories):
        scratch_scores[max(category, 0)] += weights[entry]
    score_sum = squared_sum = 0.0
    for category in categories:
        score, scratch_scores[max(category, 0)] = np.float64(scratch_scores[max(category, 0)]), 0
        score_sum += score
        squared_sum += score * score
    return np.float32(_compute_inverse_norm(score_sum, squared_sum, tree))


@inline_kernel
def _get_item_weights(vector: CategoryVector, index: CategoryIndexView, item: int) -> tuple[Float32Array, int, float]:
    """Return an array with the weights of `item`, their offset in it, and the item's inverse norm."""
    if item < index.cached_item_count:
        return index.weights, index.paths.start[item], index.inverse_norms[item]
    weights = vector.scratch_weights
    return weights, 0, compute_item_weights(index.tree, index.paths, np.int64(item), vector.scratch_scores, weights)


@inline_kernel
def _add_score(vector: CategoryVector, category: int, score: float) -> None:
    if score > 0:
        if vector.scores[category] == 0:
            vector.nonzero_indices[vector.size[0]] = category
            vector.size[0] += 1
        vector.scores[category] += score


@kernel
def clear_vector(vector: CategoryVector) -> None:
    """Reset `vector` to zero."""
    for category in vector.nonzero_indices[: vector.size[0]]:
        vector.scores[category] = 0
    vector.size[0] = 0


@inline_kernel
def add_item(vector: CategoryVector, index: CategoryIndexView, item: int) -> None:
    """Add the vector of `item` to `vector`."""
    start, (weights, offset, _) = index.paths.start[item], _get_item_weights(vector, index, item)
    for entry in range(index.paths.size[item]):
        _add_score(vector, index.paths.values[start + entry], weights[offset + entry])


@kernel
def add_interests(vector: CategoryVector, index: CategoryIndexView, user: int) -> None:
    """Add each interest path of `user` with the weight of one item, truncated to the categories that are in use."""
    if user < 0:
        return
    tree, start, category = index.tree, index.interests.start[user], np.int64(NO_CATEGORY)
    for code in index.interests.values[start : start + index.interests.size[user]]:
        if code == PATH_END:
            for level in range(_propagate_to_ancestors(tree, category, 1.0, vector.scratch_weights)):
                _add_score(vector, category, vector.scratch_weights[level])
                category = np.int64(tree.parents[category])
        else:
            child = np.int64(find_used_category(tree, code))
            category = category if child == NO_CATEGORY else child


@kernel
def update_moments(vector: CategoryVector, index: CategoryIndexView) -> None:
    """Compute the sums that the correlations need. Call it after the last addition to `vector`."""
    score_sum = squared_sum = 0.0
    for category in vector.nonzero_indices[: vector.size[0]]:
        score = np.float64(vector.scores[category])
        score_sum += score
        squared_sum += score * score
    vector.moments[_SUM] = score_sum
    vector.moments[_INVERSE_NORM] = _compute_inverse_norm(score_sum, squared_sum, index.tree)


@kernel
def get_inverse_norm(vector: CategoryVector) -> float:
    """Return 1 / the norm of the centered `vector`, or 0 if it is constant and so has no correlation."""
    return vector.moments[_INVERSE_NORM]


@kernel
def build_user_vector(
    vector: CategoryVector,
    index: CategoryIndexView,
    ratings_by_user: Adjacency,
    user: int,
    max_rating_count: int,
    min_rating: float,
) -> None:
    """Set `vector` to the interests of `user` plus their latest items with a rating of at least `min_rating`."""
    clear_vector(vector)
    add_interests(vector, index, user)
    start, stop = get_last_neighbor_range(ratings_by_user, user, max_rating_count)
    entry_budget = max_rating_count * _MAX_ENTRIES_PER_RATING
    for rating_index in range(stop - 1, start - 1, -1):
        rating = ratings_by_user.entries[rating_index]
        if rating.value >= min_rating and entry_budget > 0:
            add_item(vector, index, rating.neighbor)
            entry_budget -= index.paths.size[rating.neighbor]
    update_moments(vector, index)


@inline_kernel
def _dot_with_weights(
    vector: CategoryVector, paths: RaggedView, item: int, weights: Float32Array, offset: int
) -> float:
    start, product = paths.start[item], 0.0
    for entry in range(paths.size[item]):
        product += weights[offset + entry] * vector.scores[max(paths.values[start + entry], 0)]  # terminators weigh 0
    return product


@inline_kernel
def dot_with_item(vector: CategoryVector, index: CategoryIndexView, item: int) -> float:
    """Return the dot product of `vector` and the vector of `item`."""
    weights, offset, _ = _get_item_weights(vector, index, item)
    return _dot_with_weights(vector, index.paths, item, weights, offset)


@inline_kernel
def correlate_with_item(vector: CategoryVector, index: CategoryIndexView, item: int) -> float:
    """Return c between `vector` and the vector of `item`, or 0 if either is constant."""
    weights, offset, inverse_norm = _get_item_weights(vector, index, item)
    product = _dot_with_weights(vector, index.paths, item, weights, offset)
    centered_product = product - vector.moments[_SUM] / max(get_used_category_count(index.tree), 1)
    return centered_product * vector.moments[_INVERSE_NORM] * inverse_norm


@kernel
def correlate_vectors(first: CategoryVector, second: CategoryVector, index: CategoryIndexView) -> float:
    """Return c between `first` and `second`, or 0 if either is constant."""
    product = 0.0
    for category in second.nonzero_indices[: second.size[0]]:
        product += np.float64(first.scores[category]) * second.scores[category]
    centered_product = product - first.moments[_SUM] * second.moments[_SUM] / max(
        get_used_category_count(index.tree), 1
    )
    return centered_product * first.moments[_INVERSE_NORM] * second.moments[_INVERSE_NORM]
