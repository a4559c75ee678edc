import numpy as np

from thawrec.consumers.monitoring.drift_history import DriftHistory, DriftSample


def test_history_covers_the_stream_in_bounded_memory():
    history = DriftHistory()
    for events in range(1, 50_001):
        history.record_sample(DriftSample(events, 0, 0))
    event_counts = [point.events for point in history.points]
    assert (event_counts[0], event_counts[-1]) == (1, 50_000)
    assert 250 < len(event_counts) <= 600
    assert max(np.diff(event_counts)) < 1000
