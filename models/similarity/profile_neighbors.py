"""Finds warm users who are similar to a user by attributes or perception vector, without a social edge between them.

Each attribute value hashes to a bucket with a bounded sample of the warm users who have it, and one more sample holds
warm users with a perception vector. While a sample is below its capacity, it is complete.
"""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import NO_INDICES, BoolArray, Float32Array, IndexArray, StateDict, sort_unique
from ..numeric.jit import kernel
from ..numeric.kmeans import compute_centroids, fit_kmeans
from ..numeric.ragged_array import RaggedView
from ..numeric.sparse_accumulator import SparseAccumulator, find_index, get_or_insert
from ..settings import ModelSettings
from ..state.store import ChangeSet, StateStore
from .user_similarity import compute_attribute_similarity

ATTRIBUTE_BUCKET_COUNT = 4093
BUCKET_CAPACITY = 64
PERCEPTION_SAMPLE_SIZE = 256
_BUCKETS_KEY, _PERCEPTION_SAMPLE_KEY = "seats", "panel"
"""The released checkpoint keys of the two samples."""


class ProfileNeighborView(NamedTuple):
    """The kernels' view of a `ProfileNeighborIndex`. Any change to the store invalidates it."""

    attributes: RaggedView
    perception: RaggedView
    buckets: IndexArray  # (ATTRIBUTE_BUCKET_COUNT, BUCKET_CAPACITY): users, padded with -1
    bucket_weights: Float32Array  # (ATTRIBUTE_BUCKET_COUNT,): the importance relative to a user's other attributes
    perception_sample: IndexArray  # users, in ascending order
    perception_labels: IndexArray  # the perception cluster of each sampled user
    perception_centroids: Float32Array  # (perception clusters, longest vector)


class ProfileNeighborIndex:
    """Maintains the samples of `store`. `state` is the result of `get_state`; if None, the users are sampled now."""

    def __init__(self, store: StateStore, settings: ModelSettings, state: StateDict | None = None) -> None:
        self._store, self._settings = store, settings
        self.bucket_weights: Float32Array = np.ones(ATTRIBUTE_BUCKET_COUNT, np.float32)
        self._perception_clusters: tuple[IndexArray, Float32Array] | None = None
        if state:
            self._buckets, self._perception_sample = state[_BUCKETS_KEY].copy(), state[_PERCEPTION_SAMPLE_KEY].copy()
        else:
            self._buckets = np.full((ATTRIBUTE_BUCKET_COUNT, BUCKET_CAPACITY), -1, np.int32)
            self._perception_sample = NO_INDICES
            self._add_users(np.flatnonzero(self._store.user_profiles.present).astype(np.int32))

    @property
    def view(self) -> ProfileNeighborView:
        profiles = self._store.user_profiles
        self._perception_clusters = self._perception_clusters or self._cluster_perception(profiles.perception.rows)
        return ProfileNeighborView(
            profiles.attributes.rows,
            profiles.perception.rows,
            self._buckets,
            self.bucket_weights,
            self._perception_sample,
            *self._perception_clusters,
        )

    def apply_changes(self, change_set: ChangeSet) -> None:
        """Update the samples after `change_set` was applied to the store."""
        profiles, raters = self._store.user_profiles, change_set.ratings.source
        raters = raters.compress(profiles.present.take(raters))
        updated_users = np.concatenate([change_set.updated_users, change_set.erased_users])
        if not len(raters) and not len(updated_users):
            return
        if len(change_set.erased_users):
            self._remove_from_buckets(change_set.erased_users)
        if len(sample := self._perception_sample):
            is_retained = self._is_warm(sample) & (profiles.perception.rows.size[sample] > 0)
            if not is_retained.all() or (len(updated_users) and np.isin(sample, updated_users).any()):
                self._set_perception_sample(sample[is_retained])
        self._add_users(sort_unique(np.concatenate([raters, updated_users])))

    def get_state(self) -> StateDict:
        """Return copies of the samples, for a checkpoint."""
        return {_BUCKETS_KEY: self._buckets.copy(), _PERCEPTION_SAMPLE_KEY: self._perception_sample.copy()}

    def _is_warm(self, users: IndexArray) -> BoolArray:
        return self._store.ratings.by_source.degrees[users] > self._settings.cold_ratings

    def _add_users(self, users: IndexArray) -> None:
        profiles, warm_users = self._store.user_profiles, users[self._is_warm(users)]
        if not len(warm_users):
            return
        _add_to_buckets(self._buckets, profiles.attributes.rows, warm_users)
        free_count = PERCEPTION_SAMPLE_SIZE - len(self._perception_sample)
        if free_count > 0 and len(candidates := warm_users[profiles.perception.rows.size[warm_users] > 0]):
            new_users = np.setdiff1d(candidates, self._perception_sample, assume_unique=True)[:free_count]
            if len(new_users):
                self._set_perception_sample(np.sort(np.concatenate([self._perception_sample, new_users])))

    def _remove_from_buckets(self, users: IndexArray) -> None:
        """Remove erased `users`, since even membership in a bucket reveals an attribute."""
        is_removed: BoolArray = np.isin(self._buckets, users, kind="table")
        self._buckets[is_removed] = -1
        is_changed = is_removed.any(axis=1)
        self._buckets[is_changed] = np.sort(self._buckets[is_changed])[:, ::-1]

    def _set_perception_sample(self, users: IndexArray) -> None:
        self._perception_sample, self._perception_clusters = users, None

    def _cluster_perception(self, perception: RaggedView) -> tuple[IndexArray, Float32Array]:
        """Return the k-means labels and centroids of the sampled vectors, which are padded with zeros."""
        sample = self._perception_sample
        points = np.zeros((len(sample), perception.size[sample].max(initial=0)), np.float32)
        if not len(points):
            return NO_INDICES, points
        for point, user in zip(points, sample.tolist(), strict=True):
            point[: perception.size[user]] = perception.get_row(user)
        labels = fit_kmeans(points, self._settings.clusters, self._settings.seed)
        return labels, compute_centroids(points, labels, int(labels.max()) + 1)


