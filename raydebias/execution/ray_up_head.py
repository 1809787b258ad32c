"""Reads what `ray up` leaves on a head. Its cluster file outlasts `ray down`, so that alone proves nothing."""

import contextlib
import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

import yaml

_ANSWER_SECONDS = 5


def _cluster_file() -> Path:
    return Path.home() / "ray_bootstrap_config.yaml"


def launched_config() -> dict[str, Any]:
    return (yaml.safe_load(_cluster_file().read_text()) or {}) if _cluster_file().exists() else {}


def _rays_folder() -> Path:
    if chosen := re.search(r"--temp-dir[= ]([^\s\"']+)", _cluster_file().read_text()):
        return Path(chosen[1]).expanduser()
    usual = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    return Path(os.environ.get("RAY_TMPDIR") or usual or "/tmp", "ray")


def live_head() -> str | None:
    """The address of this user's `ray up` head on this machine, if it runs.

    Ray's own search, `auto`, would also find another study's private Ray, or another user's.
    """
    with contextlib.suppress(OSError, ValueError):
        noted = _rays_folder() / "ray_current_cluster"
        if noted.stat().st_uid == os.getuid():
            host, _, port = (address := noted.read_text().strip()).rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
            return address
    return None
