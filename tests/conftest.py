import functools
import os
import shutil
from unittest import mock

import filelock
import pytest
import threadpoolctl
import torch
from support import DATA, FEW_ROWS, QUICK, WHOLE_ROWS, serial

from raydebias.cli import collect_garbage_less_often
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets import generated as generated_task
from raydebias.data.named_sets import sources
from raydebias.data.named_sets.generated import generate
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.tracking import mirror
from raydebias.train.inputs import prepare_inputs

# Two test processes share two cores, so further threads would only spin.
os.environ["OMP_NUM_THREADS"] = "1"
threadpoolctl.threadpool_limits(1)
torch.set_num_threads(1)
collect_garbage_less_often()

LONG_FOLDERS = ("e2e", "train", "record", "audit", "plan")


def pytest_collection_modifyitems(items):
    """The long files come first, so that both test processes end together."""
    places = {folder: place for place, folder in enumerate(LONG_FOLDERS)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could show the difference."""
    with mock.patch("os.fsync", lambda _: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def empty_working_folder(tmp_path_factory):
    """A study without --out opens runs/NAME, and the checkout's may be the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        if DATA:
            patch.setenv("RAYDEBIAS_DATA", str(DATA))
        patch.chdir(tmp_path_factory.mktemp("working"))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_data_and_trials():
    """The generated task is scored on fewer rows, the real sets are read once, and a dry run's trial is brief."""
    read, make = sources.load_named, generated_task.generate
    real = functools.cache(read)
    made = functools.cache(lambda split, rows: make(split))

    def load_named(name, data_dir, also=()):
        if name in sources.GENERATED:
            return made(split := sources.GENERATED[name], generated_task.SPLIT_ROWS[split])
        return real(name, data_dir, tuple(also)) if DATA and data_dir == DATA else read(name, data_dir, also)

    with (
        mock.patch.dict(generated_task.SPLIT_ROWS, FEW_ROWS),
        mock.patch("raydebias.data.catalogue.load_named", load_named),
        mock.patch("raydebias.execution.worker_checks._TIMED_SECONDS", 0.1),
    ):
        yield


@pytest.fixture
def whole_sets():
    """For folders that another process writes."""
    with mock.patch.dict(generated_task.SPLIT_ROWS, WHOLE_ROWS):
        yield


@pytest.fixture(scope="session", autouse=True)
def one_schema_migration(tmp_path_factory):
    """MLflow takes seconds to create a database, so later studies in this process get a copy of the first, empty."""
    empty, prepare = tmp_path_factory.mktemp("empty") / "mlflow.db", mirror.prepare_database

    def from_a_copy(paths):
        new = not (os.environ.get("MLFLOW_TRACKING_URI") or paths.mlflow.exists())
        if new and empty.exists():
            shutil.copy(empty, paths.mlflow)
        artifacts = prepare(paths)
        if new and not empty.exists():
            shutil.copy(paths.mlflow, empty)
        return artifacts

    with mock.patch.object(mirror, "prepare_database", from_a_copy):
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not DATA:
        pytest.skip("needs real data: set RAYDEBIAS_DATA")
    return DATA


@pytest.fixture(scope="session")
def generated():
    """Inputs and tokenizer for a small model on the generated task."""
    train = generate("train")
    start, tokenizer = load_start(ModelConfig("scratch", dropout=0, max_length=32), NLI_LABELS, train)
    bias_models = ["hypothesis", "bow", "overlap", "hypothesis_ngrams"]
    return prepare_inputs(start, tokenizer, NLI_LABELS, train, generate("validation"), bias_models), tokenizer


@pytest.fixture(scope="session")
def study(tmp_path_factory, worker_id):
    """A finished study that tests only read. Whichever test process needs it first makes it for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "demo"
    with filelock.FileLock(folder.with_suffix(".lock")), pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        if not folder.with_suffix(".log").exists():
            serial(folder, *QUICK, figure=True, tracked=True)
    return folder
