"""Prequential evaluation of a whole stream: each rating is predicted before it is learned."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ..consumers.monitoring.drift_history import DriftSample, RebuildRecord
from ..consumers.processing.offline import run_offline
from ..models.recommenders.mf import MFRecommender
from ..models.settings import ModelSettings
from ..stream.events.batch import EventBatch


@dataclass
class PrequentialResult:
    """The prediction errors and the time series of diff(t)."""

    rating_count: int
    rmse: dict[str, float]  # by the predictor's key in `evaluate --json`
    drift_samples: list[DriftSample]
    rebuilds: list[RebuildRecord]


def evaluate_prequential(batch: EventBatch, scale: tuple[float, float], settings: ModelSettings) -> PrequentialResult:
    """Stream all of `batch` through a separate engine. Its lists are not scored, so it may learn the test set."""
    engine = run_offline(settings.extract_model_settings(strategy="mf"), scale, batch)
    values = engine.model.store.ratings.columns.drop_tombstones().value.astype(np.float64)
    running_means = np.append(sum(scale) / 2, np.cumsum(values)[:-1] / np.arange(1, len(values)))
    rmse = {
        "biased_factors": engine.monitor.rmse,
        "mf": cast(MFRecommender, engine.recommender).prequential_error.rmse,
        "running_mean": float(np.sqrt(np.mean((values - running_means) ** 2))),
    }
    return PrequentialResult(len(values), rmse, engine.history.points, engine.history.rebuilds)
