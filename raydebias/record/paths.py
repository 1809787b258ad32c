"""Where everything lies in a study's folder."""

from pathlib import Path

from raydebias.io.storage import Store

PLANNED, RESULT, LOGITS, WEIGHTS = "run.json", "result.json", "logits.safetensors", "model.safetensors"


class Paths:
    def __init__(self, folder: Path) -> None:
        self.manifest, self.lock, self.runs = folder / "study.json", folder / ".lock", folder / "trials"
        self.sets, self.generated = folder / "sets.parquet", folder / "augmentation.parquet"
        self.model, self.scratch, self.members = folder / "model", folder / ".raydebias-scratch", folder / "models.json"
        self.bias_logits = folder / "bias_logits.safetensors"
        self.optuna, self.importances = folder / "optuna.db", folder / "importances.json"
        self.mlflow, self.artifacts = folder / "mlflow.db", folder / "mlartifacts"
        self.page, self.summary, self.trials = folder / "report.html", folder / "frontier.json", folder / "trials.csv"
        self.tables = folder / "table.md", folder / "table.tex"
        self.figures = tuple(folder / f"frontier.{kind}" for kind in ("pdf", "svg", "png", "txt"))
        self.transfer = tuple(folder / f"transfer.{kind}" for kind in ("pdf", "svg", "png", "txt"))
        self.checklist, self.names, self.imported = folder / "checklist.txt", folder / "names.json", folder / "imported"

    @property
    def report(self) -> list[Path]:
        """Every file that a report may have."""
        return [self.page, self.summary, self.trials, self.checklist, *self.tables, *self.figures, *self.transfer]

    def of_run(self, run_id: str, name: str) -> Path:
        return self.runs / run_id / name


def work_store(store: Store, run_id: str) -> Store:
    """A run's checkpoints and progress, and its result on the way to the driver."""
    return store / "trials" / run_id / "work"


def cache_store(store: Store) -> Store:
    return store / "cache"


def step_work_store(store: Store, key: str) -> Store:
    """As `work_store`, for a step that is no run."""
    return cache_store(store) / "unfinished-steps" / key
