"""The cores and the memory that this process may use under the limits of containers and schedulers."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
lazy import resource

lazy import psutil

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CORE_COUNT_VARIABLES = (
    "LOKY_MAX_CPU_COUNT",  # joblib
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",  # PBS Professional
    "PBS_NUM_PPN",  # Torque
    "NSLOTS",  # Grid Engine
    "LSB_DJOB_NUMPROC",  # LSF
)


class _MemoryFiles(NamedTuple):
    """The names of a cgroup's memory files, and of the entries of memory.stat that count its page cache."""

    limit: str
    usage: str
    page_cache: tuple[str, str]


_MEMORY_FILES = (
    _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    _MemoryFiles(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
)
_UNLIMITED_BYTES = 1 << 62
"""cgroup v1 writes the absence of a limit as a number above this."""


def count_available_cores() -> int:
    """Return the minimum of the CPU affinity, the cgroups' CPU quotas and the scheduler's allocation."""
    # joblib.cpu_count reads only the root cgroup, and importing joblib would delay every command.
    limits = [
        os.process_cpu_count(),
        *_read_cpu_quotas(),
        *map(_read_integer_variable, _CORE_COUNT_VARIABLES),
    ]
    return min(filter(None, limits), default=1)


def measure_available_memory() -> int:
    """Return the bytes that can be allocated within the machine's memory, cgroups, Slurm and rlimits."""
    headrooms = [psutil.virtual_memory().available, *_measure_cgroup_headrooms()]
    if slurm_limit := _read_slurm_memory_limit():
        headrooms.append(slurm_limit - psutil.Process().memory_info().rss)
    if sys.platform == "linux":
        for kind, usage_field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                headrooms.append(limit - getattr(psutil.Process().memory_info(), usage_field))
    return max(min(headrooms), 0)


def _read_integer_variable(name: str) -> int:
    """Return the value of an environment variable, or 0 unless it is a non-negative integer."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def _read_slurm_memory_limit() -> int:
    """Return the job's bytes on this node, or 0 for no limit. Slurm's variables are in MiB."""
    core_count = (
        _read_integer_variable("SLURM_CPUS_ON_NODE") or _read_integer_variable("SLURM_CPUS_PER_TASK") or 1
    )
    return (
        _read_integer_variable("SLURM_MEM_PER_NODE")
        or _read_integer_variable("SLURM_MEM_PER_CPU") * core_count
    ) << 20


def _read_file(path: Path) -> str:
    """Return the text of a kernel file, or an empty string if it is absent or unreadable."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroups and their ancestors, whose limits also apply.

    Inside a container, only the last may exist: it is then the container's own cgroup.
    """
    for line in _read_file(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # Version 2 lists no controllers.
            mount_point = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT
            cgroup = PurePosixPath(name.lstrip("/"))
            yield from (mount_point / path for path in (cgroup, *cgroup.parents))


@functools.cache
def _read_cpu_quotas() -> list[int]:
    core_counts = []
    for directory in _list_cgroup_directories("cpu"):
        quota, period = _read_file(directory / "cpu.max").split() or (
            _read_file(directory / "cpu.cfs_quota_us"),
            _read_file(directory / "cpu.cfs_period_us"),
        )
        if quota.isdecimal() and period.isdecimal():  # No limit is "max" or "-1".
            core_counts.append(math.ceil(int(quota) / int(period)))
    return core_counts


@functools.cache
def _read_memory_limits() -> list[tuple[Path, _MemoryFiles, int]]:
    return [
        (directory, files, int(limit))
        for directory in _list_cgroup_directories("memory")
        for files in _MEMORY_FILES
        if (limit := _read_file(directory / files.limit)).isdecimal() and int(limit) < _UNLIMITED_BYTES
    ]


def _measure_cgroup_headrooms() -> Iterator[int]:
    """Yield each cgroup's limit minus its usage. The page cache is reclaimable, so it does not count."""
    for directory, files, limit in _read_memory_limits():
        statistics = dict(map(str.split, _read_file(directory / "memory.stat").splitlines()))
        page_cache = sum(int(statistics.get(name, 0)) for name in files.page_cache)
        yield limit - max(int(_read_file(directory / files.usage) or 0) - page_cache, 0)
