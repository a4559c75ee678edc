"""Merges the neighbors' ratings and the item sources' proposals into candidates, one list at a time.

Each rating or proposal is an *occurrence* of an item. The occurrences of an item form a linked list, so the shares of
every group are computed only for the few items that become candidates. The neighbors' ratings are read here, and not
in their sources, so that a list's thousands of occurrences never leave the CPU cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..feedback.relevance import RelevanceTransform, compute_relevance
from ..numeric.arrays import BoolArray, Float32Array, IndexArray, ensure_capacity
from ..numeric.item_masks import ItemMasks, get_bitset_index, is_allowed
from ..numeric.jit import inline_kernel, kernel
from ..numeric.simd import VECTOR_WIDTH, load_vector, prefetch, reduce_sum, store_vector
from ..numeric.top_k import mask_top_k
from ..state.adjacency import Adjacency, get_last_neighbor_range
from .neighborhoods import Neighborhoods, get_padded_group_count, prefetch_last_entries
from .privacy import NOT_ANONYMOUS

_RATING_SCAN_BUDGET = 2800
"""The number of ratings that is divided among a user's neighbors, within the next two limits."""
_MIN_RATINGS_PER_NEIGHBOR, _MAX_RATINGS_PER_NEIGHBOR = 20, 64
MAX_EXCLUSIONS_SCANNED = 1024
_SMOOTHING_LIKES = 10.0
"""Added to a group's likes, at the weight of a typical member, so that a few likes do not produce large shares."""
_ZEROS = np.zeros(VECTOR_WIDTH, np.float32)


class MergeContext(NamedTuple):
    user_ratings: Adjacency
    exclusions: tuple[Adjacency, Adjacency]  # the items that each user must not be offered
    is_available: BoolArray  # (items,)
    transform: RelevanceTransform
    positive_threshold: np.float32
    min_anonymous_supporters: int
    retrieval_weights: Float32Array  # (padded groups,)


class Proposals(NamedTuple):
    """The concatenated results of the item sources."""

    items: IndexArray  # (lists, proposals), padded with -1
    scores: Float32Array  # (lists, proposals)


class MergeOutput(NamedTuple):
    """The arrays of `Candidates` that `merge_candidates` fills."""

    items: IndexArray
    retrieved_count: int
    group_shares: Float32Array
    is_liked_in_group: BoolArray


class MergeBuffer(NamedTuple):
    """Scratch arrays for one list. Occurrences are numbered from 1, and the neighbors' ratings come first."""

    first_occurrence: NDArray[Any]  # by item, or 0
    # By occurrence
    next_occurrence: NDArray[Any]  # of the same item, or 0
    items: NDArray[np.uint32]
    neighbor_indices: NDArray[Any]
    ratings: Float32Array
    scores: Float32Array
    # By neighbor
    length_norms: Float32Array  # reduces the weight of each rating in a long history
    relevance_sums: Float32Array
    shares_per_like: Float32Array  # (neighbors, padded groups): what a rating of relevance 1 adds to an item's shares
    scores_per_like: Float32Array  # and to its retrieval score
    # For access to the elements of SIMD vectors
    vectors: Float32Array  # (3, VECTOR_WIDTH)

    @classmethod
    def empty(cls, neighbor_capacity: int, group_count: int, proposal_capacity: int) -> MergeBuffer:
        """Indices use the smallest type that fits the capacities, which keeps the arrays in the CPU cache."""
        capacity = 1 + max(_RATING_SCAN_BUDGET, neighbor_capacity * _MIN_RATINGS_PER_NEIGHBOR) + proposal_capacity
        return cls(
            first_occurrence=np.zeros(0, np.min_scalar_type(capacity)),
            next_occurrence=np.zeros(capacity, np.min_scalar_type(capacity)),
            items=np.zeros(capacity, np.uint32),
            neighbor_indices=np.zeros(capacity, np.min_scalar_type(neighbor_capacity)),
            ratings=np.zeros(capacity, np.float32),
            scores=np.zeros(capacity, np.float32),
            length_norms=np.zeros(neighbor_capacity, np.float32),
            relevance_sums=np.zeros(neighbor_capacity, np.float32),
            shares_per_like=np.zeros((neighbor_capacity, get_padded_group_count(group_count)), np.float32),
            scores_per_like=np.zeros(neighbor_capacity, np.float32),
            vectors=np.zeros((3, VECTOR_WIDTH), np.float32),
        )

    def ensure_capacity(self, item_count: int) -> MergeBuffer:
        if item_count <= len(self.first_occurrence):
            return self
        return self._replace(first_occurrence=ensure_capacity(self.first_occurrence, item_count))


