from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import get_link_rows, get_rating_rows, make_record
from thawrec.stream.events.batch import EventBatch
from thawrec.stream.serialization.record_decoder import RecordDecoder

DECODER = RecordDecoder(None)
TIMES = st.lists(st.integers(0, 5), max_size=12).map(sorted)


@given(TIMES, TIMES, st.integers(0, 4), st.integers(1, 7))
def test_chunks_give_every_event_once_in_time_order(rating_times, link_times, users, size):
    batch = DECODER.decode(
        {
            "ratings": [
                make_record({"user": n, "item": 0, "rating": n, "ts": ts}) for n, ts in enumerate(rating_times)
            ],
            "social": [make_record({"user": n, "friend": "f", "ts": ts}) for n, ts in enumerate(link_times)],
            "users": [make_record({"user": n}) for n in range(users)],
        }
    )
    chunks = list(batch.iter_chunks(size))
    joined = EventBatch.join(chunks)
    assert (get_rating_rows(joined), get_link_rows(joined), joined.users) == (
        get_rating_rows(batch),
        get_link_rows(batch),
        batch.users,
    )
    assert all(0 < len(chunk) <= size for chunk in chunks)
    times = [ts for chunk in chunks for ts in sorted(row[-1] for row in get_rating_rows(chunk) + get_link_rows(chunk))]
    assert times == sorted(times)
