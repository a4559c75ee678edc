from hypothesis import given
from hypothesis import strategies as st

from tests.support.factories import make_batch
from tests.support.records import get_link_rows, get_rating_rows, make_record
from tests.support.reference_state import DELETED, ItemEvent, LinkEvent, RatingEvent, UserEvent
from thawrec.producers.json_encoder import JsonEventEncoder
from thawrec.stream.serialization.record_decoder import RecordDecoder

DECODER = RecordDecoder((0.1, 4.9))  # neither bound is exact in float32
RECORD_TS = 1_760_000_000_000
strings = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=4)
common_fields = {"ts": st.integers(1, 17 * 10**11).map(lambda ms: ms / 1000), "deleted": st.booleans()}


def generate_records(required, **optional):
    return st.lists(st.fixed_dictionaries(required, optional=common_fields | optional).map(make_record), max_size=4)


def encode_and_decode(batch, encoder):
    values = {part.event_type: "".join(part.lines.to_pylist()).encode() for part in encoder.encode(batch)}
    return DECODER.decode({name: [make_record(value, timestamp=RECORD_TS)] for name, value in values.items()})


@given(
    ratings=generate_records({"user": strings, "item": strings, "seen": st.just(True)}, rating=st.floats(0.1, 4.9)),
    social=generate_records({"user": strings, "friend": strings}, mutual=st.booleans(), weight=st.floats(0, 1e9)),
    users=generate_records({"user": strings}, attributes=st.dictionaries(strings, strings, max_size=2)),
    items=generate_records(
        {"item": strings}, title=strings, categories=st.lists(st.lists(strings, max_size=2), max_size=2)
    ),
)
def test_decoding_inverts_encoding(**records_by_type):
    batch = DECODER.decode(records_by_type)
    decoded = encode_and_decode(batch, JsonEventEncoder())
    assert (get_rating_rows(decoded), get_link_rows(decoded)) == (get_rating_rows(batch), get_link_rows(batch))
    assert (decoded.users, decoded.items, decoded.rejected_events) == (batch.users, batch.items, [])


def test_only_undated_deletions_and_items_take_the_record_timestamp():
    events = [RatingEvent("zoe", "i1", 4), RatingEvent("zoe", "i2", DELETED)]
    events += [LinkEvent("zoe", "ann"), LinkEvent("zoe", "bob", DELETED), UserEvent("ann", {}), UserEvent("bob", None)]
    events += [ItemEvent("dated", {}), ItemEvent("dated", None), ItemEvent("undated", {})]
    decoded = encode_and_decode(make_batch(events), JsonEventEncoder(dated_item_ids={"dated"}))
    assert decoded.ratings.ts.tolist() == decoded.links.ts.tolist() == [0, RECORD_TS]
    assert [user.ts >= RECORD_TS for user in decoded.users] == [False, True]
    assert [item.ts for item in decoded.items] == [0, RECORD_TS, RECORD_TS]