@kernel
def _add_to_buckets(buckets: IndexArray, attributes: RaggedView, users: IndexArray) -> None:
    """Add `users` to the buckets of their attributes. A full bucket evicts a user, so active users prevail."""
    for user in users:
        for index in range(attributes.start[user], attributes.start[user] + attributes.size[user]):
            bucket, is_present = buckets[attributes.values[index] % ATTRIBUTE_BUCKET_COUNT], False
            for slot in range(len(bucket)):
                is_present |= bucket[slot] == user
            if not is_present:
                size = BUCKET_CAPACITY if bucket[-1] >= 0 else 0
                while size < BUCKET_CAPACITY and bucket[size] >= 0:
                    size += 1
                bucket[size if size < BUCKET_CAPACITY else user % BUCKET_CAPACITY] = user


@kernel
def find_attribute_neighbors(view: ProfileNeighborView, user: int, neighbors: SparseAccumulator) -> None:
    """Fill the empty `neighbors` with users who share an attribute with `user`, and column 0 with their similarity.

    The capacity of `neighbors` is divided among the attributes by `bucket_weights`. A few neighbors may have become
    cold since they were sampled.
    """
    start, attribute_count = (view.attributes.start[user], view.attributes.size[user]) if user >= 0 else (0, 0)
    codes, capacity, total_weight = view.attributes.values[start : start + attribute_count], len(neighbors.keys), 0.0
    for code in codes:
        total_weight += view.bucket_weights[code % ATTRIBUTE_BUCKET_COUNT]
    for code in codes:
        bucket = code % ATTRIBUTE_BUCKET_COUNT
        weight = np.float64(view.bucket_weights[bucket]) + 1e-9  # so that rounding cannot lower the quota
        quota = max(int(capacity * weight / total_weight), int(weight * attribute_count >= total_weight))
        for slot in range(min(BUCKET_CAPACITY, quota)):
            neighbor = np.int64(view.buckets[bucket, slot])
            if neighbor < 0 or neighbors.size[0] == capacity:
                break
            if neighbor != user and find_index(neighbors, neighbor) < 0:
                similarity = compute_attribute_similarity(view.attributes, user, neighbor)
                if similarity > 0:
                    neighbors.sums[0, get_or_insert(neighbors, neighbor)] = similarity


@kernel
def find_perception_neighbors(view: ProfileNeighborView, user: int, neighbors: SparseAccumulator) -> None:
    """Fill the empty `neighbors` with the sampled users in the perception cluster of `user`, and column 0 with 1.

    This is the paper's VP-friendship.
    """
    perception, centroids = view.perception, view.perception_centroids
    vector_length = perception.size[user] if user >= 0 else 0
    if not vector_length:
        return
    nearest_cluster, min_distance = -1, np.inf
    for cluster in range(len(centroids)):
        distance = 0.0
        for dimension in range(centroids.shape[1]):
            value = (
                perception.values[perception.start[user] + dimension] if dimension < vector_length else np.float32(0)
            )
            distance += np.float64(value - centroids[cluster, dimension]) ** 2
        if distance < min_distance:
            nearest_cluster, min_distance = cluster, distance
    for index in range(len(view.perception_sample)):
        neighbor = np.int64(view.perception_sample[index])
        if (
            view.perception_labels[index] == nearest_cluster
            and neighbor != user
            and neighbors.size[0] < len(neighbors.keys)
        ):
            neighbors.sums[0, get_or_insert(neighbors, neighbor)] = 1
