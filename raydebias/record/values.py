"""What study.json and a run's files hold. They are checked once, when read."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from raydebias.data.objective import Objective
from raydebias.data.shortcuts.edit_check import EditCheck
from raydebias.models.config import ModelConfig
from raydebias.spec.fields import StudySpec
from raydebias.train.rows import Sizes
from raydebias.train.setting import Setting

FORMAT_VERSION = 4
PROBE = "probe"  # the single words of `probe: true`, scored like a set
_OPTIONAL_KEYS = (  # study.json leaves these out where they do not apply
    "classes", "by", "kinds", "in_training", "near_added", "left_out", "drawn_from", "groups", "augmentation",
    "further", "tokens", "bias_rows_hash", "edit_check",
)  # fmt: skip


class Stage(StrEnum):
    SEARCH = "search"
    CONFIRM = "confirm"
    ABLATE = "ablate"  # one setting is varied alone. These runs choose nothing


class Origin(StrEnum):
    """Why a run is in the study."""

    ORIGINAL = "original"
    BASELINE = "baseline"
    GRID = "grid"
    DEFAULT = "default"  # a method's first trial
    SAMPLED = "sampled"
    DEEPER = "deeper"  # a good trial again, with more layers
    INTERPOLATED = "interpolated"
    COMBINED = "combined"  # the best loss, on the best added rows
    TWIN = "twin"  # the best run's training again, with the usual loss in place of its own
    CONFIRM = "confirm"
    ABLATION = "ablation"


class Status(StrEnum):
    UNFINISHED = "unfinished"
    COMPLETE = "complete"
    FAILED = "failed"
    STOPPED = "stopped"  # it lost a race


@dataclass(frozen=True)
class Split:
    """What a study records of one set of rows."""

    source: str
    rows: int
    full_rows: int | None  # in the whole set, where that is known
    subset: bool
    unlabelled: int
    labels: dict[str, int]  # the rows of each label
    hash: str
    classes: dict[str, tuple[str, ...]] | None = None  # the labels that count as each class. Only a scored set has them
    by: tuple[str, ...] | None = None  # the columns by which its scores are broken down
    kinds: dict[str, int] | None = None  # the added pairs from each transformation, and each set that is mixed in
    in_training: int | None = None  # a scored set's pairs that are training pairs too
    near_added: int | None = None  # a scored set's pairs that have a sentence of an added pair
    left_out: tuple[int, ...] | None = None  # its rows that count towards no score, though their logits are stored
    drawn_from: int | None = None  # the rows that were read, before any sampling
    groups: dict[str, int] | None = None  # the rows of each group
    tokens: str | None = None  # a hash of the rows as the model reads them


@dataclass(frozen=True)
class StartingModel:
    """What a study records of the model that its runs start from."""

    commit: str | None
    hash: str  # of its weights
    template: str = ""  # empty where the tokenizer joins the texts its own way
    outputs: tuple[str, ...] | None = None  # the labels of a trained head that is kept, in order. None if unknown
    trained_on: tuple[str, ...] = ()  # the data sets that its card or the study file names
    config: dict[str, Any] = field(default_factory=dict)  # the values of its config.json that can change a result
    lists_its_rows: bool = False  # it lists all the rows that it was trained on, so that none of them is scored


@dataclass(frozen=True)
class Conventions:
    """The defaults under which a study began. It keeps them, so that its later runs compare with its first."""

    scores_as_it_trains: bool = False  # scored rows are cut at model.max_length, and special tokens' names are text
    head_labels: tuple[str, ...] = ()  # stands for model.labels, where the study file does not give that
    restraints_are_off: bool = False  # a grid entry that names no penalty or early stopping ran without them


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The contents of study.json: all that a study records apart from its runs."""

    format_version: int = FORMAT_VERSION
    id: str
    spec: StudySpec
    source: str  # the study's name or file, as it was asked for
    source_hash: str | None  # of that file's values, which shows when a shipped study has changed
    search_runs: int
    least_trials: int = 0  # the search.trials that gives the arms which were added later their share
    grid_configs: tuple[str, ...] = ()  # the grid's names, since the search may have run one before it was listed
    labels: tuple[str, ...]
    generated: bool  # whether the training set is the generated task
    splits: dict[str, Split]
    augmentation: Split | None = None
    imitated: tuple[str, ...] = ()  # the data sets that its transformations say they imitate
    reads_groups: tuple[str, ...] = ()  # the methods and bias models that train with groups or shortcut columns
    further: Split | None = None  # the rows after the training sample, for second stages and controls
    bias_rows_hash: str | None = None  # of the rows that frozen bias models are fitted on
    edit_check: EditCheck | None = None  # what the edit of data.shortcut leaves behind
    warnings: tuple[str, ...]
    model: StartingModel
    conventions: Conventions = Conventions()
    has_original: bool = False  # the checkpoint is trained for the task, and is scored untouched
    meanings: dict[str, str] = field(default_factory=dict)  # of methods' parameters, by METHOD.NAME
    method_versions: dict[str, int | str]
    code: dict[str, str]  # the tag that run ids hold for each method, bias model and transformation
    source_hashes: dict[str, str] = field(default_factory=dict)  # of their modules' syntax trees
    changed_code: tuple[str, ...] = ()  # the built-in parts that another commit edited while the study ran
    versions: dict[str, str | None]  # of Python, the libraries and the commit
    earlier_versions: tuple[dict[str, str | None], ...] = ()
    profile: str
    precision: str
    hardware: dict[str, str]
    command: str

    @property
    def as_started(self) -> ModelConfig:
        """The options that load the runs' starting model, whatever the hub or the default template is now."""
        return replace(self.resumed(self.spec.model), revision=self.model.commit)

    def resumed(self, model: ModelConfig) -> ModelConfig:
        """Gives a model's options the template and the head that the study's runs had."""
        labels = model.labels or self.conventions.head_labels or self.spec.model.labels
        return replace(model, template=self.model.template, labels=labels)

    @property
    def tokenizer_options(self) -> dict[str, Any]:
        """The tokenizer's arguments for scoring, where they are not its own."""
        if not self.conventions.scores_as_it_trains:
            return {}
        return {"max_length": self.spec.model.max_length, "split_special_tokens": True}

    @property
    def edit_is_unchecked(self) -> bool:
        """Whether the study edits a shortcut, and nothing has looked for what that edit leaves behind."""
        return bool(self.spec.data.shortcut) and self.edit_check is None

    @property
    def added_kinds(self) -> dict[str, int]:
        """The number of added pairs from each transformation and each set that is mixed in."""
        return (self.augmentation and self.augmentation.kinds) or {}

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.splits[self.spec.data.train].rows, self.added_kinds)

    @property
    def mixed_sets(self) -> list[str]:
        return [name for name in self.added_kinds if name in self.splits]

    def as_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_unset_keys)


