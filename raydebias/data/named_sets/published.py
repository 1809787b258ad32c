"""The named data sets: where each is published, and how it is read and scored. docs/data.md gives the credits."""

from dataclasses import dataclass, field

from raydebias.data.read.layout import Layout


@dataclass(frozen=True)
class Hub:
    """A split of a data set on the Hugging Face hub."""

    name: str
    split: str
    revision: str | None = None
    config: str | None = None


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    member: str | None = None  # the file to read, in a zip archive


@dataclass(frozen=True)
class Published:
    """What is known of a named set without reading it."""

    origin: Hub | Download | None  # None where there is no dependable public copy
    rows: int | None  # labelled rows in the full split, to flag a subset
    held_out: bool = False  # a test split, on which nothing may be selected
    layout: Layout = field(default_factory=Layout)
    metric: str = "accuracy"  # by which it counts among other sets
    no_development_split: bool = False  # then its _select part is one, and pairs that share a sentence stay together
    file: str | None = None  # the named set whose file it reads in a data folder, if not its own


def _snli(split: str) -> Hub:
    return Hub("stanfordnlp/snli", split, "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b")


def _mnli(split: str) -> Hub:
    return Hub("nyu-mll/multi_nli", split, "da70db2af9d09693783c3320c4249840212ee221")


def _anli(split: str, rows: int) -> Published:
    origin = Hub("facebook/anli", split, "8e4813d81f46d313dac7892e1c28076917cfcdf9")
    return Published(origin, rows, held_out=split.startswith("test"))


def _mnli_groups(split: str, rows: int) -> Published:
    """MNLI in the groups of Sagawa et al. 2020: by label, and by whether the hypothesis has a negation."""
    layout = Layout(group_by=("label", "negation"), cues={"negation": ("nobody", "no", "never", "nothing")})
    return Published(_mnli(split), rows, layout=layout, file=f"mnli/{split}")


def _cad(split: str, sha256: str) -> Download:
    return _github(f"{_CAD}/NLI/revised_combined/{split}.tsv", sha256)


def _imdb(part: str, sha256: str, rows: int) -> Published:
    origin = _github(f"{_CAD}/sentiment/{part}.tsv", sha256)
    return Published(origin, rows, held_out=part.endswith("test"), layout=Layout(text="Text", label="Sentiment"))


def _github(path: str, sha256: str, member: str | None = None) -> Download:
    return Download(f"{_GITHUB}/{path}", f"sha256:{sha256}", member)


def _challenge(
    origin: Hub | Download, rows: int, layout: Layout | None = None, metric: str = "balanced_accuracy"
) -> Published:
    return Published(origin, rows, held_out=True, layout=layout or Layout(), metric=metric, no_development_split=True)


