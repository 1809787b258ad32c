"""Seeded properties of the readers: what was written is read back, and damage never causes a traceback."""

import csv
import gzip
import json
import random
from collections import Counter

import openpyxl
import pandas
import pytest

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.data.pairs import Pairs, read_pairs
from raydebias.data.read.layout import Layout
from raydebias.outside.hans import score_hans
from raydebias.outside.runs_table import read_runs

HEADER = ["premise", "hypothesis", "label", "note"]
PIECES = [
    *('"', '"', '""', "'", ",", ",", ";", "|", "\t", "\t", "\n", "\n\n", "\\", " ", "#", "{", "["),
    *("NA", "null", "nan", "007", "1e3", "-1", "TRUE", "label", "neutral", "café", "猫", "😀", "\u2028", "a word"),
]


def awkward_rows(draw):
    def cell():
        return "".join(draw.choices(PIECES, k=draw.randint(1, 4))).strip() or "x"

    labels = [draw.choice(NLI_LABELS), *draw.choices([*NLI_LABELS, ""], k=draw.randrange(5))]
    return [[cell(), cell(), label, draw.choice(["", cell()])] for label in labels]


def by_csv(**options):
    def write(path, header, rows):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, **options).writerows([header, *rows])

    return write


def by_pandas(method, **options):
    return lambda path, header, rows: getattr(pandas.DataFrame(rows, columns=header), method)(path, **options)


def by_json(dump):
    return lambda path, header, rows: path.write_bytes(dump([dict(zip(header, row, strict=True)) for row in rows]))


def by_openpyxl(path, header, rows):
    book = openpyxl.Workbook()
    for row in [header, *rows]:
        book.active.append(row)
    book.save(path)


WRITERS = {
    "commas.csv": by_csv(),
    "semicolons.csv": by_csv(delimiter=";", lineterminator="\n"),
    "bars.txt": by_csv(delimiter="|"),
    "tabs.tsv": by_csv(delimiter="\t"),
    "quoted.tsv": by_csv(delimiter="\t", quoting=csv.QUOTE_ALL),
    "pandas.csv": by_pandas("to_csv", encoding="utf-8-sig"),
    "pandas.tsv.gz": by_pandas("to_csv", sep="\t", index=False, compression={"method": "gzip", "mtime": 0}),
    "pandas.json": by_pandas("to_json", orient="records"),
    "pandas.jsonl": by_pandas("to_json", orient="records", lines=True, force_ascii=False),
    "pandas.parquet": by_pandas("to_parquet"),
    "openpyxl.xlsx": by_openpyxl,
    "array.json": by_json(lambda records: json.dumps(records, indent=1, ensure_ascii=False).encode()),
    "lines.ndjson.gz": by_json(lambda records: gzip.compress("\n".join(map(json.dumps, records)).encode(), mtime=0)),
}


def rounds(name, usual):
    return usual // 5 if name.endswith((".xlsx", ".parquet")) else usual


@pytest.mark.parametrize("name", WRITERS)
def test_what_was_written_is_read_back(tmp_path, name):
    draw, path, refused = random.Random(name), tmp_path / name, 0
    for _ in range(rounds(name, 60)):
        order = draw.sample(range(4), 4)
        rows = awkward_rows(draw)
        path.unlink(missing_ok=True)
        WRITERS[name](path, [HEADER[i] for i in order], [[row[i] for i in order] for row in rows])
        try:
            pairs = read_pairs(path, Layout(by=("note",)))
        except RaydebiasError as error:
            assert "--quoting" in str(error), rows
            pairs, refused = read_pairs(path, Layout(by=("note",), quoting="csv")), refused + 1
        read = zip(pairs.premise, pairs.hypothesis, pairs.label, pairs.extra["note"], strict=True)
        assert list(map(list, read)) == [row for row in rows if row[2]]
        assert (pairs.tally.in_file, pairs.unlabelled) == (len(rows), len(rows) - len(pairs))
    assert refused <= 3


def test_a_corpus_without_quoting_keeps_each_line_as_a_row(tmp_path):
    draw, path, outcomes = random.Random(0), tmp_path / "corpus.tsv", Counter()
    sentences = ['"It opens', 'it closes"', '"Whole."', 'a "word" inside', '"Go," he said.', *["Plain."] * 3]
    for _ in range(400):
        rows = [[*draw.choices(sentences, k=2), "neutral", *draw.choice([[], ["ok"], ["ok", ""]])] for _ in range(3)]
        path.unlink(missing_ok=True)
        path.write_text("\n".join(map("\t".join, [HEADER, *rows])))
        try:
            pairs, outcome = read_pairs(path), "read"
        except RaydebiasError as error:
            assert "--quoting" in str(error), rows
            pairs, outcome = read_pairs(path, Layout(quoting="none")), "refused"
        assert pairs.texts() == [tuple(row[:2]) for row in rows]
        outcomes[outcome] += 1
    assert 0 < outcomes["refused"] < outcomes["read"] / 4


def mutated(draw, content):
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(content) + 1)
        end = start + draw.choice([0, 0, 1, 1, 8, len(content)])
        insert = draw.choice([b"", draw.randbytes(1), b"\0", b"\r", content[:40], draw.choice(PIECES).encode()])
        content = content[:start] + insert + content[end:]
    return content


def outcomes_of_damage(name, path, write, rows_read):
    draw, outcomes = random.Random(name), Counter()
    for _ in range(rounds(name, 10)):
        write(draw)
        whole = path.read_bytes()
        for _ in range(12):
            path.unlink()  # many file systems flush a file that is overwritten, which is slow
            path.write_bytes(mutated(draw, whole))
            try:
                assert rows_read() > 0
                outcomes["rows"] += 1
            except RaydebiasError as error:
                assert name in str(error) and "fault in raydebias" not in str(error)
                outcomes["refusal"] += 1
    return outcomes


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_pairs_give_rows_or_a_refusal(tmp_path, name):
    path = tmp_path / name

    def rows_read():
        pairs = read_pairs(path)
        assert len(pairs) + sum(pairs.tally.counts().values()) == pairs.tally.in_file
        return len(json.dumps(pairs.records(), ensure_ascii=False).encode())

    outcomes = outcomes_of_damage(name, path, lambda draw: WRITERS[name](path, HEADER, awkward_rows(draw)), rows_read)
    assert outcomes["refusal"] and (outcomes["rows"] or name.endswith((".gz", ".xlsx", ".parquet")))


@pytest.mark.parametrize("name", ["commas.csv", "tabs.tsv", "pandas.jsonl"])
def test_damaged_results_give_scores_or_a_refusal(tmp_path, name):
    path, ids, labels = tmp_path / name, ["ex0", "ex1"], ["entailment", "non-entailment"]
    hans = Pairs("", ids, ids, labels, {"id": ids, "heuristic": ["lexical_overlap"] * 2, "subcase": ids})
    runs = [[config, seed, 80.5, 60.25] for config in ("base", "poe") for seed in ("1", "2", "mean")]
    predictions = [[pair, "neutral", "a remark of some length"] for pair in ids]
    for header, rows, rows_read in (
        (["config", "seed", "x", "y"], runs, lambda: len(read_runs(path, "x", "y", "config", summaries="drop")[0])),
        (["pairID", "prediction", "note"], predictions, lambda: score_hans(path, hans)["tally"]["read"]),
    ):
        outcomes = outcomes_of_damage(name, path, lambda _, h=header, r=rows: WRITERS[name](path, h, r), rows_read)
        assert outcomes["rows"] and outcomes["refusal"]