@inline_kernel
def _get_ratings_per_neighbor(neighbor_count: int) -> int:
    return min(max(_RATING_SCAN_BUDGET // max(neighbor_count, 1), _MIN_RATINGS_PER_NEIGHBOR), _MAX_RATINGS_PER_NEIGHBOR)


@inline_kernel
def _prefetch_upcoming_rows(user_ratings: Adjacency, neighborhoods: Neighborhoods, row: int) -> None:
    """Prefetch the ratings of the next row's neighbors, and the spans of the neighbors in the row after it."""
    counts = neighborhoods.counts
    if row + 1 < len(counts):
        max_count = _get_ratings_per_neighbor(np.int64(counts[row + 1]))
        for index in range(counts[row + 1]):
            prefetch_last_entries(user_ratings, np.int64(neighborhoods.users[row + 1, index]), max_count)
    if row + 2 < len(counts):
        for index in range(counts[row + 2]):
            prefetch(user_ratings.spans, np.int64(neighborhoods.users[row + 2, index]))
            prefetch(neighborhoods.weights[row + 2], np.int64(index))


@inline_kernel
def _count_supporters(context: MergeContext, neighbor: int, max_count: int, supporter_counts: NDArray[Any]) -> None:
    start, stop = get_last_neighbor_range(context.user_ratings, neighbor, max_count)
    for position in range(start, stop):
        entry = context.user_ratings.entries[np.uint64(position)]
        supporter_counts[np.uint32(entry.neighbor)] += entry.value >= context.positive_threshold


@inline_kernel
def _clear_supporters(context: MergeContext, neighbor: int, max_count: int, supporter_counts: NDArray[Any]) -> None:
    start, stop = get_last_neighbor_range(context.user_ratings, neighbor, max_count)
    for position in range(start, stop):
        supporter_counts[np.uint32(context.user_ratings.entries[np.uint64(position)].neighbor)] = 0


@inline_kernel
def _append_neighbor_ratings(
    context: MergeContext, neighbor: int, index: int, max_count: int, is_anonymous: bool, buffer: MergeBuffer, end: int
) -> int:
    """Append the last `max_count` ratings of `neighbor` at `end`, and return the new end."""
    start, stop = get_last_neighbor_range(context.user_ratings, neighbor, max_count)
    entries, relevance_sum = context.user_ratings.entries, np.float32(0)
    for offset in range(stop - start):
        entry, occurrence = entries[np.uint64(start + offset)], np.uint64(end + offset)
        buffer.items[occurrence], buffer.ratings[occurrence] = entry.neighbor, entry.value
        buffer.neighbor_indices[occurrence] = index
        relevance_sum += compute_relevance(context.transform, entry.value)
    buffer.length_norms[index] = np.float32(1) / np.sqrt(np.float32(stop - start + 5))
    buffer.relevance_sums[index] = relevance_sum
    if not is_anonymous:
        return end + stop - start
    for position in range(start, stop):  # overwrites the ratings that have too few supporters, without a branch
        entry = entries[np.uint64(position)]
        buffer.items[np.uint64(end)], buffer.ratings[np.uint64(end)] = entry.neighbor, entry.value
        end += buffer.first_occurrence[np.uint32(entry.neighbor)] >= context.min_anonymous_supporters
    return end


@inline_kernel
def _append_ratings(context: MergeContext, neighborhoods: Neighborhoods, row: int, buffer: MergeBuffer) -> int:
    """Start the occurrences with the most recent ratings of the neighbors in `row`, and return their end.

    The ratings of an anonymity set are left out for an item with too few supporters in that set. Until the occurrences
    are linked, `first_occurrence` is free to count the supporters.
    """
    neighbors, sets = neighborhoods.users[row, : neighborhoods.counts[row]], neighborhoods.anonymity_sets[row]
    max_count, last_set, end = _get_ratings_per_neighbor(len(neighbors)), 0, 1
    for index in range(len(neighbors)):
        last_set = max(last_set, sets[index])
    for anonymity_set in range(last_set + 1):
        is_anonymous = anonymity_set != NOT_ANONYMOUS
        for index in range(len(neighbors) if is_anonymous else 0):
            if sets[index] == anonymity_set:
                _count_supporters(context, np.int64(neighbors[index]), max_count, buffer.first_occurrence)
        for index in range(len(neighbors)):
            if sets[index] == anonymity_set:
                neighbor = np.int64(neighbors[index])
                end = _append_neighbor_ratings(context, neighbor, index, max_count, is_anonymous, buffer, end)
        for index in range(len(neighbors) if is_anonymous else 0):
            if sets[index] == anonymity_set:
                _clear_supporters(context, np.int64(neighbors[index]), max_count, buffer.first_occurrence)
    return end


@inline_kernel
def _normalize_group_weights(context: MergeContext, weights: Float32Array, buffer: MergeBuffer) -> None:
    """Compute `shares_per_like` and `scores_per_like` from `weights`, which has the shape (neighbors, groups)."""
    vectors = buffer.vectors
    buffer.scores_per_like[: len(weights)] = 0
    for first_group in range(0, weights.shape[1], VECTOR_WIDTH):
        like_sums = weight_sums = square_sums = load_vector(_ZEROS, 0)
        for index in range(len(weights)):
            weight = load_vector(weights[index], first_group)
            like_sums = like_sums + weight * buffer.length_norms[index] * buffer.relevance_sums[index]
            weight_sums, square_sums = weight_sums + weight, square_sums + weight * weight
        store_vector(vectors[0], 0, like_sums)
        store_vector(vectors[1], 0, weight_sums)
        store_vector(vectors[2], 0, square_sums)
        for lane in range(VECTOR_WIDTH):
            typical_weight = vectors[2, lane] / vectors[1, lane]  # NaN for an empty group
            vectors[0, lane] = 1 / (vectors[0, lane] + _SMOOTHING_LIKES * typical_weight) if typical_weight > 0 else 0
        inverse_totals = load_vector(vectors[0], 0)
        retrieval_weights = load_vector(context.retrieval_weights, first_group)
        for index in range(len(weights)):
            shares = load_vector(weights[index], first_group) * buffer.length_norms[index] * inverse_totals
            store_vector(buffer.shares_per_like[index], first_group, shares)
            buffer.scores_per_like[index] += reduce_sum(shares * retrieval_weights)


@inline_kernel
def _score_ratings(context: MergeContext, buffer: MergeBuffer, end: int) -> None:
    for occurrence in range(1, end):
        relevance = compute_relevance(context.transform, buffer.ratings[occurrence])
        is_available = np.float32(context.is_available[buffer.items[occurrence]])
        buffer.scores[occurrence] = (
            relevance * buffer.scores_per_like[buffer.neighbor_indices[occurrence]] * is_available
        )


@inline_kernel
def _append_proposals(context: MergeContext, proposals: Proposals, row: int, buffer: MergeBuffer, end: int) -> int:
    """Append the available proposals of `row` at `end`, and return the new end."""
    items, scores = proposals.items[row], proposals.scores[row]
    for column in range(len(items)):
        if items[column] >= 0 and context.is_available[np.uint32(items[column])]:
            buffer.items[np.uint64(end)], buffer.scores[np.uint64(end)] = items[column], scores[column]
            end += 1
    return end


@inline_kernel
def _group_by_item(buffer: MergeBuffer, end: int) -> None:
    """Link each item's occurrences, and move the sum of their scores to the first one.

    A single loop would stall on the load from `first_occurrence` in every iteration.
    """
    first_occurrence, next_occurrence, scores = buffer.first_occurrence, buffer.next_occurrence, buffer.scores
    for distance in range(1, end):
        occurrence = np.uint64(end - distance)
        item = buffer.items[occurrence]
        next_occurrence[occurrence], first_occurrence[item] = first_occurrence[item], occurrence
    for distance in range(1, end):
        occurrence = np.uint64(end - distance)
        successor = next_occurrence[occurrence]
        scores[occurrence], scores[successor] = scores[occurrence] + scores[successor], 0


@inline_kernel
def _exclude_items(user_items: Adjacency, user: int, buffer: MergeBuffer) -> None:
    start, stop = get_last_neighbor_range(user_items, user, np.int64(MAX_EXCLUSIONS_SCANNED))
    for position in range(start, stop):
        buffer.scores[buffer.first_occurrence[user_items.entries[position].neighbor]] = 0


@inline_kernel
def _write_group_shares(
    context: MergeContext, buffer: MergeBuffer, ratings_end: int, output: MergeOutput, row: int, first_group: int
) -> None:
    """Sum each candidate's occurrences below `ratings_end`, for one SIMD vector of groups from `first_group` on."""
    items, vectors = output.items[row], buffer.vectors
    lane_count = min(len(output.group_shares) - first_group, VECTOR_WIDTH)
    for column in range(len(items)):
        occurrence = buffer.first_occurrence[items[column]] if items[column] >= 0 else 0
        if not 0 < occurrence < ratings_end:
            continue
        shares = positive_shares = load_vector(_ZEROS, 0)
        while 0 < occurrence < ratings_end:
            rating = buffer.ratings[occurrence]
            shares_per_like = load_vector(buffer.shares_per_like[buffer.neighbor_indices[occurrence]], first_group)
            shares = shares + shares_per_like * compute_relevance(context.transform, rating)
            positive_shares = positive_shares + shares_per_like * np.float32(rating >= context.positive_threshold)
            occurrence = buffer.next_occurrence[occurrence]
        store_vector(vectors[0], 0, shares)
        store_vector(vectors[1], 0, positive_shares)
        for lane in range(lane_count):
            group = np.uint64(first_group + lane)
            output.group_shares[group, row, column] = vectors[0, lane]
            output.is_liked_in_group[group, row, column] = vectors[1, lane] > 0


@kernel
def merge_candidates(
    context: MergeContext,
    users: IndexArray,
    masks: ItemMasks,
    neighborhoods: Neighborhoods,
    proposals: Proposals,
    buffer: MergeBuffer,
    output: MergeOutput,
) -> None:
    """Fill the first `output.retrieved_count` columns of `output.items`, and the group arrays for all columns."""
    _prefetch_upcoming_rows(context.user_ratings, neighborhoods, np.int64(-1))
    for row in range(len(users)):
        user, neighbor_count = np.int64(users[row]), neighborhoods.counts[row]
        ratings_end = _append_ratings(context, neighborhoods, row, buffer)
        _normalize_group_weights(context, neighborhoods.weights[row][:neighbor_count], buffer)
        _score_ratings(context, buffer, ratings_end)
        _prefetch_upcoming_rows(context.user_ratings, neighborhoods, row)
        end = _append_proposals(context, proposals, row, buffer, ratings_end)
        _group_by_item(buffer, end)
        for user_items in context.exclusions:
            _exclude_items(user_items, user, buffer)
        for occurrence in range(1, end if get_bitset_index(masks, row) >= 0 else 0):
            buffer.scores[occurrence] *= is_allowed(masks, row, buffer.items[occurrence])
        mask_top_k(buffer.scores[:end], np.int64(output.retrieved_count))
        column = 0
        for occurrence in range(1, end):
            if buffer.scores[occurrence] > 0:
                output.items[row, column] = buffer.items[occurrence]
                column += 1
        for first_group in range(0, len(output.group_shares), VECTOR_WIDTH):
            _write_group_shares(context, buffer, ratings_end, output, row, first_group)
        for occurrence in range(1, end):
            buffer.first_occurrence[buffer.items[occurrence]] = 0
