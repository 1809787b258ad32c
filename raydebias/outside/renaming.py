"""Gives a display name to a configuration, a method, a set or a study. No run is touched.

It holds the folder's lock until the report is rebuilt, and can be killed at any point and repeated.
"""

from pathlib import Path

from raydebias.analysis.loading import results_of
from raydebias.analysis.naming import method_key
from raydebias.analysis.results import Results
from raydebias.errors import RaydebiasError, require
from raydebias.io.files import digest, write_atomically
from raydebias.outside.result_folder import rebuild_report, require_name, study_in
from raydebias.record import display_names, imported
from raydebias.record.lock import writing_to
from raydebias.train.setting import BASELINE, ORIGINAL

# This file notes the last command, which can then be repeated although the display name that it replaced has gone.
_LAST_RENAMING = ".renamed"


def rename(folder: Path, name: str, shown: str) -> None:
    """Shows the thing called `name` as `shown`. Giving it its real name takes its display name away."""
    require_name(shown)
    require(study_in(folder) or imported.has_any(folder), f"{folder} holds no study and no import.")
    last_renaming = folder / _LAST_RENAMING
    this_renaming = digest([name, shown])
    with writing_to(folder):
        results = results_of(folder)
        is_method = name in _methods(results)
        if is_method:
            _rename_method(results, name, shown)
            if len(results.named(name)) != 1:  # a method's only configuration takes the name too
                rebuild_report(folder)
                return
        is_repeat = last_renaming.is_file() and last_renaming.read_text() == this_renaming
        try:
            key = _key_of(results, name)
        except RaydebiasError:
            if not is_repeat:
                raise
            key = _key_of(results, shown)
        _require_free(results, key, shown)
        write_atomically(last_renaming, this_renaming)
        restores_method = is_method and shown == name
        _save_display_name(results, key, key if restores_method else shown)
        rebuild_report(folder)


def _methods(results: Results) -> set[str]:
    return {run.arm for run in results.study.runs} - {BASELINE, ORIGINAL} if results.study else set()


def _rename_method(results: Results, method: str, shown: str) -> None:
    others = _methods(results) - {method}
    taken = {*others, *map(results.names.method, others), BASELINE, ORIGINAL, *results.measures}
    require(shown not in taken, f"{shown!r} already names something else.")
    configs = results.named(method)
    if len(configs) == 1 and shown != method:
        _require_free(results, configs[0], shown)
    names = {key: name for key, name in display_names.load(results.folder).items() if key != method_key(method)}
    if shown != method:
        names[method_key(method)] = shown
    display_names.save(results.folder, names)


def _key_of(results: Results, name: str) -> str:
    """The key of the configuration, set or study that is meant. A real name comes before a display name."""
    if name in results.configs:
        return results.config(name)
    study_and_sets = (results.title, *results.measures)
    if name in study_and_sets:
        return name
    return next((key for key in study_and_sets if name == results.names.other(key)), None) or results.config(name)


def _require_free(results: Results, key: str, shown: str) -> None:
    trained = [run.config for run in results.study.runs] if results.study else []
    real_names = {results.title, *results.measures, *results.configs, *trained} - {key}
    labels = [results.label(config) for config in results.configs if config != key]
    shown_names = [name for other, name in {**results.names.others, **results.names.configs}.items() if other != key]
    require(shown not in (*real_names, *labels, *shown_names), f"{shown!r} already names something else.")


def _save_display_name(results: Results, key: str, shown: str) -> None:
    config = results.configs.get(key)
    stored_key = display_names.of_import(config.name) if config and config.imported else key
    stored = display_names.load(results.folder)
    names = {other: name for other, name in stored.items() if other not in (key, stored_key)}
    if shown != key:
        names[stored_key] = shown
    display_names.save(results.folder, names)
