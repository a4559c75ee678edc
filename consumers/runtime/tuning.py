"""Process-wide settings of BLAS, the garbage collector, the GIL and malloc. Only a command may change them."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
lazy import ctypes
lazy import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MMAP_THRESHOLD_BYTES = 4 << 20
_TRIM_THRESHOLD_BYTES = 32 << 20
_COMMAND_GC_THRESHOLD = 100_000
_SERVICE_GC_THRESHOLD = 10_000
_GIL_SWITCH_INTERVAL_SECONDS = 0.001


@contextmanager
def tune_command_process() -> Iterator[None]:
    """Apply the settings that suit every command. Enter it before NumPy is imported, and exit it just before Python."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrix products are small, and idle BLAS threads spin
    gc.set_threshold(_COMMAND_GC_THRESHOLD)  # imports and decoding allocate many objects and few cycles
    try:
        yield
    finally:
        gc.freeze()  # skips the collection at exit


def configure_gil() -> None:
    """Shorten the switch interval: the processing loop releases the GIL for each kernel, and needs it back promptly."""
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)


def configure_gc() -> None:
    """Collect often, once the model is loaded. Each kafka-python poll leaves cycles, and many at once cause a stall."""
    gc.freeze()
    gc.set_threshold(_SERVICE_GC_THRESHOLD)


def configure_malloc() -> None:
    """Return large blocks to the system. By default glibc keeps those of up to 32 MB: hundreds of MB after a job."""
    if glibc := _load_glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        glibc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)


def trim_heap() -> None:
    """Return free pages to the system before a job copies the store. Batches leave gaps that the copy cannot use."""
    if glibc := _load_glibc():
        glibc.malloc_trim(ctypes.c_size_t(0))


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
