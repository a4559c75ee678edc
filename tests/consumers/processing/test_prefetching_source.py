import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.records import make_record
from thawrec.consumers.processing.prefetching_source import PrefetchingSource
from thawrec.stream.errors import ThawrecError
from thawrec.stream.serialization.record_decoder import RecordDecoder

DECODER = RecordDecoder((1, 5))


class FakeSource:
    """Poll i returns a record of `sizes[i]` events, or none for 0, and the last raises. Offsets count events."""

    def __init__(self, sizes):
        self._sizes, self._end = iter(sizes), sum(sizes) + 1
        self.fencing_token = self.caught_up_at = 0

    @property
    def lag(self):
        return self._end - self.fencing_token

    def get_position(self):
        return {"offset": self.fencing_token}

    def poll(self, _):
        if (size := next(self._sizes, None)) is None:
            raise ThawrecError("a gap")
        lines = [
            b'{"user":%d,"item":1,"rating":3}' % number
            for number in range(self.fencing_token, self.fencing_token + size)
        ]
        self.fencing_token = self.caught_up_at = self.fencing_token + size
        return {"ratings": [make_record(b"\n".join(lines))]} if size else {}


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 3, 1000, 1200]), max_size=8))
def test_position_excludes_prefetched_batches(sizes):
    fake_source, user_ids = FakeSource(sizes), []
    source = PrefetchingSource(fake_source, DECODER)
    with pytest.raises(ThawrecError, match="a gap"):
        while True:
            user_ids += batch.ratings.user if (batch := source.poll(0)) else []
            assert (source.get_position(), source.fencing_token, source.caught_up_at) == (
                {"offset": len(user_ids)},
                *[len(user_ids)] * 2,
            )
            assert source.lag == sum(sizes) + 1 - len(user_ids)
    assert user_ids == list(map(str, range(sum(sizes))))
    assert source.get_position() == {"offset": sum(sizes)}


def test_prefetching_is_bounded_and_starts_only_after_a_large_batch():
    fake_source = FakeSource([3, 1000, 5, 5, 5, 5])
    source = PrefetchingSource(fake_source, DECODER)
    assert [(len(source.poll(0)), fake_source.fencing_token) for _ in range(2)] == [(3, 3), (1000, 1018)]
