"""Puts a report's files in a study's folder."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from raydebias.errors import RaydebiasError
from raydebias.io.files import read_json
from raydebias.io.ownership import Content, adopt_report, remove_report_file, write_report_file
from raydebias.record.paths import Paths


def replace_report(folder: Path, files: Mapping[Path, Content]) -> None:
    """An earlier report's other files are removed, since they would be out of date."""
    for path in Paths(folder).report:
        if path in files:
            write_report_file(path, files[path])
        else:
            remove_report_file(path)


def adopt_older_report(folder: Path) -> None:
    """Formats 1 and 2 kept no note of their report's files, so those are known by their names."""
    paths, is_older, has_transfer = Paths(folder), False, False
    with contextlib.suppress(RaydebiasError, AttributeError):
        is_older = read_json(paths.manifest).get("format_version") in (1, 2)
        has_transfer = bool(read_json(paths.summary).get("transfer"))
    if is_older and (paths.summary.is_file() or paths.trials.is_file()):
        adopt_report(folder, [path for path in paths.report if has_transfer or path not in paths.transfer])
