import resource

import pytest

from thawrec.consumers.monitoring.memory_monitor import MemoryMonitor

MIB = 1 << 20


def write_files(root, contents_by_path):
    for path, contents in contents_by_path.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(str(contents))


def write_process(root, resident_mib, available_mib=60_000):
    status = f"Name:\tthawrec\nVmSize:\t{4000 * 1024} kB\nVmRSS:\t{resident_mib * 1024} kB\n"
    meminfo = f"MemTotal: {64_000 * 1024} kB\nMemAvailable: {available_mib * 1024} kB\n"
    write_files(root, {"proc/self/status": status, "proc/meminfo": meminfo})


def get_problem(root, has_retention=False):
    monitor = MemoryMonitor(has_retention=has_retention, root=root)
    return monitor.format_problem(monitor.forecast_peak(is_job_running=False))


@pytest.mark.parametrize(
    ("membership", "directory", "filenames", "cache_field"),
    [
        ("0::/pod/container", "pod", ("memory.max", "memory.current"), "inactive_file"),
        ("4:memory:/host/path", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_inactive_file"),
    ],
)
def test_an_ancestor_cgroup_limits_the_peak_without_the_page_cache(
    tmp_path, membership, directory, filenames, cache_field
):
    write_process(tmp_path, 1000)
    write_files(tmp_path, {"proc/self/cgroup": membership, "sys/fs/cgroup/pod/container/memory.max": "max\n"})
    files = {filenames[0]: 2000 * MIB, filenames[1]: 1900 * MIB, "memory.stat": f"{cache_field} {900 * MIB}\n"}
    write_files(tmp_path / "sys/fs/cgroup" / directory, files)
    assert get_problem(tmp_path) is None
    assert "the cgroup limit is 2,097 MB" in get_problem(tmp_path, has_retention=True)


def test_the_physical_memory_includes_other_processes(tmp_path):
    write_process(tmp_path, 1000, available_mib=6500)
    assert "the physical memory" in get_problem(tmp_path)


def test_the_address_space_limit_applies_to_the_virtual_size(tmp_path, monkeypatch):
    write_process(tmp_path, 1000)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4800 * MIB, resource.RLIM_INFINITY))
    assert "the address-space limit" in get_problem(tmp_path)


def test_a_running_job_is_not_counted_twice(tmp_path):
    monitor = MemoryMonitor(has_retention=False, root=tmp_path)
    write_process(tmp_path, 1000)
    forecast = monitor.forecast_peak(is_job_running=False)
    write_process(tmp_path, 1400, available_mib=59_600)
    assert monitor.forecast_peak(is_job_running=True) == forecast


def test_a_system_without_proc_has_no_forecast(tmp_path):
    assert MemoryMonitor(has_retention=False, root=tmp_path).forecast_peak(is_job_running=False) is None
