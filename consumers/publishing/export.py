"""Exports lists as JSON Lines, ranking them in worker processes."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain

import orjson

from ...models.numeric.arrays import IndexArray
from ..processing.engine import RecommenderEngine
from .serialization import serialize_lists

_CHUNK_SIZE = 1024
_MIN_CHUNKS_PER_WORKER = 3
"""With fewer chunks, starting a worker costs more than it saves."""
_MAX_WORKERS = 8

_worker_engine: RecommenderEngine


@contextmanager
def export_lists(engine: RecommenderEngine, users: IndexArray) -> Iterator[Iterator[bytes]]:
    """Provide the lines of `users` in order, in chunks. Entering forks the workers, so start no thread before it."""
    chunks = [users[start : start + _CHUNK_SIZE] for start in range(0, len(users), _CHUNK_SIZE)]
    worker_count = min(os.cpu_count() or 1, len(chunks) // _MIN_CHUNKS_PER_WORKER, _MAX_WORKERS)
    if worker_count < 2:
        yield (_export_chunk(engine, chunk) for chunk in chunks)
        return
    first_lines = _export_chunk(engine, chunks[0])  # loads the kernels, which the workers then inherit
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _initialize_worker, (engine,))
    try:
        yield chain([first_lines], pool.map(_export_chunk_in_worker, chunks[1:]))
    finally:
        pool.shutdown(cancel_futures=True)


def _export_chunk(engine: RecommenderEngine, users: IndexArray) -> bytes:
    user_ids, lines = engine.store.users.ids, bytearray()
    documents = serialize_lists(engine, engine.recommender.recommend(users))
    for user, document in zip(users.tolist(), documents, strict=True):
        lines += orjson.dumps({"user": user_ids[user], **document}, option=orjson.OPT_APPEND_NEWLINE)
    return bytes(lines)


def _initialize_worker(engine: RecommenderEngine) -> None:
    global _worker_engine
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    _worker_engine = engine


def _export_chunk_in_worker(users: IndexArray) -> bytes:
    return _export_chunk(_worker_engine, users)
