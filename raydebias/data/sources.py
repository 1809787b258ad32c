"""Fetches a named data set, from a data folder or from its publisher."""

import logging
import ssl
import urllib.error
import urllib.request
from dataclasses import replace
from pathlib import Path

from raydebias.data import generated
from raydebias.data.formats import from_dataset
from raydebias.data.pairs import Layout, Pairs, pairs_of, read_pairs
from raydebias.data.published import PUBLISHED, Download, Hub
from raydebias.data.tables import RARER_SUFFIXES, SUFFIXES, checked
from raydebias.errors import RaydebiasError, cause_of, require

CONNECT_SECONDS = 5
GENERATED = {f"generated/{split}": split for split in generated.SPLIT_ROWS}


def load_named(name: str, data_dir: Path | None) -> Pairs:
    if name in GENERATED:
        return generated.generate(GENERATED[name])
    origin, layout, name = PUBLISHED[name].origin, PUBLISHED[name].layout, PUBLISHED[name].file or name
    if data_dir is not None:
        return replace(read_pairs(_in_folder(name, data_dir), layout), source=f"data folder: {name}")
    advice = f"Save it as DIR/{name}.parquet (or .jsonl, .csv, .tsv) and pass --data-dir DIR."
    if origin is None:
        raise RaydebiasError(f"{name} has no pinned public source. {advice}")
    try:
        return load_hub(origin, layout) if isinstance(origin, Hub) else download(origin, layout)
    except RaydebiasError as error:
        raise RaydebiasError(f"{error} {advice}") from error


def _in_folder(name: str, data_dir: Path) -> Path:
    def ending_in(suffixes: tuple[str, ...]) -> list[Path]:
        return [path for suffix in suffixes if (path := data_dir / f"{name}{suffix}").is_file()]

    found = ending_in(SUFFIXES) or ending_in(RARER_SUFFIXES)  # a download often lies beside its unpacked copy
    require(found, f"--data-dir {data_dir} has no {name} file ending in {', '.join(SUFFIXES + RARER_SUFFIXES)}.")
    require(len(found) == 1, f"{' and '.join(map(str, found))} could each be {name}. Keep one.")
    return found[0]


def download(origin: Download, layout: Layout) -> Pairs:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, 60))
    cache, unzip = pooch.os_cache("raydebias"), pooch.Unzip([origin.member]) if origin.member else None
    try:
        found = pooch.retrieve(origin.url, origin.checksum, path=cache, downloader=fetch, processor=unzip)
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot download {origin.url} ({cause_of(error)}).") from error
    return replace(read_pairs(Path(found[0] if unzip else found), layout), source=origin.url)


def load_hub(origin: Hub, layout: Layout) -> Pairs:
    import datasets
    import huggingface_hub

    source = f"hub: {origin.name}@{origin.revision or 'main'}, {origin.split}"
    # Offline, `datasets` reads its cache at once; otherwise it retries a dead network for minutes.
    offline = not Path(origin.name).is_dir() and not hub_answers()
    before = datasets.config.HF_HUB_OFFLINE, huggingface_hub.constants.HF_HUB_OFFLINE
    if offline:
        datasets.config.HF_HUB_OFFLINE = huggingface_hub.constants.HF_HUB_OFFLINE = True
    try:
        loaded = datasets.load_dataset(origin.name, origin.config, split=origin.split, revision=origin.revision)
    except Exception as error:  # `datasets` has no common exception class
        cause = "the hub cannot be reached, and there is no cached copy" if offline else cause_of(error)
        raise RaydebiasError(f"Cannot load {origin.name} from the Hugging Face hub ({cause}).") from error
    finally:
        datasets.config.HF_HUB_OFFLINE, huggingface_hub.constants.HF_HUB_OFFLINE = before
    wanted = layout.wanted()
    return pairs_of(checked(from_dataset(source, loaded, wanted), wanted), layout)


def hub_answers() -> bool:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return False
    try:
        urllib.request.urlopen(
            urllib.request.Request(constants.ENDPOINT, method="HEAD"), timeout=CONNECT_SECONDS
        ).close()
    except urllib.error.HTTPError:
        return True
    except OSError as error:
        # Python may lack the certificates that the hub's own client carries, as python.org's macOS build does.
        return isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
    return True
