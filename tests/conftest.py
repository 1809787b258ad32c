import shutil

import filelock
import pytest
import torch
from support import DATA, QUICK, serial

from raydebias.data.generated import generate
from raydebias.data.pairs import NLI_LABELS
from raydebias.models.config import ModelConfig
from raydebias.models.loading import load_start
from raydebias.train.inputs import prepare_inputs

torch.set_num_threads(1)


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
            serial(folder, *QUICK)
    return folder


@pytest.fixture(scope="session")
def mlflow_store(study, tmp_path_factory):
    return shutil.copy(study / "mlflow.db", tmp_path_factory.mktemp("mlflow"))


@pytest.fixture
def shared_mlflow(mlflow_store, tmp_path, monkeypatch):
    """One real store for many small studies, since creating one takes longer than they do."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{mlflow_store}")
    monkeypatch.chdir(tmp_path)  # its artifacts go to the working folder
