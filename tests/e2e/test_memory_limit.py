"""A study under a real limit on memory, as in a container."""

import os
import re
from pathlib import Path

import pytest
from support import SMALL, run_study

from raydebias.record.folder import Record

ROOM_FOR_ONE_TRIAL = 2_300_000_000  # bytes, with the driver and Ray


@pytest.fixture
def limited_group():
    """A control group inside this process's own, so that it can only lower the limit."""
    membership = Path("/proc/self/cgroup")
    text = membership.read_text() if membership.exists() else ""
    version_1 = re.search(r"^\d+:memory:/(.*)", text, re.MULTILINE)
    parent = f"memory/{version_1[1]}" if version_1 else text.strip().removeprefix("0::/")
    group = Path("/sys/fs/cgroup", parent, f"raydebias-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs the right to make a control group")
    try:
        limit = group / ("memory.limit_in_bytes" if version_1 else "memory.max")
        if not limit.exists():
            pytest.skip("needs the memory controller")
        limit.write_text(str(ROOM_FOR_ONE_TRIAL))
        yield group
    finally:
        group.rmdir()


@pytest.mark.slow
@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs more CPUs than the memory allows trials")
def test_a_study_runs_as_few_trials_at_once_as_its_memory_allows(limited_group, tmp_path):
    inside_the_group = ("sh", "-c", f'echo $$ > {limited_group}/cgroup.procs && exec "$@"', "sh")
    process = run_study(tmp_path / "study", *SMALL, "--trials", 3, "--seeds", 0, before=inside_the_group)
    assert process.returncode == 0, process.output()
    assert [run.status for run in Record.open(tmp_path / "study").where()] == ["complete"] * 4
    assert "1 trial at once" in process.output()
    events = next(filter(Path.exists, (limited_group / "memory.oom_control", limited_group / "memory.events")))
    assert "oom_kill 0" in events.read_text()
