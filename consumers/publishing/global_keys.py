"""The default list and the dashboard data. Only the leader writes them."""

from typing import Any, Protocol

import numpy as np
import orjson

from ...models.numeric.top_k import select_top_k
from ...models.ranking.ranked_lists import UNKNOWN_USER
from ..processing.engine import RecommenderEngine
from .serialization import get_item_title, serialize_lists

_ITEMS_PER_CLUSTER = 5
_CANDIDATES_PER_CLUSTER = 20


class GlobalKeyWriter(Protocol):
    def write_default(self, payload: bytes, fencing_token: int) -> bool: ...
    def write_dashboard(self, payload: bytes) -> None: ...


class GlobalKeyPublisher:
    def __init__(self, engine: RecommenderEngine, writer: GlobalKeyWriter) -> None:
        self._engine, self._writer = engine, writer
        self._cluster_summaries: list[dict[str, Any]] = []
        self._summarized_rebuild = -1

    def publish(self, fencing_token: int) -> None:
        """Write both keys. Call it every second."""
        engine, history = self._engine, self._engine.history
        (default_list,) = serialize_lists(engine, engine.recommender.recommend(np.array([UNKNOWN_USER], np.int32)))
        self._writer.write_default(orjson.dumps(default_list), fencing_token)
        dashboard = {
            "points": list(map(tuple, history.points)),
            "rebuilds": [rebuild.to_json_object() for rebuild in history.rebuilds],
            "rebuilt_at": history.last_rebuild_at,
            "clusters": self._get_cluster_summaries(),
            "weights": engine.recommender.get_feature_weights(),
        }
        self._writer.write_dashboard(orjson.dumps(dashboard))

    def _get_cluster_summaries(self) -> list[dict[str, Any]]:
        clustering, counters = self._engine.model.clustering, self._engine.counters
        if self._summarized_rebuild != counters.rebuild_count:
            self._summarized_rebuild = counters.rebuild_count
            self._cluster_summaries = list(map(self._summarize_cluster, range(len(clustering.clusters.sizes))))
        return self._cluster_summaries

    def _summarize_cluster(self, cluster: int) -> dict[str, Any]:
        """Rank the most liked items of `cluster` by consensus. Among all items, consensus would favor obscure ones."""
        model, item_ids = self._engine.model, self._engine.store.items.ids
        clusters = model.clustering.clusters
        consensus = clusters.get_consensus(cluster)
        like_counts = clusters.like_counts[: len(consensus), cluster]
        is_candidate = model.item_statistics.is_available[: len(consensus)] & (like_counts > 0)
        items = np.flatnonzero(is_candidate).astype(np.int32)
        items = np.sort(select_top_k(items, like_counts[items], _CANDIDATES_PER_CLUSTER))
        return {
            "size": int(clusters.sizes[cluster]),
            "items": [
                {
                    "item": item_ids[item],
                    "title": get_item_title(self._engine, item),
                    "consensus": float(np.clip(consensus[item], *model.scale)),
                    "likes": int(like_counts[item]),
                }
                for item in select_top_k(items, consensus[items], _ITEMS_PER_CLUSTER).tolist()
            ],
        }
