"""Puts a report's files in a study's folder."""

from collections.abc import Mapping
from pathlib import Path

from raydebias.io.ownership import Content, remove_report_file, write_report_file
from raydebias.record.paths import Paths


def replace_report(folder: Path, files: Mapping[Path, Content]) -> None:
    """Writes a report's files, and removes an earlier report's other files, which would be out of date."""
    for path in Paths(folder).report:
        if path in files:
            write_report_file(path, files[path])
        else:
            remove_report_file(path)
