"""Seeded synthetic data sets, written to files or sent to Kafka."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import confluent_kafka
import numpy as np
import pandas as pd

from thawrec.producers.batch_producer import BatchProducer
from thawrec.producers.json_encoder import JsonEventEncoder
from thawrec.producers.synthetic.dataset import SyntheticDataset, SyntheticRatings
from thawrec.stream.events.batch import EventBatch
from thawrec.stream.kafka.clients import create_topics
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.settings import EVENT_TYPES, EventType

from .context import BenchmarkContext


class DatasetSize(NamedTuple):
    user_count: int
    item_count: int
    rating_count: int
    link_count: int

    def scale_by(self, factor: float) -> DatasetSize:
        return DatasetSize(*(round(count * factor) for count in self))


DEFAULT_SIZE = DatasetSize(100_000, 20_000, 1_000_000, 400_000)
SMALL_SIZE = DEFAULT_SIZE.scale_by(0.1)


def generate_dataset(context: BenchmarkContext, size: DatasetSize) -> SyntheticDataset:
    return SyntheticDataset(*size.scale_by(0.1 if context.is_quick else 1))


def describe_dataset(dataset: SyntheticDataset) -> str:
    return f"{dataset.user_count:,} users, {dataset.item_count:,} items, {len(dataset.ratings.ts):,} ratings"


def write_ratings_csv(dataset: SyntheticDataset, path: Path) -> Path:
    users, items, values, timestamps = dataset.ratings
    ids = {"user": np.char.add("u", users.astype(str)), "item": np.char.add("i", items.astype(str))}
    pd.DataFrame({**ids, "rating": values, "ts": timestamps}).to_csv(path, index=False)
    return path


def write_event_files(batch: EventBatch, directory: Path) -> list[str]:
    """Write one JSON Lines file per event type, and return the command-line flags that name them."""
    flags = []
    for event_type, lines, _ in JsonEventEncoder().encode(batch):
        path = directory / f"{event_type}.jsonl"
        path.write_text("".join(lines.to_pylist()))
        flags += [f"--{event_type}", str(path)]
    return flags


def ensure_topics(context: BenchmarkContext) -> dict[EventType, str]:
    """Create the benchmark's topics if they are missing, and return their names."""
    create_topics(settings := _get_kafka_settings(context))
    return {event_type: settings.get_topic(event_type) for event_type in EVENT_TYPES}


def send_packed(context: BenchmarkContext, batch: EventBatch) -> None:
    with closing(BatchProducer(_get_kafka_settings(context), list(EVENT_TYPES))) as producer:
        sum(producer.send(batch))


def send_individually(context: BenchmarkContext, batch: EventBatch) -> None:
    producer, topics = create_load_producer(context), ensure_topics(context)
    for chunk in batch.iter_chunks(50_000):
        for event_type, lines, _ in JsonEventEncoder().encode(chunk):
            for line in lines.to_pylist():
                producer.produce(topics[event_type], line[:-1])
        producer.flush()


def create_load_producer(context: BenchmarkContext, linger_ms: int = 5) -> confluent_kafka.Producer:
    """Return a librdkafka producer, which takes the least CPU from the process under test."""
    return confluent_kafka.Producer({"bootstrap.servers": context.kafka, "linger.ms": linger_ms, "log_level": 3})


def encode_without_timestamps(ratings: SyntheticRatings, rows: np.ndarray, values: np.ndarray) -> Iterator[str]:
    """Yield `rows` of `ratings` with new `values` and no `ts`, so that the record's timestamp applies."""
    users, items = ratings.user[rows].tolist(), ratings.item[rows].tolist()
    for user, item, value in zip(users, items, values.tolist(), strict=True):
        yield f'{{"user":"u{user}","item":"i{item}","rating":{value}}}'


def generate_rating_updates(ratings: SyntheticRatings) -> Iterator[str]:
    """Yield updates of existing ratings indefinitely. They add no user, item or pair."""
    rng = np.random.default_rng(0)
    while True:
        rows = rng.integers(len(ratings.ts), size=1000)
        values = np.clip(ratings.value[rows] + rng.integers(-1, 2, len(rows)), 1, 5)
        yield from encode_without_timestamps(ratings, rows, values)


def _get_kafka_settings(context: BenchmarkContext) -> KafkaSettings:
    return KafkaSettings(kafka=context.kafka, namespace=context.name)