_GITHUB = "https://raw.githubusercontent.com"
_CAD = "acmi-lab/counterfactually-augmented-data/6f232a1d2a11462a30ce08fb4825b734ab30828e"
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
    "mnli_groups/train": _mnli_groups("train", 392_702),
    "mnli_groups/validation_matched": _mnli_groups("validation_matched", 9_815),
    "mnli_groups/validation_mismatched": _mnli_groups("validation_mismatched", 9_832),
    "wanli/train": Published(
        Hub("alisawuffles/WANLI", "train", "61c95318fd71c55b6ba355d76253254615f387ec"),
        102_885,
        layout=Layout(label="gold"),
    ),
    "fever/train": Published(None, None),
    "fever/validation": Published(None, 16_664),
    "fever/symmetric": Published(_SYMMETRIC, 717, held_out=True),
    "fever/symmetric_v2_dev": Published(_SYMMETRIC_V2_DEV, 708),
    "fever/symmetric_v2_test": Published(_SYMMETRIC_V2_TEST, 712, held_out=True),
    "fm2/test": Published(None, 1_380, held_out=True),  # its publisher's file has the evidence as a list of records
    "scitail/test": Published(
        Hub("allenai/scitail", "test", "0cc4353235b289165dfde1c7c5d1be983f99ce44", "tsv_format"),
        2_126,
        held_out=True,
        layout=Layout(label_names={"entails": "entailment", "neutral": "non-entailment"}),
        metric="balanced_accuracy",
    ),
    "breaking_nli/test": _challenge(
        _github(
            "BIU-NLP/Breaking_NLI/8a7658c1ce6b732f4e8af3b06560f1a13b8b18b0/breaking_nli_dataset.zip",
            "b209e8d4ab15bcd8a5fc76be1c70452e4e253a92eaccb1c66c0b1b973e445371",
            "data/dataset.jsonl",
        ),
        8_193,
        Layout(by=("category",)),
        "balanced_two_way",  # it has too few neutral pairs to give them a third of the score
    ),
    "cad/train": Published(_cad("train", "054a8cf808bcd4a5b3a849eba4e6c1fb49f2f789e3a0f88d21e05f3f38fa5428"), 6_664),
    "cad/validation": Published(_cad("dev", "ff7d6d40a26c5bca5b9d9030db14000a42fbf5bc8a0e6d0d86cc9b378198eb88"), 800),
    "cad/test": Published(
        _cad("test", "e5a3e55f7df0319decbb34dfa8ab4a4820be1b5ae4af9ee54aeaba539b9636f5"), 1_600, held_out=True
    ),
    "cad_imdb/train": _imdb("orig/train", "adccf2763b67ddbfbd4571b7ee96c9bb689e98c4295e779151148c014b2b1050", 1_707),
    "cad_imdb/validation": _imdb("orig/dev", "d7b815d31ddc6eed7bdeb9dc78e18db88ebb22dd347cf72cc797791edfd7bab0", 245),
    "cad_imdb/test": _imdb("orig/test", "35e8fab251220685ae47f95ef86bad1fd7fa0017a6ce4afe803ab18a71ff61ff", 488),
    "cad_imdb/revised_validation": _imdb(
        "new/dev", "69f559bfbf9eb2e0545d2d2f14482a699ec81f94e2bca110e4fa15670fdf78e6", 245
    ),
    "cad_imdb/revised_test": _imdb("new/test", "28d32ca405131d87ef095109cc1764d6e917a3df63584b2f16e9465020b7f29d", 488),
    "conjnli/validation": _challenge(
        _github(
            "swarnaHub/ConjNLI/10e0515c0d1777651b5084d9cca4664ead8162a4/data/NLI/conj_dev.tsv",
            "6dc560fa1d6c0b7377c499db0b9d400761da1e54fece0d64f3f60f4e392b7545",
        ),
        623,
    ),
    "med/test": _challenge(
        _github(
            "verypluming/MED/860ba36ce95ecba9f1ebe348d3d8cf1b3cba435a/MED.tsv",
            "644d4ffc16fffabb42ab3b7b087074794cefe4c434c7f852b998f209f295d74a",
        ),
        5_382,
        Layout(label_names={"neutral": "non-entailment"}, by=("genre",)),
    ),
    "negation/snli": _challenge(
        _github(
            "mosharafhossain/negation-and-nli/e7848fb621c32ec43511a5bfc406fc9208baf4f8/"
            "data/new_benchmarks/clean_data/SNLI.txt",
            "962685f85f1580fe562b82bbb160b7d789103d62d6ed8c7444186bbe0cba92c5",
        ),
        1_500,
    ),
    "paws/test": _challenge(
        Hub("google-research-datasets/paws", "test", "161ece9501cf0a11f3e48bd356eaa82de46d6a09", "labeled_final"),
        8_000,
        Layout(label_names={"0": "non-entailment", "1": "entailment"}),
    ),
    **{
        f"anli/{part}_r{round_}": _anli(f"{part}_r{round_}", rows)
        for part in ("dev", "test")
        for round_, rows in enumerate((1_000, 1_000, 1_200), 1)
    },
}
PANEL = (
    "breaking_nli/test_test", "cad/test", "conjnli/validation_test", "med/test_test", "negation/snli_test",
    "paws/test_test",
)  # fmt: skip


_HUB_IDS = {
    name.partition("/")[0]: published.origin.name
    for name, published in PUBLISHED.items()
    if isinstance(published.origin, Hub)
}


def known_as(data_set: str) -> list[str]:
    """This package's names for the data set with that hub id, whose owner may be left out. An unknown id is kept."""
    repository = (hub_id_of(data_set) or data_set).rpartition("/")[2].lower()
    return [name for name, hub_id in _HUB_IDS.items() if repository == hub_id.rpartition("/")[2].lower()] or [data_set]


def hub_id_of(data_set: str) -> str | None:
    return _HUB_IDS.get(data_set)
