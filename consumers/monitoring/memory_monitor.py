"""Warns before the process runs out of memory. It reads the /proc and cgroup files of Linux."""

import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_JOB_PEAK_FACTOR = 1.5
"""A job's peak memory, as a multiple of the memory between jobs. A job copies much of the store."""
_COMPACTION_PEAK_FACTOR = 2.2
"""The same for a compaction, which holds a snapshot and two generations."""
_MAX_PEAK_FRACTION = 0.9

_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}
"""By controller, for cgroup v2 and v1: the limit, the usage, and the fields of memory.stat that count page cache."""


class MemoryUsage(NamedTuple):
    """The state of one limit. `used_bytes` includes other processes where they share it."""

    limit_name: str
    limit_bytes: int
    used_bytes: int


class MemoryForecast(NamedTuple):
    """The expected use of the tightest limit at the peak of a job."""

    limit_name: str
    limit_bytes: int
    peak_bytes: int

    @property
    def peak_fraction(self) -> float:
        return self.peak_bytes / self.limit_bytes


class MemoryMonitor:
    """Forecasts the peak of memory use.

    Args:
        has_retention: Whether compactions run.
        root: The directory that contains proc/ and sys/.
    """

    def __init__(self, *, has_retention: bool, root: Path = Path("/")) -> None:
        self._has_retention, self._root = has_retention, root
        self._resident_bytes_between_jobs: int | None = None

    def forecast_peak(self, *, is_job_running: bool) -> MemoryForecast | None:
        """Return the limit that a job would come closest to, or None if the system reports no memory use."""
        if not (process := _read_fields(self._root / "proc/self/status")):
            return None
        resident_bytes = 1024 * process["VmRSS"]
        if not is_job_running or self._resident_bytes_between_jobs is None:
            self._resident_bytes_between_jobs = resident_bytes
        peak_factor = _COMPACTION_PEAK_FACTOR if self._has_retention else _JOB_PEAK_FACTOR
        growth_bytes = max(round(peak_factor * self._resident_bytes_between_jobs) - resident_bytes, 0)
        forecasts = (
            MemoryForecast(usage.limit_name, usage.limit_bytes, usage.used_bytes + growth_bytes)
            for usage in self._iter_limits(1024 * process["VmSize"])
        )
        return max(forecasts, key=lambda forecast: forecast.peak_fraction, default=None)

    def format_problem(self, forecast: MemoryForecast) -> str | None:
        """Return a message if `forecast` exceeds `_MAX_PEAK_FRACTION` of its limit."""
        if forecast.peak_fraction <= _MAX_PEAK_FRACTION:
            return None
        return (
            f"a background job may raise memory use to {forecast.peak_bytes / 1e6:,.0f} MB, and {forecast.limit_name} "
            f"is {forecast.limit_bytes / 1e6:,.0f} MB; "
            f"add memory, or {'lower' if self._has_retention else 'set'} --retention-days"
        )

    def _iter_limits(self, virtual_bytes: int) -> Iterator[MemoryUsage]:
        if system := _read_fields(self._root / "proc/meminfo"):
            total_bytes = 1024 * system["MemTotal"]
            yield MemoryUsage("the physical memory", total_bytes, total_bytes - 1024 * system["MemAvailable"])
        if (limit_bytes := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            yield MemoryUsage("the address-space limit", limit_bytes, virtual_bytes)
        for line in _read_text(self._root / "proc/self/cgroup").splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_FILES:
                # An ancestor's limit also applies. In a container, the mount point itself is the process's cgroup.
                for cgroup in (leaf := Path(path.lstrip("/")), *leaf.parents):
                    yield from _read_cgroup_usage(self._root / "sys/fs/cgroup" / controller / cgroup, controller)


def _read_cgroup_usage(directory: Path, controller: str) -> Iterator[MemoryUsage]:
    """Yield the usage of the cgroup in `directory` if it has a limit. The kernel reclaims page cache, so it is free."""
    limit_filename, usage_filename, cache_fields = _CGROUP_FILES[controller]
    limit, usage = (_read_text(directory / filename).strip() for filename in (limit_filename, usage_filename))
    if limit.isdigit() and usage.isdigit():
        statistics = _read_fields(directory / "memory.stat")
        cache_bytes = sum(statistics.get(field, 0) for field in cache_fields)
        yield MemoryUsage("the cgroup limit", int(limit), int(usage) - cache_bytes)


def _read_fields(path: Path) -> dict[str, int]:
    """Return the integer of each line that has the form `name value` or `name: value kB`."""
    lines = (line.split() for line in _read_text(path).splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def _read_text(path: Path) -> str:
    """Return the contents of `path`, or an empty string if the system lacks it or denies access."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
