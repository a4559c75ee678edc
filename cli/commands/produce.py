"""Send files to Kafka, in timestamp order.

    thawrec produce --ratings ratings.csv --social friends.csv --kafka 127.0.0.1:9092

--map applies to the files; the events are sent in thawrec's own schema. Sending the same files again changes nothing.
"""

import time
from contextlib import closing

from pydantic import Field

from ...stream.files.settings import FileSettings
from ...stream.kafka.settings import KafkaSettings
lazy from ...producers.batch_producer import BatchProducer
lazy from ..output.console import create_progress, print_line
lazy from ..output.load_report import load_and_report_dataset


class CommandSettings(FileSettings, KafkaSettings):
    rate: float | None = Field(None, gt=0, description="the maximum number of events per second")
    speed: float | None = Field(None, gt=0, description="pace events by their timestamps, sped up by this factor")


def run_command(settings: CommandSettings) -> None:
    event_types = list(settings.files)
    with closing(BatchProducer(settings, event_types)) as producer:
        batch = load_and_report_dataset(settings).batch
        if batch.ratings and "ratings" not in event_types:  # from the interactions file
            event_types.append("ratings")
            producer.add_event_type("ratings")
        started_at = time.monotonic()
        with create_progress() as progress:
            task = progress.add_task("sending", total=len(batch))
            for event_count in producer.send(batch, settings.rate, settings.speed):
                progress.advance(task, event_count)
    topics = ", ".join(map(settings.get_topic, event_types))
    print_line(f"sent {len(batch):,} events to {topics} in {time.monotonic() - started_at:.1f} s")
