"""One kafka-python send per CSV row, with large batches. Arguments: RATINGS.csv KAFKA TOPIC"""

import csv
import sys
from pathlib import Path

import orjson
from kafka import KafkaProducer


def main(path: str, bootstrap: str, topic: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap, linger_ms=20, batch_size=256 << 10)
    with Path(path).open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        for user, item, rating, ts in rows:
            producer.send(topic, orjson.dumps({"user": user, "item": item, "rating": float(rating), "ts": int(ts)}))
    producer.flush()
    producer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
