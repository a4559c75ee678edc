"""Draws diff(t) as a text chart."""

import numpy as np

from ...consumers.monitoring.drift_history import DriftHistory

_COLUMN_COUNT, _ROW_COUNT, _REBUILD_COUNT = 66, 6, 4
_BLOCK_CHARACTERS = " ▁▂▃▄▅▆▇█"


def render_drift_chart(history: DriftHistory) -> list[str]:
    """Return the lines of a bar chart over the last few rebuilds.

    The vertical axis runs from the value of diff(t) after the preceding rebuild to the rebuild threshold.
    """
    rebuilds = [(0, 0), *((rebuild.events, rebuild.diff_after) for rebuild in history.rebuilds)]
    rebuild_event_counts, diffs_after_rebuild = np.array(rebuilds[-_REBUILD_COUNT - 2 :]).T
    samples = [sample for sample in history.points if sample.events > rebuild_event_counts[0]]
    event_counts, diffs, thresholds = np.array(samples).T
    baselines = diffs_after_rebuild[np.searchsorted(rebuild_event_counts, event_counts) - 1]
    bin_edges = np.linspace(event_counts[0], event_counts[-1], _COLUMN_COUNT, endpoint=False)
    fractions = (diffs - baselines) / (thresholds - baselines)
    heights = np.maximum.reduceat(fractions, np.searchsorted(event_counts, bin_edges))
    heights_in_eighths = np.round(heights.clip(0, 1) * 8 * _ROW_COUNT).astype(int)
    rows = [
        "".join(_BLOCK_CHARACTERS[eighths] for eighths in (heights_in_eighths - 8 * row).clip(0, 8))
        for row in reversed(range(_ROW_COUNT))
    ]
    rebuild_columns = np.searchsorted(bin_edges, rebuild_event_counts[1:], "right") - 1
    rows.append("".join("^" if column in rebuild_columns else " " for column in range(_COLUMN_COUNT)))
    labels = ["threshold", *[""] * (_ROW_COUNT - 2), "last model", "rebuilds"]
    return [f"{label:>12} {row}" for label, row in zip(labels, rows, strict=True)]
