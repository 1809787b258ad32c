"""Where everything lies in a study's folder."""

from pathlib import Path

from raydebias.io.storage import Store

# The files in a run's own folder.
PLANNED = "run.json"
RESULT = "result.json"
LOGITS = "logits.safetensors"
WEIGHTS = "model.safetensors"

_FIGURE_SUFFIXES = ("pdf", "svg", "png", "txt")


class Paths:
    """The paths of one study's files, whether or not they exist."""

    def __init__(self, folder: Path) -> None:
        # The record.
        self.manifest = folder / "study.json"
        self.runs = folder / "trials"
        self.sets = folder / "sets.parquet"
        self.generated = folder / "augmentation.parquet"
        self.model = folder / "model"
        self.bias_logits = folder / "bias_logits.safetensors"
        self.names = folder / "names.json"
        self.imported = folder / "imported"
        self.members = folder / "models.json"  # only in the folder of a study over several models
        # What a running command uses.
        self.lock = folder / ".lock"
        self.scratch = folder / ".raydebias-scratch"
        # Copies of the record for Optuna and MLflow.
        self.optuna = folder / "optuna.db"
        self.importances = folder / "importances.json"
        self.mlflow = folder / "mlflow.db"
        self.artifacts = folder / "mlartifacts"
        # The report.
        self.page = folder / "report.html"
        self.summary = folder / "frontier.json"
        self.trials = folder / "trials.csv"
        self.checklist = folder / "checklist.txt"
        self.tables = (folder / "table.md", folder / "table.tex")
        self.figures = tuple(folder / f"frontier.{suffix}" for suffix in _FIGURE_SUFFIXES)
        self.transfer = tuple(folder / f"transfer.{suffix}" for suffix in _FIGURE_SUFFIXES)

    @property
    def report(self) -> list[Path]:
        """Every file that a report may have."""
        return [self.page, self.summary, self.trials, self.checklist, *self.tables, *self.figures, *self.transfer]

    def of_run(self, run_id: str, name: str) -> Path:
        return self.runs / run_id / name


def work_store(store: Store, run_id: str) -> Store:
    """Returns the place for a run's checkpoints and progress, and for its result on the way to the driver."""
    return store / "trials" / run_id / "work"


def cache_store(store: Store) -> Store:
    """Returns the place for the results of steps."""
    return store / "cache"


def step_work_store(store: Store, key: str) -> Store:
    """Returns the place for the checkpoints of a step that is not a run."""
    return cache_store(store) / "unfinished-steps" / key
