import os
import sys
from types import SimpleNamespace
lazy import resource

import psutil
import pytest

import bnsim
from bnsim.utils import resources
from bnsim.utils.parallel import resolve_thread_count
from bnsim.utils.validation import require_memory

MIB = 1 << 20


@pytest.fixture(autouse=True)
def mock_machine(tmp_path, monkeypatch):
    """A machine with 64 cores and 64,000 MiB free, and no cgroups or scheduler."""
    for name in (*resources._CORE_COUNT_VARIABLES, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64_000 * MIB))
    usage = SimpleNamespace(rss=100 * MIB, data=200 * MIB, vms=300 * MIB)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: usage)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    for name in ("_read_cpu_quotas", "_read_memory_limits"):
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{content}\n")


@pytest.mark.parametrize(
    ("variables", "expected_cores", "expected_mebibytes"),
    [
        ({}, 64, 64_000),
        ({"SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_CPU": "500"}, 2, 3900),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_NODE": "1000"}, 8, 900),
        ({"SLURM_MEM_PER_NODE": "0", "NSLOTS": "0", "NCPUS": "", "PBS_NUM_PPN": "many"}, 64, 64_000),
        ({"SLURM_MEM_PER_NODE": "50", "NSLOTS": "3"}, 3, 0),
        ({"LSB_DJOB_NUMPROC": "128"}, 64, 64_000),
        ({"LOKY_MAX_CPU_COUNT": "1"}, 1, 64_000),
    ],
)
def test_scheduler_variables(variables, expected_cores, expected_mebibytes, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert resolve_thread_count(None) == expected_cores
    assert resolve_thread_count(-2) == max(expected_cores - 1, 1)
    assert resolve_thread_count(100) == 100
    assert resources.measure_available_memory() == expected_mebibytes * MIB


def test_cgroup_v2_limits_of_an_ancestor_apply(tmp_path):
    contents = {
        "membership": "0::/job/step",
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
        "job/cpu.max": "250000 100000",
        "job/memory.max": 1000 * MIB,
        "job/memory.current": 900 * MIB,
        "job/memory.stat": f"anon 1\nactive_file {100 * MIB}\ninactive_file {300 * MIB}",
    }
    write_files(tmp_path, contents)
    assert resolve_thread_count(None) == 3
    assert resources.measure_available_memory() == 500 * MIB
    with pytest.raises(bnsim.TooLargeError, match=r"0\.5 GiB is free"):
        require_memory(600 * MIB, "the job")


@pytest.mark.parametrize(
    ("quota", "limit", "expected_cores", "expected_mebibytes"),
    [(50_000, 1000 * MIB, 1, 700), (-1, 9223372036854771712, 64, 64_000)],
)
def test_cgroup_v1_mounted_at_the_container_cgroup(
    quota, limit, expected_cores, expected_mebibytes, tmp_path
):
    contents = {
        "membership": "4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/",
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": limit,
        "memory/memory.usage_in_bytes": 400 * MIB,
        "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {100 * MIB}",
    }
    write_files(tmp_path, contents)
    assert resolve_thread_count(None) == expected_cores
    assert resources.measure_available_memory() == expected_mebibytes * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("name", "expected_mebibytes"), [("RLIMIT_AS", 700), ("RLIMIT_DATA", 800)])
def test_resource_limits(name, expected_mebibytes, monkeypatch):
    limits = {getattr(resource, name): 1000 * MIB}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, resource.RLIM_INFINITY),) * 2)
    assert resources.measure_available_memory() == expected_mebibytes * MIB
