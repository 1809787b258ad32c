"""Sources, splits and label sets."""

import gzip
import hashlib
import http.server
import io
import json
import os
import shutil
import ssl
import subprocess
import threading
import urllib.error
import zipfile
from collections import Counter
from pathlib import Path
from unittest import mock

import datasets
import numpy as np
import pytest
from arrays import scorer_of
from support import STUDY, as_json, free_port, refusal

from raydebias import RaydebiasError
from raydebias.analysis.scores import Scorer
from raydebias.data.catalogue import Catalogue
from raydebias.data.labels import FEVER_LABELS, NLI_LABELS
from raydebias.data.leaks import find_leaks
from raydebias.data.named_sets import sources
from raydebias.data.named_sets.generated import generate
from raydebias.data.named_sets.published import PUBLISHED, Download, Published
from raydebias.data.pairs import Pairs
from raydebias.data.read.layout import Layout
from raydebias.data.spec import Axis, DataSpec, OwnSet
from raydebias.data.task import eval_set, load_task
from raydebias.io.files import to_json_lines

BODY = to_json_lines(generate("validation").records()).encode()
with zipfile.ZipFile(ZIPPED := io.BytesIO(), "w") as archive:
    archive.writestr("data/README.txt", "Not the pairs")
    archive.writestr("data/pairs.jsonl", BODY)
