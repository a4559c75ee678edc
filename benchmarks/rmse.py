"""Prequential (predict-then-learn) RMSE against river's BiasedMF, on the public data sets that have timestamps.

python -m benchmarks.rmse [--data DIRECTORY] [--ties file]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from river import reco
from scipy.io import loadmat

from thawrec.models import BiasedMF
from thawrec.models.factorization.online_model import OnlineFactorModel

from .baselines.river_model import create_river_model

MAX_RMSE_RATIO = 0.98
COLUMNS = ["user", "item", "rating", "ts"]

type Scale = tuple[float, float]


def load_datasets(directory: Path) -> Iterator[tuple[str, pd.DataFrame, Scale]]:
    ciao = loadmat(directory / "ciao/rating_with_timestamp.mat")["rating"][:, [0, 1, 3, 5]]
    yield "Ciao", pd.DataFrame(ciao, columns=COLUMNS), (0, 5)
    tweets = pd.read_csv(directory / "movietweetings/ratings.dat", sep="::", engine="python", names=COLUMNS)
    yield "MovieTweetings", tweets, (0, 10)
    yield "MovieLens small", pd.read_csv(directory / "ml-latest-small/ratings.csv", header=0, names=COLUMNS), (0.5, 5)


def predict_then_learn(model: reco.base.Ranker, users: np.ndarray, items: np.ndarray, values: np.ndarray) -> np.ndarray:
    predictions = []
    for user, item, value in zip(users.tolist(), items.tolist(), values.tolist(), strict=True):
        predictions.append(model.predict_one(user, item))
        model.learn_one(user, item, value)
    return np.array(predictions)


def compute_rmses(ratings: pd.DataFrame, scale: Scale) -> list[float]:
    """Return the RMSE of river's model, of the service's factor model, and of thawrec's `BiasedMF` estimator."""
    users, items = (pd.factorize(ratings[column])[0].astype(np.int32) for column in ("user", "item"))
    values = np.array(ratings["rating"], np.float32)
    factors = OnlineFactorModel(scale)
    factors.reserve(users.max() + 1, items.max() + 1)
    predictions_by_model = (
        predict_then_learn(create_river_model(), users, items, values),
        factors.learn_rows(np.arange(len(values), dtype=np.int32), users, items, values),
        predict_then_learn(BiasedMF(scale), users, items, values),
    )
    return [float(np.sqrt(np.mean((predictions.clip(*scale) - values) ** 2))) for predictions in predictions_by_model]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    parser.add_argument("--ties", choices=["shuffled", "file"], default="shuffled", help="order of equal timestamps")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"--data must be the directory that contains the data sets, got {arguments.data}")
    print("| data | ratings | river | service | `BiasedMF` | improvement |\n|---|---|---|---|---|---|")
    worst_ratio = 0.0
    for name, table, scale in load_datasets(arguments.data):
        ratings = table.sample(frac=1, random_state=0) if arguments.ties == "shuffled" else table
        ratings = ratings.sort_values("ts", kind="stable").drop_duplicates(["user", "item"], keep="last")
        river_rmse, *thawrec_rmses = rmses = compute_rmses(ratings, scale)
        ratio = max(thawrec_rmses) / river_rmse
        print(f"| {name} | {len(ratings):,} | {' | '.join(f'{rmse:.4f}' for rmse in rmses)} | {1 - ratio:.1%} |")
        worst_ratio = max(worst_ratio, ratio)
    return int(worst_ratio > MAX_RMSE_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
