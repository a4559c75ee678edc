"""Re-clustering of every user's row of predicted ratings. Neither implementation is warm-started."""

import numpy as np
from sklearn.cluster import KMeans

from thawrec.consumers.processing.offline import run_offline
from thawrec.models.clustering.clusters import compute_row_metric, label_users
from thawrec.models.numeric.arrays import NO_INDICES
from thawrec.producers.synthetic.dataset import SCALE

from .harness import workloads
from .harness.context import BenchmarkContext
from .harness.timing import measure_seconds


def run(context: BenchmarkContext) -> None:
    dataset = workloads.generate_dataset(context, workloads.DatasetSize(20_000, 10_000, 400_000, 100_000))
    model = run_offline(context.model_settings, SCALE, dataset.to_event_batch()).model
    cluster_count = context.model_settings.clusters
    snapshot = model.factors.create_snapshot(len(model.store.users), len(model.store.items))

    def cluster_users() -> np.ndarray:
        user_mask = np.ones(len(snapshot.user), np.bool_)
        return label_users(snapshot, compute_row_metric(snapshot), user_mask, cluster_count, 0, NO_INDICES)

    labels, seconds = cluster_users(), measure_seconds(cluster_users, repeats=5)
    predictions = snapshot.user[:, :-1] @ snapshot.item[:, :-1].T
    predictions += snapshot.user[:, -1:]
    predictions += snapshot.item[:, -1] + np.float32(snapshot.mean)
    baseline = KMeans(cluster_count, random_state=0)
    baseline_seconds = measure_seconds(lambda: baseline.fit(predictions))
    user_count, item_count = predictions.shape
    inertia_ratio = _compute_inertia(predictions, labels) / _compute_inertia(predictions, baseline.labels_)
    note = (
        f"{user_count:,} users × {item_count:,} items; {1000 * seconds:.1f} ms against {baseline_seconds:.1f} s, "
        f"excluding matrix construction; inertia ratio {inertia_ratio:.3f}"
    )
    rate, baseline_rate = user_count / seconds, user_count / baseline_seconds
    context.report_comparison(
        "re-clustering", rate, "users/s", "scikit-learn's k-means", baseline_rate, min_ratio=100, note=note
    )
    clustering = model.clustering
    rebuild_seconds = measure_seconds(lambda: clustering.finish_rebuild(clustering.prepare_rebuild()()), repeats=5)
    context.report_value("full rebuild", 1000 * rebuild_seconds, "ms", note="includes consensus, counts and diff(t)")


def _compute_inertia(rows: np.ndarray, labels: np.ndarray) -> float:
    clusters = (rows[labels == label] for label in np.unique(labels))
    return sum(len(cluster) * float(cluster.var(axis=0).sum()) for cluster in clusters)
