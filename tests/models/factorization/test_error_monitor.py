import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import metrics

from thawrec.models.factorization.error_monitor import ErrorMonitor


def find_alarm_indices(error_stddevs, batch_size, scale_width=4.0):
    """Return the start of each batch that raises an alarm, for normal errors with `error_stddevs`."""
    errors = (np.random.default_rng(0).normal(0, error_stddevs) * scale_width).astype(np.float32)
    monitor, zeros = ErrorMonitor((0.0, scale_width)), np.zeros_like(errors)
    batches = (slice(start, start + batch_size) for start in range(0, len(errors), batch_size))
    return [batch.start for batch in batches if monitor.update(errors[batch], zeros[batch])]


@pytest.mark.parametrize(("batch_size", "scale_width"), [(1, 4.0), (50, 1e-6), (1000, 1e9)])
def test_error_increase_raises_one_prompt_alarm(batch_size, scale_width):
    (alarm_index,) = find_alarm_indices(np.repeat([0.15, 0.3], 10_000), batch_size, scale_width)
    assert 10_000 <= alarm_index < 11_000


def test_constant_or_decreasing_error_raises_no_alarm():
    assert not find_alarm_indices(np.repeat([0.3, 0.2, 0.1], 1_000_000), 5000)


def test_window_is_retained_after_an_error_decrease():
    monitor, errors = ErrorMonitor((0.0, 4.0)), np.repeat(np.float32([1.2, 0.4]), 32 * 200)
    widths = []
    for block in errors.reshape(-1, 32):
        assert not monitor.update(block, np.zeros_like(block))
        widths.append(monitor._adwin.width)
    assert 1 < min(widths[200:]) < 200


def test_monitor_does_not_load_scipy_stats_and_leaves_imports_eager():
    code = """if True:
        import sys
        from thawrec.models.factorization.error_monitor import ErrorMonitor
        ErrorMonitor((1, 5))
        assert "scipy.stats" not in sys.modules
        assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
        from river import drift
        drift.KSWIN().update(1)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@given(st.lists(st.lists(st.sampled_from([1, 2.5, 5, np.nan]), max_size=50), max_size=6), st.booleans())
def test_errors_equal_river_metrics_under_any_batching(batches, restarts):
    monitor, rmse, mae = ErrorMonitor((1, 5)), metrics.RMSE(), metrics.MAE()
    for batch in batches:
        monitor.update(np.array(batch, np.float32), np.full(len(batch), 3, np.float32))
        for rating in filter(np.isfinite, batch):
            rmse.update(rating, 3)
            mae.update(rating, 3)
        if restarts:
            state, monitor = json.loads(json.dumps(monitor.get_state())), ErrorMonitor((1, 5))
            monitor.load_state(state)
        assert (monitor.rmse, monitor.mae) == pytest.approx((rmse.get(), mae.get()))


def test_empty_batches_are_not_buffered():
    monitor, empty_batch = ErrorMonitor((1.0, 5.0)), np.zeros(0, np.float32)
    assert not any(monitor.update(empty_batch, empty_batch) for _ in range(100))
    assert not len(monitor._pending_errors)
