import json
import time

import pytest

from scripts.stack import find_free_port
from tests.support.records import get_link_rows, get_rating_rows
from tests.support.sent_records import fetch_records
from thawrec.cli.main import main
from thawrec.producers.batch_producer import RECORD_BYTES
from thawrec.stream.serialization.record_decoder import RecordDecoder


@pytest.fixture
def run_produce(kafka, namespace, tmp_path):
    def run_command(*flags, **files):
        for event_type, text in files.items():
            (tmp_path / event_type).write_text(text)
            flags += (f"--{event_type}", str(tmp_path / event_type))
        assert main(["produce", "--kafka", kafka, "--namespace", namespace, *flags]) == 0
        return fetch_records(kafka, namespace, list(files))

    return run_command


def test_files_arrive_packed_in_time_order_and_in_the_standard_schema(run_produce, capsys):
    ratings = "who,item,rating,ts\n" + "".join(
        f"u{index},i,{index % 5 + 1},{1_600_020_000 - index}\n" for index in range(10_000)
    )
    records = run_produce("--map", "ratings.user=who", "--directed", ratings=ratings + "u,i,x,1\n", social="zoe fred\n")
    batch = RecordDecoder((1, 5)).decode(records)
    assert (
        get_rating_rows(batch)
        == [(f"u{index}", "i", index % 5 + 1, (1_600_020_000 - index) * 1000) for index in range(10_000)][::-1]
    )
    assert get_link_rows(batch) == [("zoe", "fred", 1, False, 0)]
    assert len(records["ratings"]) < 20
    assert max(len(record.value) for record in records["ratings"]) < 1.1 * RECORD_BYTES
    stdout, stderr = capsys.readouterr()
    assert "sent 10,001 events" in stdout
    for expected_text in "10,000 accepted, 1 rejected", "user = who", "line 10002: rating", "scale: 1 to 5 (inferred":
        assert expected_text in stderr


@pytest.mark.parametrize("pacing_flags", [("--rate", "4"), ("--speed", "400")])
def test_a_paced_event_is_not_sent_early(run_produce, pacing_flags):
    started_at = time.time()
    records = run_produce(
        *pacing_flags, ratings="".join(f"u,i{index},3,{1_600_000_000 + 100 * index}\n" for index in range(9))
    )["ratings"]
    sent = [(json.loads(line)["item"], record.timestamp / 1000) for record in records for line in record.value.split()]
    assert [item for item, _ in sent] == [f"i{index}" for index in range(9)]
    assert all(sent_at >= started_at + index / 4 - 0.01 for index, (_, sent_at) in enumerate(sent))


def test_an_unreachable_broker_is_named(tmp_path, capsys):
    (tmp_path / "ratings").write_text("u,i,3\n")
    address = f"127.0.0.1:{find_free_port()}"
    flags = ["--kafka", address, "--kafka-option", "bootstrap_timeout_ms=500"]
    assert main(["produce", "--ratings", str(tmp_path / "ratings"), *flags]) == 1
    assert f"Kafka at {address} is unavailable" in capsys.readouterr().err
