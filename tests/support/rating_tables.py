"""Synthetic rating tables for the factor model."""

import numpy as np

from thawrec.models.factorization.online_model import OnlineFactorModel


def generate_rating_table(rating_count=3000, user_count=200, item_count=100, group_count=2, seed=0):
    """Return user, item and value columns. A user likes the items with the same index modulo `group_count`."""
    rng = np.random.default_rng(seed)
    pairs = rng.choice(user_count * item_count, rating_count, replace=False).astype(np.int32)
    users, items = np.divmod(pairs, np.int32(item_count))
    values = np.where(users % group_count == items % group_count, 4.6, 1.8) + rng.normal(0, 0.6, rating_count)
    return users, items, values.round().clip(1, 5).astype(np.float32)


def make_index_range(start, stop):
    return np.arange(start, stop, dtype=np.int32)


def train_factor_model(table, scale=(1.0, 5.0), **options):
    """Return a model that has learned `table`, and its prequential predictions."""
    model = OnlineFactorModel(scale, **options)
    model.reserve(200, 200)
    return model, model.learn_rows(make_index_range(0, len(table[0])), *table)
