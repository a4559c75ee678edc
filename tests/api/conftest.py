import pandas as pd
import pytest

from thawrec.api import Recommender
from thawrec.producers.json_encoder import JsonEventEncoder
from thawrec.producers.synthetic.dataset import SyntheticDataset


@pytest.fixture(scope="session")
def event_files(tmp_path_factory):
    """The path of a JSON Lines file for each event type."""
    directory, paths = tmp_path_factory.mktemp("events"), {}
    for event_type, lines, _ in JsonEventEncoder().encode(SyntheticDataset(300, 200, 4000, 600).to_event_batch()):
        paths[event_type] = directory / f"{event_type}.jsonl"
        paths[event_type].write_text("".join(lines.to_pylist()))
    return paths


@pytest.fixture
def ratings():
    """Item `i<n>` has 6 - n ratings, from 2020."""
    rows = [(f"u{user}", f"i{item}", 4, 1_600_000_000 + user) for item in range(6) for user in range(6 - item)]
    return pd.DataFrame(rows, columns=["user", "item", "rating", "ts"])


@pytest.fixture
def recommender(ratings):
    recommender = Recommender((1, 5), strategy="popularity")
    recommender.learn_many(ratings=ratings)
    return recommender
