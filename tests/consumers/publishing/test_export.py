import json

import numpy as np

from tests.support.factories import make_engine, make_rating_grid
from thawrec.consumers.publishing import export


def test_worker_processes_export_the_same_lines_as_one_process(monkeypatch):
    def read_lists():
        with export.export_lists(engine, np.arange(90, dtype=np.int32)) as chunks:
            return [json.loads(line) | {"at": 0} for line in b"".join(chunks).splitlines()]

    engine = make_engine(make_rating_grid(90), strategy="blend")
    expected = read_lists()
    monkeypatch.setattr(export, "_CHUNK_SIZE", 7)
    monkeypatch.setattr(export.os, "cpu_count", lambda: 3)
    assert read_lists() == expected
    assert [document["user"] for document in expected] == [f"u{n}" for n in range(90)]
