"""Where the named data sets come from: a data folder, or their publishers."""

import logging
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path

from raydebias.data import generated
from raydebias.data.formats import from_dataset
from raydebias.data.pairs import Layout, Pairs, pairs_of, read_pairs
from raydebias.data.tables import RARER_SUFFIXES, SUFFIXES, checked
from raydebias.errors import RaydebiasError, cause_of, require

CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Hub:
    name: str
    split: str
    revision: str | None = None
    config: str | None = None


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str


@dataclass(frozen=True)
class Published:
    origin: Hub | Download | None  # None: there is no dependable public copy
    rows: int | None  # labelled rows in the full split, to flag a subset
    held_out: bool = False  # a test split, on which nothing may be selected


def _snli(split: str) -> Hub:
    return Hub("stanfordnlp/snli", split, "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b")


def _mnli(split: str) -> Hub:
    return Hub("nyu-mll/multi_nli", split, "da70db2af9d09693783c3320c4249840212ee221")


_GITHUB = "https://raw.githubusercontent.com"
_SNLI_HARD = Download(
    "https://nlp.stanford.edu/projects/snli/snli_1.0_test_hard.jsonl", "md5:75430b13d2a95c752935cb993d00d7fb"
)
_HANS = Download(
    f"{_GITHUB}/tommccoy1/hans/7299f6f657089ce06a0f98e7e81f8d0f5b7741ce/heuristics_evaluation_set.txt",
    "sha256:c55b62feef9913070e88f38938dc2492018c945ac81f70139346472494124e79",
)
_FEVER_SYMMETRIC = f"{_GITHUB}/TalSchuster/FeverSymmetric/fa25d17e73ea0694edc78133ec654b9f32f6db73"
_SYMMETRIC = Download(
    f"{_FEVER_SYMMETRIC}/symmetric_v0.1/fever_symmetric_generated.jsonl",
    "sha256:83a4aac042192ebc159b4478dc5316f9e25094e41ddc97c3b1cea825ad2943eb",
)
_SYMMETRIC_V2_DEV = Download(
    f"{_FEVER_SYMMETRIC}/symmetric_v0.2/fever_symmetric_dev.jsonl",
    "sha256:1d43d016da9264de2139cd10edd459ffbeac84f1fd85d60b70ab6ef63d283f81",
)
_SYMMETRIC_V2_TEST = Download(
    f"{_FEVER_SYMMETRIC}/symmetric_v0.2/fever_symmetric_test.jsonl",
    "sha256:b2ff560615bd3337c858bc5b09256d04f39aaa034aaae2351bb2d6345c110f83",
)
PUBLISHED = {
    "snli/train": Published(_snli("train"), 549_367),
    "snli/validation": Published(_snli("validation"), 9_842),
    "snli/test": Published(_snli("test"), 9_824, held_out=True),
    "snli/hard": Published(_SNLI_HARD, 3_261, held_out=True),
    "hans/evaluation": Published(_HANS, 30_000, held_out=True),
    "mnli/train": Published(_mnli("train"), 392_702),
    "mnli/validation_matched": Published(_mnli("validation_matched"), 9_815),
    "mnli/validation_mismatched": Published(_mnli("validation_mismatched"), 9_832),
    "fever/train": Published(None, None),
    "fever/validation": Published(None, 16_664),
    "fever/symmetric": Published(_SYMMETRIC, 717, held_out=True),
    "fever/symmetric_v2_dev": Published(_SYMMETRIC_V2_DEV, 708),
    "fever/symmetric_v2_test": Published(_SYMMETRIC_V2_TEST, 712, held_out=True),
}
GENERATED = {f"generated/{split}": split for split in generated.SPLIT_ROWS}


def load_named(name: str, data_dir: Path | None) -> Pairs:
    if name in GENERATED:
        return generated.generate(GENERATED[name])
    if data_dir is not None:
        return replace(read_pairs(_in_folder(name, data_dir)), source=f"data folder: {name}")
    origin = PUBLISHED[name].origin
    advice = f"Save it as DIR/{name}.parquet (or .jsonl, .csv, .tsv) and pass --data-dir DIR."
    if origin is None:
        raise RaydebiasError(f"{name} has no pinned public source. {advice}")
    try:
        return load_hub(origin, Layout()) if isinstance(origin, Hub) else download(origin)
    except RaydebiasError as error:
        raise RaydebiasError(f"{error} {advice}") from error


def _in_folder(name: str, data_dir: Path) -> Path:
    def ending_in(suffixes: tuple[str, ...]) -> list[Path]:
        return [path for suffix in suffixes if (path := data_dir / f"{name}{suffix}").is_file()]

    found = ending_in(SUFFIXES) or ending_in(RARER_SUFFIXES)  # a download often lies beside its unpacked copy
    require(found, f"--data-dir {data_dir} has no {name} file ending in {', '.join(SUFFIXES + RARER_SUFFIXES)}.")
    require(len(found) == 1, f"{' and '.join(map(str, found))} could each be {name}. Keep one.")
    return found[0]


def download(origin: Download) -> Pairs:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, 60))
    try:
        path = pooch.retrieve(origin.url, origin.checksum, path=pooch.os_cache("raydebias"), downloader=fetch)
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot download {origin.url} ({cause_of(error)}).") from error
    return replace(read_pairs(Path(path)), source=origin.url)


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
