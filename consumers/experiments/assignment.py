"""Assigns each user to a variant and to a bucket, by a hash of the id."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from ...models.numeric.arrays import BoolArray, IndexArray, ensure_capacity
from ...models.state.vocabulary import Vocabulary
from .settings import Experiment

BUCKET_COUNT = 128
"""Per variant. A bucket holds whole users, so the variance between buckets reflects each user's correlated events."""
NO_UNIT = -1


def hash_to_units(experiment: Experiment, user_ids: Iterable[str]) -> IndexArray:
    """Return `variant index * BUCKET_COUNT + bucket` for each of `user_ids`. Changing this would reassign users."""
    prefix = f"{experiment.split}:"
    digests = b"".join([sha256((prefix + user_id).encode()).digest()[:8] for user_id in user_ids])
    variant_bits, bucket_bits = np.frombuffer(digests, ">u4").reshape(-1, 2).T
    upper_bounds = np.cumsum([variant.percent for variant in experiment.variants[:-1]]) / 100 * 2**32
    variants = np.searchsorted(upper_bounds, variant_bits, "right")
    units: IndexArray = (variants * BUCKET_COUNT + bucket_bits % BUCKET_COUNT).astype(np.int32)
    return units


class VariantAssigner:
    """Caches `hash_to_units` for the ids of `users`."""

    def __init__(self, experiment: Experiment, users: Vocabulary) -> None:
        self._experiment, self._users = experiment, users
        self._units = np.zeros(0, np.int32)
        self.count_users()  # hashes the stored ids, which would otherwise stall the processing loop

    def get_units(self, users: IndexArray) -> IndexArray:
        """Return the unit of each of `users`, or `NO_UNIT` for `UNKNOWN_USER` and for an id that is masked."""
        user_ids = self._users.ids
        self._units = ensure_capacity(self._units, len(user_ids) + 1, NO_UNIT)  # the last element serves index -1
        if len(new_users := users[(self._units[users] == NO_UNIT) & (users >= 0)]):
            id_by_user = {user: user_id for user in new_users.tolist() if (user_id := user_ids[user]) is not None}
            self._units[list(id_by_user)] = hash_to_units(self._experiment, id_by_user.values())
        return self._units[users]

    def get_variants(self, users: IndexArray) -> IndexArray:
        """Return the variant index of each of `users`, or -1 for one without a unit."""
        return self.get_units(users) // BUCKET_COUNT

    def get_variant_names(self, users: IndexArray) -> list[str | None]:
        """Return the variant name of each of `users`, or None for one without a unit."""
        names = [*(variant.name for variant in self._experiment.variants), None]
        return list(map(names.__getitem__, self.get_variants(users).tolist()))

    def count_users(self, is_counted: BoolArray | None = None) -> list[int]:
        """Return the number of known users in each variant, of those in the mask `is_counted` if it is given."""
        is_active = np.ones(len(self._users), np.bool_) if is_counted is None else is_counted.copy()
        is_active[list(self._users.erased_id_hashes.values())] = False
        variants = self.get_variants(np.flatnonzero(is_active).astype(np.int32))
        return [int(np.count_nonzero(variants == index)) for index in range(len(self._experiment.variants))]