BODIES = {"/page.jsonl": b"<html>Sign in</html>", "/good.zip": ZIPPED.getvalue()}


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = BODIES.get(self.path, BODY)
        self.send_response(403 if "forbidden" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if "half" in self.path else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def at(name, member=None):
            checksum = hashlib.sha256(BODIES.get(f"/{name}", BODY) if member else BODY).hexdigest()
            origin = Download(f"http://127.0.0.1:{server.server_port}/{name}", checksum, member)
            monkeypatch.setitem(PUBLISHED, "snli/hard", Published(origin, None))
            return server

        yield at
        server.shutdown()


@pytest.mark.parametrize("where", [("good.jsonl",), ("good.zip", "data/pairs.jsonl")])
def test_a_download_is_checked_and_cached(publish, where, whole_sets):
    server = publish(*where)
    assert sources.load_named("snli/hard", None).digest() == generate("validation").digest()
    server.RequestHandlerClass = None
    assert len(sources.load_named("snli/hard", None)) == 1000


@pytest.mark.parametrize("name", ["forbidden.jsonl", "half.jsonl", "page.jsonl"])
def test_a_bad_download_names_the_source_and_leaves_no_file(publish, tmp_path, name):
    publish(name)
    with pytest.raises(RaydebiasError, match=f"127.0.0.1.*{name}.*--data-dir"):
        sources.load_named("snli/hard", None)
    assert not list(tmp_path.iterdir())


def test_a_hub_data_set_uses_its_own_label_names(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    table = datasets.Dataset.from_dict({"premise": list("abc"), "hypothesis": list("def"), "label": [2, -1, 0]})
    table.cast_column("label", datasets.ClassLabel(names=NLI_LABELS)).to_parquet(tmp_path / "set" / "train.parquet")
    pairs = sources.load_hub(sources.Hub(str(tmp_path / "set"), "train"), Layout())
    assert (pairs.label, pairs.unlabelled) == (["contradiction", "entailment"], 1)


def test_offline_only_the_pinned_revision_is_read_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    rows = datasets.Dataset.from_dict({"premise": ["a"], "hypothesis": ["b"], "label": ["neutral"]})
    rows.to_parquet(tmp_path / "pairs" / "train.parquet")
    built = Path(datasets.load_dataset(str(tmp_path / "pairs"), split="train").cache_files[0]["filename"]).parent
    shutil.copytree(built, tmp_path / "cache/lab___pairs/default/0.0.0" / ("a" * 40))  # as a download leaves it
    assert sources.load_hub(sources.Hub("lab/pairs", "train", "a" * 40), Layout()).label == ["neutral"]
    for other in ("b" * 40, "v2"):
        with pytest.raises(RaydebiasError, match=f"revision {other} .* cached copy is of commit a{{40}}"):
            sources.load_hub(sources.Hub("lab/pairs", "train", other), Layout())


def test_a_certificate_that_python_cannot_check_is_no_dead_network(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    for reason, answers in [(ssl.SSLCertVerificationError(), True), (ConnectionRefusedError(), False)]:
        with mock.patch("urllib.request.urlopen", side_effect=urllib.error.URLError(reason)):
            assert sources.hub_answers() is answers


def test_without_a_network_the_message_names_data_dir(tmp_path):
    env = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HOME": str(tmp_path)}
    env.pop("RAYDEBIAS_DATA", None)
    done = subprocess.run([*STUDY, "hans_sweep"], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "cannot be reached" in done.stderr and "--data-dir" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_hans_is_cut_by_subcase_and_others_by_premise(data_dir):
    catalogue = Catalogue(data_dir)
    select, test = catalogue.pairs("hans/select"), catalogue.pairs("hans/test")
    assert set(Counter(select.extra["subcase"]).values()) == {200} and len(test) == 24_000
    assert set(select.extra["id"]).isdisjoint(test.extra["id"])
    select, test = (catalogue.pairs(f"mnli/validation_matched_{cut}") for cut in ("select", "test"))
    assert len(select) + len(test) == 9815 and set(select.premise).isdisjoint(test.premise)
    assert len(catalogue.pairs("mnli/validation_mismatched_hard")) == 4530


@pytest.mark.parametrize(
    ("name", "accuracy", "halves"),
    [
        ("bert_preds.txt", 0.5480, [0.9464, 0.9932, 0.9844, 0.1640, 0.0386, 0.1612]),
        ("esim_heur_preds.txt", 0.5001, [0.9820, 0.9978, 0.9852, 0.0098, 0.0180, 0.0080]),
    ],
)
def test_score_hans_gives_the_published_figures(data_dir, tmp_path, name, accuracy, halves):
    path = data_dir / "published" / name
    scores = as_json("score", "hans", path)
    parts = [scores["by_heuristic"][name] for name in ("lexical_overlap", "subsequence", "constituent")]
    assert scores["accuracy"] == pytest.approx(accuracy, abs=5e-5) and len(scores["by_subcase"]) == 30
    assert [part[half] for half in ("entailed", "non_entailed") for part in parts] == pytest.approx(halves)
    (tmp_path / name).write_text("\n".join(path.read_text().splitlines()[:-1]))
    assert "1 of the set's 30,000 pairs are missing" in refusal("score", "hans", tmp_path / name)


def scorer(gold, labels=NLI_LABELS, collapse="argmax"):
    return Scorer(eval_set(Pairs("", gold, gold, gold), labels, {}, ()), labels, collapse)


def test_the_three_to_two_rule():
    logits, gold = np.log([[0.40, 0.35, 0.25]] * 2), ["entailment", "non-entailment"]
    by_argmax, by_sum = (scorer(gold, collapse=rule).of_logits(logits) for rule in ("argmax", "sum"))
    assert (by_argmax["entailed"], by_argmax["non_entailed"], by_argmax["degenerate"]) == (1, 0, 1)
    assert (by_sum["entailed"], by_sum["non_entailed"], by_sum["auc"]) == (0, 1, 0.5)


def test_a_label_that_the_set_lacks_is_a_wrong_answer():
    logits = np.array([[1.0, 0, 2], [0, 2, 1]])
    assert scorer(["supports", "refutes"], FEVER_LABELS).of_logits(logits)["accuracy"] == 0.5


def test_auc_equals_scikit_learns():
    from sklearn.metrics import roc_auc_score

    random = np.random.RandomState(0)
    scores, positive = random.randint(0, 9, 200), random.rand(200) < 0.3
    assert scorer_of((~positive).astype(int)).of_logits(scores[:, None] * [1.0, 0])["auc"] == pytest.approx(
        roc_auc_score(positive, scores)
    )


def own_task(tmp_path, **files):
    for name, rows in files.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sets = {f"own/{name}": OwnSet(path=str(tmp_path / f"{name}.jsonl")) for name in files}
    out_of_domain = Axis("generated/challenge_dev", "generated/challenge")
    spec = DataSpec("own/train", Axis("own/dev", "own/test"), out_of_domain, sets=sets)
    find_leaks(spec, task := load_task(spec, None), None)
    return task


def test_leaks_and_imbalance_are_reported(tmp_path):
    rows = generate("train").records()
    warnings = own_task(tmp_path, train=rows[:30] + rows[30:300:3], dev=rows[500:510], test=rows[600:700]).warnings
    assert any("training set are far from balanced" in warning for warning in warnings)
    with pytest.raises(RaydebiasError, match="shares 100 pairs with the test set"):
        own_task(tmp_path, train=rows[:30], dev=rows[600:700], test=rows[600:700])


def test_hans_is_never_trained_on(data_dir, tmp_path):
    for name in ("hans/select", "hans/test", data_dir / "hans" / "evaluation.parquet"):
        assert "trained on" in refusal("train", name, "--out", tmp_path / "model")


def test_a_sample_says_what_it_was_drawn_from(tmp_path):
    (tmp_path / "snli").mkdir()
    (tmp_path / "snli/train.jsonl.gz").write_bytes(gzip.compress(BODY))
    axes = Axis("generated/validation", "generated/test"), Axis("generated/challenge_dev", "generated/challenge")
    task = load_task(DataSpec("snli/train", *axes, train_rows=50), tmp_path)
    assert (task.drawn_from, task.full_rows["snli/train"]) == ({"snli/train": 1000}, 549_367)


def test_a_label_that_the_study_lists_is_never_missing(tmp_path):
    rows = (f"story {row},b,{('NA', 'born')[row % 2]}" for row in range(200))
    (tmp_path / "a.csv").write_text("\n".join(["premise,hypothesis,label", *rows]))
    sets = {f"own/{name}": OwnSet(path=str(tmp_path / "a.csv")) for name in "abc"}
    axes = Axis("own/b_select", "own/b_test"), Axis("own/c_select", "own/c_test")
    task = load_task(DataSpec("own/a", *axes, labels=("NA", "born"), sets=sets), None)
    assert task.train.label_counts() == {"born": 100, "na": 100}


def test_a_cut_that_leaves_nothing_names_its_cause(tmp_path):
    def cut(flags, *suffixes):
        rows = (f"One story.,claim {row},neutral,{flags[row % 2]}" for row in range(300))
        (tmp_path / "a.csv").write_text("\n".join(["premise,hypothesis,label,hard", *rows]))
        catalogue = Catalogue(None, {"own/a": OwnSet(path=str(tmp_path / "a.csv"))})
        return [len(catalogue.pairs(f"own/a_{suffix}")) for suffix in suffixes]

    assert cut(("1.0", "0.0"), "hard") == [150]
    with pytest.raises(RaydebiasError, match="300 rows have only 1 different premise"):
        cut("01", "select", "test")
    with pytest.raises(RaydebiasError, match="none of its 300 pairs is hard"):
        cut("00", "hard")
    with pytest.raises(RaydebiasError, match="'2' in the hard column"):
        cut("12", "hard")