def _without_unset_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value is not None or key not in _OPTIONAL_KEYS}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a worker reports of a run."""

    seconds: float = 0.0
    workers: int = 1
    hardware: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curve: list[dict[str, int | float]] = field(default_factory=list)
    resumed_at: list[int] = field(default_factory=list)
    rungs: list[list[float]] = field(default_factory=list)  # its two selection scores, part of the way through a race
    exportable: bool = True  # false where the method's last step lies outside the network


@dataclass(frozen=True, kw_only=True)
class Run(Outcome):
    """One setting on one seed, with its outcome so far."""

    run_id: str
    number: int  # its place in the order of starting
    stage: Stage
    origin: Origin
    config: str  # the name under which its setting is shown
    setting: Setting
    recipe: dict[str, int | float]  # the tunable part of `train`, as it was used
    seed: int
    started: float
    status: Status = Status.UNFINISHED
    cause: str | None = None
    finished: float | None = None
    scored_by_other_weights: list[str] = field(default_factory=list)  # sets that resuming scores again

    @property
    def arm(self) -> str:
        return self.setting.arm

    @property
    def is_trial(self) -> bool:
        """Whether it counts towards its arm's share of the search."""
        return self.origin in (Origin.BASELINE, Origin.DEFAULT, Origin.SAMPLED)

    def reset(self) -> "Run":
        """Returns the run as it was before it started."""
        return replace(self, **vars(Outcome()), status=Status.UNFINISHED, cause=None, finished=None)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"setting": self.setting.values()}

    def accuracy(self, set_name: str) -> float:
        return self.metrics[f"{set_name}/accuracy"]

    def score(self, objective: Objective) -> float:
        return objective.of(self.metrics)

    def has_score(self, set_name: str) -> bool:
        return f"{set_name}/accuracy" in self.metrics
