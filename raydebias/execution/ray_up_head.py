"""Reads what `ray up` leaves on a cluster's head node: the cluster file, and the address of the running head."""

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


def cluster_config() -> dict[str, Any]:
    """Returns the cluster file's contents. The file outlasts `ray down`, so it does not show that a cluster is up."""
    return (yaml.safe_load(_cluster_file().read_text()) or {}) if _cluster_file().exists() else {}


def _ray_temporary_folder() -> Path:
    if option := re.search(r"--temp-dir[= ]([^\s\"']+)", _cluster_file().read_text()):
        return Path(option[1]).expanduser()
    system_folder = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    return Path(os.environ.get("RAY_TMPDIR") or system_folder or "/tmp", "ray")


def live_head() -> str | None:
    """Returns the address of this user's `ray up` head on this machine, if it runs.

    Ray's own search, `auto`, would also find another study's private Ray, or another user's.
    """
    with contextlib.suppress(OSError, ValueError):
        address_file = _ray_temporary_folder() / "ray_current_cluster"
        if address_file.stat().st_uid == os.getuid():
            address = address_file.read_text().strip()
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
            return address
    return None
