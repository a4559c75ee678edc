"""Converts the arrays of a checkpoint in any released format to the current format.

The names in this module are those of the formats. They must not be derived from the current code.
"""

import numpy as np
import orjson

from ...models.numeric.arrays import StateDict, decode_json_array, encode_json_array, flatten_state, get_substate
lazy from ...models.popularity.counted_ratings import CountedRatings, compute_checksum
lazy from ...models.state.edge_table import EdgeColumns
lazy from ...models.state.profile_table import ProfileContents, encode_categories

_STRATEGY_PREFIX = "learned.strategy"

_FORMAT_3_SEGMENTS = "new", "new_linked", "cold", "cold_linked", "warm", "warm_linked"
"""The rows of the `blend` weights in format 3, by their names in format 4."""
_FORMAT_3_FEATURES = (
    "followee_likes",
    "followee_likes_by_common_links",
    "followee_likes_by_profile",
    "followee_likes_by_centrality",
    "follower_likes",
    "two_hop_likes",
    "co_rater_likes",
    "attribute_neighbor_likes",
    "perception_neighbor_likes",
    "forecast",
    "burst",
    "likes",
    "early_likes",
    "squared_early_likes",
    "positive_rate",
    "cooccurrence",
    "cluster_likes",
    "cluster_prediction",
    "user_prediction",
    "history_similarity",
    "dislike_distance",
    "followee_similarity",
    "two_hop_similarity",
    "attribute_similarity",
    "category_match",
    "interest_match",
)
"""Their columns."""
_FORMAT_4_NEW_ACCOUNT_COLUMN_COUNT = 7
_FORMAT_3_COMPONENT_KEYS = {
    "components.popularity.counts": "survey.trends.table",
    "components.popularity.totals": "survey.trends.totals",
    "components.popularity.knots": "survey.trends.knots",
    "components.popularity.forecast_parameters": "survey.trends.recipes",
    "components.embeddings.item_rows": "survey.tastes.row",
    "components.embeddings.vectors": "survey.tastes.vectors",
    "components.embeddings.attribute_codes": "survey.tastes.codes",
    "components.embeddings.attribute_vectors": "survey.tastes.leanings",
    "components.cooccurrence.item_rows": "survey.tastes.row",
    "components.cooccurrence.neighbors": "survey.tastes.companions",
    "components.cooccurrence.shares": "survey.tastes.shares",
    "components.profile_neighbors.seats": "survey.peers.seats",
    "components.profile_neighbors.panel": "survey.peers.panel",
}
"""The key in format 3 of each key in format 4."""


def _is_blend(arrays: StateDict) -> bool:
    return decode_json_array(arrays["learned.engine"])["params"]["strategy"] == "blend"


def _replace_strategy_state(arrays: StateDict, state: StateDict) -> StateDict:
    others = {key: array for key, array in arrays.items() if not key.startswith(f"{_STRATEGY_PREFIX}.")}
    return others | {f"{_STRATEGY_PREFIX}.{key}": array for key, array in state.items()}


def _drop_blend_state(arrays: StateDict) -> StateDict:
    """Formats 2 and 3 each changed the features of `blend`. Its state is learned again from the stored events."""
    return _replace_strategy_state(arrays, {}) if _is_blend(arrays) else arrays


def _name_blend_state(arrays: StateDict) -> StateDict:
    """Format 4 stores the weights of `blend` by segment and feature name, and the rest of its state by component.

    The popularity counts of format 3 can include repeated and erased ratings, so a training run is made due.
    """
    old_state = get_substate(arrays, _STRATEGY_PREFIX)
    if not old_state or not _is_blend(arrays):
        return arrays
    weights = {
        segment: dict(zip(_FORMAT_3_FEATURES, row, strict=True))
        for segment, row in zip(_FORMAT_3_SEGMENTS, old_state["weights"].tolist(), strict=True)
    }
    components = {key: old_state[old_key] for key, old_key in _FORMAT_3_COMPONENT_KEYS.items()}
    for key in ("components.popularity.counts", "components.popularity.totals"):  # no likes of new accounts yet
        components[key] = np.pad(components[key], {-1: (0, _FORMAT_4_NEW_ACCOUNT_COLUMN_COUNT)})
    components |= flatten_state(**{"components.popularity": _estimate_counted_ratings(arrays, old_state)})
    metadata = decode_json_array(arrays["learned.engine"])
    metadata["counters"]["studied_at"] = 0
    arrays = arrays | {"learned.engine": encode_json_array(metadata)}
    return _replace_strategy_state(arrays, {"ranker.weights": encode_json_array(weights), **components})


def _estimate_counted_ratings(arrays: StateDict, old_state: StateDict) -> StateDict:
    """Format 4 records how each rating was counted. Format 3 made these estimates whenever one was deleted."""
    rows = EdgeColumns(*(arrays[f"facts.ratings.{key}"] for key in ("source", "target", "value", "ts")))
    progress, (knot_times_ms, knot_positions) = old_state["survey.trends.counts"], old_state["survey.trends.knots"]
    _, clock, _, _ = progress
    row_count, is_live = len(rows.ts), ~np.isnan(rows.value)
    counted = CountedRatings.empty(row_count)
    counted.history_lengths[:row_count] = np.minimum(np.bincount(rows.source, is_live)[rows.source], 0xFFFF) * is_live
    if len(knot_times_ms):
        counted.positions[:row_count] = (
            np.interp(rows.ts, knot_times_ms, knot_positions + 1, left=0, right=clock) * is_live
        )
    else:
        counted.positions[:row_count] = clock * ((rows.ts > 0) & is_live)
    counted.checksum[0] = compute_checksum(rows, counted)
    return counted.get_state(row_count) | {"progress": np.append(progress, row_count)}


def _encode_profiles(arrays: StateDict) -> StateDict:
    """Format 4 encodes categories and interests without letter case, and stores each item's filter terms."""
    columns: dict[str, StateDict] = {}
    for table in ("user_profiles", "item_profiles"):
        documents = decode_json_array(arrays[f"facts.{table}.documents"])
        contents = ProfileContents.from_fields([document and orjson.loads(document) for document in documents])
        columns[f"facts.{table}.topics"] = contents.categories.encode_rows(encode_categories).get_state()
        if table == "item_profiles":
            columns[f"facts.{table}.attributes"] = contents.encode_attribute_rows(are_items=True).get_state()
    return arrays | flatten_state(**columns)


def _convert_format_3(arrays: StateDict) -> StateDict:
    return _encode_profiles(_name_blend_state(arrays))


_MIGRATIONS = {1: _drop_blend_state, 2: _drop_blend_state, 3: _convert_format_3}
"""The conversion from each format to the next."""
FORMAT = len(_MIGRATIONS) + 1


def migrate_checkpoint(arrays: StateDict, stored_format: int) -> StateDict:
    """Return `arrays`, which are in `stored_format`, in the format `FORMAT`."""
    for source_format in range(stored_format, FORMAT):
        arrays = _MIGRATIONS[source_format](arrays)
    return arrays
