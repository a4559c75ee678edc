"""`set_filter`, `set_availability` and item attributes."""

import numpy as np
import pytest

from tests.support.factories import make_engine
from tests.support.sent_records import fetch_records
from thawrec.producers import InvalidEventError, Producer
from thawrec.stream.serialization.record_decoder import RecordDecoder


def test_the_last_record_of_each_key_gives_the_whole_state(kafka, namespace):
    with Producer(kafka, namespace=namespace) as producer:
        producer.set_filter("kid", ["region:FR"])
        producer.set_filter("kid", ["region:DE"])
        producer.set_filter("kid", ["region:outdated"], ts=1_700_000_000)
        producer.describe_user("kid", attributes={"age": 7})
        producer.set_availability("i1", False)
        producer.set_availability("i1", True, ts=1_700_000_000)
        producer.describe_item("i1", attributes={"region": ["DE", "AT"]})
        for method, value in (
            (producer.set_filter, None),
            (producer.set_filter, ["x"]),
            (producer.set_availability, None),
        ):
            with pytest.raises(InvalidEventError):
                method("kid", value)
    records = fetch_records(kafka, namespace, ["users", "items"])
    compacted = {name: list({record.key: record for record in topic}.values()) for name, topic in records.items()}
    engine = make_engine()
    engine.process_batch(RecordDecoder((1, 5)).decode(compacted))
    store = engine.store
    assert (store.get_filters(0), store.user_profiles.get(0)) == ((("region:DE",),), {"attributes": {"age": "7"}})
    assert store.item_profiles.get(0) == {"attributes": {"region": ["DE", "AT"]}}
    assert not store.is_available(np.zeros(1, np.int32))[0]
