"""Fetches a named data set, from a data folder or from its publisher."""

import logging
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from raydebias.data.named_sets import generated
from raydebias.data.named_sets.published import PUBLISHED, Download, Hub
from raydebias.data.pairs import Pairs, pairs_of
from raydebias.data.read.any_file import RARER_SUFFIXES, SUFFIXES, checked, read_table
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles
from raydebias.data.read.layout import Layout
from raydebias.data.read.limits import Limits
from raydebias.data.read.typed_formats import from_dataset
from raydebias.errors import RaydebiasError, cause_of, require

CONNECT_SECONDS = 5
GENERATED = {f"generated/{split}": split for split in generated.SPLIT_ROWS}


def load_named(name: str, data_dir: Path | None, also: Sequence[str] = ()) -> Pairs:
    """A built-in set, with those columns of `also` that it has."""
    if name in GENERATED:
        return generated.generate(GENERATED[name])
    origin = PUBLISHED[name].origin
    layout = PUBLISHED[name].layout
    name = PUBLISHED[name].file or name
    if data_dir is not None:
        path = _in_folder(name, data_dir)
        try:
            pairs = _pairs(partial(read_table, path), layout, also, or_usual=True)
        except RaydebiasError as error:
            raise RaydebiasError(
                f"{error} No option changes how the named set {name} is read, so mend its file, or give that by "
                "its path."
            ) from error
        return replace(pairs, source=f"data folder: {name}")
    advice = f"Save it as DIR/{name}.parquet (or .jsonl, .csv, .tsv) and pass --data-dir DIR."
    if origin is None:
        raise RaydebiasError(f"{name} has no pinned public source. {advice}")
    try:
        return load_hub(origin, layout, also) if isinstance(origin, Hub) else download(origin, layout, also)
    except RaydebiasError as error:
        raise RaydebiasError(f"{error} {advice}") from error


def _pairs(
    read: Callable[[ColumnRoles], FileTable], layout: Layout, also: Sequence[str], or_usual: bool = False
) -> Pairs:
    wanted = layout.wanted(or_usual=or_usual)
    table = read(replace(wanted, optional={**wanted.optional, **{f"by {name}": (name,) for name in also}}))
    present = [name for name in also if f"by {name}" in table.headings]
    return pairs_of(table, replace(layout, by=(*layout.by, *present)))


def _in_folder(name: str, data_dir: Path) -> Path:
    def ending_in(suffixes: tuple[str, ...]) -> list[Path]:
        return list(filter(Path.is_file, (data_dir / f"{name}{suffix}" for suffix in suffixes)))

    paths = ending_in(SUFFIXES) or ending_in(RARER_SUFFIXES)  # a download often lies beside its unpacked copy
    require(paths, f"--data-dir {data_dir} has no {name} file ending in {', '.join(SUFFIXES + RARER_SUFFIXES)}.")
    require(len(paths) == 1, f"{' and '.join(map(str, paths))} could each be {name}. Keep one.")
    return paths[0]


def download(origin: Download, layout: Layout, also: Sequence[str] = ()) -> Pairs:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, 60))
    cache = pooch.os_cache("raydebias")
    unzip = pooch.Unzip([origin.member]) if origin.member else None
    try:
        fetched = pooch.retrieve(origin.url, origin.checksum, path=cache, downloader=fetch, processor=unzip)
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot download {origin.url} ({cause_of(error)}).") from error
    path = Path(fetched[0] if unzip else fetched)
    return replace(_pairs(partial(read_table, path), layout, also), source=origin.url)


def load_hub(origin: Hub, layout: Layout, also: Sequence[str] = ()) -> Pairs:
    import datasets
    import huggingface_hub

    source = f"hub: {origin.name}@{origin.revision or 'main'}, {origin.split}"
    # Offline, `datasets` reads its cache at once; otherwise it retries a dead network for minutes.
    offline = not Path(origin.name).is_dir() and not hub_answers()
    earlier_settings = datasets.config.HF_HUB_OFFLINE, huggingface_hub.constants.HF_HUB_OFFLINE
    if offline:
        datasets.config.HF_HUB_OFFLINE = huggingface_hub.constants.HF_HUB_OFFLINE = True
    try:
        loaded = datasets.load_dataset(origin.name, origin.config, split=origin.split, revision=origin.revision)
    except Exception as error:  # `datasets` has no common exception class
        cause = "the hub cannot be reached, and there is no cached copy" if offline else cause_of(error)
        raise RaydebiasError(f"Cannot load {origin.name} from the Hugging Face hub ({cause}).") from error
    finally:
        datasets.config.HF_HUB_OFFLINE, huggingface_hub.constants.HF_HUB_OFFLINE = earlier_settings
    _require_revision(origin, [Path(file["filename"]).parent.name for file in loaded.cache_files], offline)
    return _pairs(lambda wanted: checked(from_dataset(source, loaded, wanted, Limits(source)), wanted), layout, also)


def _require_revision(origin: Hub, commits: list[str], offline: bool) -> None:
    """Refuses a copy of another revision.

    Where the hub fails, `datasets` takes its newest cached copy, of any revision. It names that folder by commit.
    """
    if origin.revision in (None, "main") or Path(origin.name).is_dir():
        return
    if offline or re.fullmatch("[0-9a-f]{40}", str(origin.revision)):
        require(
            commits and all(commit.startswith(str(origin.revision)) for commit in commits),
            f"Cannot load revision {origin.revision} of {origin.name}: the hub cannot be reached, and the newest "
            f"cached copy is of commit {', '.join(sorted(set(commits)))}. Run the command once with a network.",
        )


def hub_answers() -> bool:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return False
    try:
        request = urllib.request.Request(constants.ENDPOINT, method="HEAD")
        urllib.request.urlopen(request, timeout=CONNECT_SECONDS).close()
    except urllib.error.HTTPError:
        return True
    except OSError as error:
        # Python may lack the certificates that the hub's own client carries, as python.org's macOS build does.
        return isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
    return True
