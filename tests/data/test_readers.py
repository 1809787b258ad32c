"""Files as people save them."""

import csv
import gzip
import io
import json
import math
import re
import zipfile

import datasets
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from support import as_json, command, refusal

from raydebias import RaydebiasError
from raydebias.cli.shared.sets import is_file
from raydebias.data.pairs import read_pairs
from raydebias.data.read import any_file
from raydebias.data.read.cell_grid import Grid
from raydebias.data.read.layout import Layout
from raydebias.io.files import to_json_lines

HEADER = ["premise", "hypothesis", "label"]
ROWS = [
    ['He said "no", twice; loudly.', "NA", "entailment"],
    ["007", "null", "neutral"],
    ["Ça coûte 3,50 €", "=1+1", "contradiction"],
]


def delimited(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **options).writerows(rows)
    return out.getvalue()


def read(tmp_path, name, content, **layout):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_pairs(tmp_path / name, Layout(**layout))


def rows_of(pairs):
    return [list(row.values()) for row in pairs.records()]


SAVED = {
    "clean.csv": delimited([HEADER, *ROWS]),
    "semicolons.csv": delimited([HEADER, *ROWS], ";"),
    "tabs.csv": delimited([HEADER, *ROWS], "\t"),
    "spreadsheet.tsv": delimited([HEADER, *ROWS], "\t"),
    "mark.csv": "\ufeff" + delimited([HEADER, *ROWS]),
    "old-mac.csv": delimited([HEADER, *ROWS], lineterminator="\r"),
    "quoted.CSV": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "title.csv": delimited([["Pairs, second batch"], [], HEADER, ["", "", ""], *ROWS, [], ["", "", ""]]),
    "case.csv": delimited([["Sentence1", " SENTENCE2", "Gold Label"], *([a, b, f" {c.upper()} "] for a, b, c in ROWS)]),
    "typed.csv": delimited([HEADER, [*ROWS[0][:2], "ｅｎｔａｉｌｍｅｎｔ"], [*ROWS[1][:2], "Neutral."], ROWS[2]]),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "array.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=2),
    "lines.ndjson": to_json_lines(dict(zip(HEADER, row, strict=True)) for row in ROWS),
    "packed.csv.gz": gzip.compress(delimited([HEADER, *ROWS]).encode("utf-8-sig")),
}


@pytest.mark.parametrize("name", SAVED)
def test_ordinary_variants_give_the_clean_result(tmp_path, name):
    assert rows_of(read(tmp_path, name, SAVED[name])) == ROWS


def test_parquet_and_xlsx(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table(list(map(list, zip(*ROWS, strict=True))), HEADER), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for row in [["A title"], [], HEADER, *ROWS]:
        book.active.append(row)
    book.active["B6"].data_type = "s"
    book.save(tmp_path / "a.xlsx")
    assert rows_of(read_pairs(tmp_path / "a.parquet")) == rows_of(read_pairs(tmp_path / "a.xlsx")) == ROWS


def test_unlabelled_rows_are_left_out_and_counted(tmp_path):
    text = "premise,hypothesis,label\na,b,0\nc,d,-1\ne,f,-\ng,h,2.0\n"
    pairs = read(tmp_path, "a.csv", text, label_names={"0": "Yes", "2": "no"})
    assert (pairs.label, pairs.unlabelled) == (["yes", "no"], 2)


def test_a_label_that_is_spelt_two_ways_is_one_class(tmp_path):
    labels = ["non-entailment", "Not_Entailment", "not_entailment", "very good", "very-good", "-good", "good"]
    text = delimited([HEADER, *(["a", "b", label] for label in labels)])
    assert read(tmp_path, "a.csv", text).label == [*["not_entailment"] * 3, *["very good"] * 2, "-good", "good"]
    assert read(tmp_path, "a.csv", text, label_names={"not entailment": "no"}).label[:3] == ["no"] * 3
    text = delimited(
        [HEADER, *(["a", "b", label] for label in ("yes\0", "yes\0", "\x1b[32myes\x1b[0m", "\u200byes", "yes"))]
    )
    assert read(tmp_path, "a.csv", text).label == ["yes"] * 5


def test_a_corpus_has_no_quoting(tmp_path):
    text = 'gold_label\tsentence1\tsentence2\nneutral\t"It opens\tand\nentailment\tit never\tcloses\n'
    assert read(tmp_path, "a.txt", text).premise == ['"It opens', "it never"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("premise,hypothesis,label\na,b,1\n", r"a\.csv, line 2: the label 1 is a number"),
        ("premise,hypothesis,label\na,b,-1\n", "no labelled row"),
        ("premise,hypothesis,label\na,b,yes\na, too,b,no\n", r"a\.csv, line 3: 4 cells"),
        ("premise,hypothesis,label\na,b,yes\na,no\n", "line 3: 2 cells"),
        ('premise,hypothesis,label\n"a,b,yes\nc,d,no\n', "line 2.*quotation mark"),
        ("premise,hypothesis,label\na,,yes\n", "line 2.*empty sentence"),
        ("premise,hypothesis,label,Label\na,b,yes,no\n", "2 columns named"),
        ("left,right,label\na,b,yes\n", "no premise column"),
        ("premise,hypothesis,label\ncafé,b,yes\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("", "is empty"),
        (f"premise,hypothesis,label\n{'a' * 200_000},b,yes\n", "line 2.*limit"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(RaydebiasError, match=message):
        read(tmp_path, "a.csv", content)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(any_file.MAX_FILE_BYTES + 1)
    assert "over the limit" in refusal("data", "check", tmp_path / "a.csv")


def test_every_original_layout_loses_no_row(data_dir):
    files = sorted(path for path in (data_dir / "formats").iterdir() if path.suffix != ".zip")
    assert len(files) == 8
    for path in files:
        pairs = read_pairs(path)
        assert len(pairs) + pairs.unlabelled == len(path.read_bytes().splitlines()) - (path.suffix != ".jsonl"), path
        assert set(pairs.label) <= {"entailment", "neutral", "contradiction", "non-entailment", "supports", "refutes"}
        assert not any(text.startswith("( ") for text in pairs.premise), path


def test_data_check(tmp_path):
    rows = [*ROWS, ROWS[0], ["word " * 200, "b", "Neutral"], ["a", "b", "-"]]
    (tmp_path / "a.csv").write_text(delimited([HEADER, *rows]), encoding="utf-8")
    found = as_json("data", "check", tmp_path / "a.csv")
    assert (found["rows"], found["unlabelled"], found["duplicates"], found["truncated"]) == (5, 1, 1, 0.2)
    assert found["labels"] == {"contradiction": 1, "entailment": 2, "neutral": 2}
    assert found["preview"][1] == {"premise": "007", "hypothesis": "null", "label": "neutral"}


def test_data_check_accounts_for_every_row(tmp_path):
    rows = [["Second batch"], HEADER, *ROWS, [], HEADER, ["a", "b", "NA"], ["c", "d", ""], ROWS[0]]
    (tmp_path / "a.csv").write_text(delimited(rows), encoding="utf-8")
    left_out = {"above the header": 1, "repeating the header": 1, "unlabelled or marked NA": 2}
    assert as_json("data", "check", tmp_path / "a.csv")["tally"] == {"in_file": 8, "read": 4, "left_out": left_out}
    shown = command("data", "check", tmp_path / "a.csv").out
    assert "4 read, of 8 in the file" in shown and "1 repeating the header (line 7)" in shown


def test_a_row_that_is_lost_without_a_reason_stops_the_reading(tmp_path, monkeypatch):
    body = Grid.body
    monkeypatch.setattr(Grid, "body", lambda grid: body(grid)[1:])
    with pytest.raises(RaydebiasError, match="2 rows read .* do not add up to the file's 3"):
        read(tmp_path, "a.csv", SAVED["clean.csv"])


TABBED = "premise\thypothesis\tlabel\n"
EITHER = TABBED + '"Mind the gap\tx\tneutral\nA pipe of 3"\ty\tentailment\n'


@pytest.mark.parametrize(
    ("text", "premises"),
    [
        (TABBED + '"Go\tnow"\tneutral\n', ['"Go']),
        (TABBED + '"Stop."\tHe said "stop".\tneutral\n', ['"Stop."']),
        (TABBED + '"Stop," he said.\tx\tneutral\n', ['"Stop," he said.']),
        (TABBED + '"Stop, now."\tHe spoke.\tneutral\n', ["Stop, now."]),
        (TABBED + '"Stop."\t"x"\t"neutral"\n', ["Stop."]),
        (TABBED + '"one\ntwo"\tx\tneutral\n"a\tb"\ty\tneutral\n', ["one\ntwo", "a\tb"]),
        ('sentence1\tsentence1_binary_parse\tsentence2\tlabel\n"a ""b"""\tc\td\tneutral\n', ['a "b"']),
    ],
)
def test_quotation_marks_in_a_tab_separated_file(tmp_path, text, premises):
    assert read(tmp_path, "a.tsv", text).premise == premises


@pytest.mark.parametrize("row", ['"Stop."\tx', '"Stop, now."\tHe spoke, loudly.'])
def test_marks_that_may_be_text_or_may_wrap_a_cell_need_the_flag(tmp_path, row):
    text = f"{TABBED}{row}\tneutral\n"
    with pytest.raises(RaydebiasError, match="line 2: the quotation marks around 'Stop.*--quoting none"):
        read(tmp_path, "a.tsv", text)
    premise = row.split("\t")[0]
    assert read(tmp_path, "a.tsv", text, quoting="none").premise == [premise]
    assert read(tmp_path, "a.tsv", text, quoting="csv").premise == [premise.strip('"')]


def test_where_both_readings_fit_the_flag_decides(tmp_path):
    (path := tmp_path / "a.tsv").write_text(EITHER)
    assert re.search("line 2: .*2 rows or 1.*--quoting none", refusal("data", "check", path))
    assert [as_json("data", "check", path, "--quoting", way)["rows"] for way in ("none", "csv")] == [2, 1]
    path.write_text(EITHER + "Rain.\tz\tneutral\t\n")
    assert "3 rows or 2" in refusal("data", "check", path)
    assert "Unknown quoting" in refusal("data", "check", path, "--quoting", "double")
    path.write_text('premise\thypothesis\tlabel\tnote\na\t"b\tneutral\nc"\td\tneutral\n')
    assert "2 rows or 1" in refusal("data", "check", path)
    path.write_text('premise\thypothesis\tlabel\tnote\n"a\tb"\tneutral\tok\t\n')
    assert "--quoting" in refusal("data", "check", path)


def test_marks_for_a_missing_label_are_no_classes_unless_named(tmp_path):
    text = delimited([HEADER, *(["NA", "b", mark] for mark in ("yes", "None", "NA", "NULL", "#N/A", "nan", "\\N"))])
    pairs = read(tmp_path, "a.csv", text)
    assert (pairs.premise, pairs.label, pairs.unlabelled) == (["NA", "NA"], ["yes", "none"], 5)
    assert read(tmp_path, "a.csv", text, label_names={"NA": "NA"}).label == ["yes", "none", "na"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_nan_is_missing(tmp_path, suffix):
    def saved(**columns):
        columns = {"premise": [1.5, 2.5], "hypothesis": ["a", "b"], "label": [1.0, 1.0]} | columns
        pyarrow.parquet.write_table(table := pyarrow.table(columns), tmp_path / "a.parquet")
        (tmp_path / "a.jsonl").write_text(to_json_lines(table.to_pylist()))
        return read_pairs(tmp_path / f"a.{suffix}", Layout(label_names={"1": "yes"}))

    assert saved(label=[math.nan, 1.0]).premise == ["2.5"]
    with pytest.raises(RaydebiasError, match="2: a labelled pair has a missing"):
        saved(premise=[1.5, math.nan])
    with pytest.raises(RaydebiasError, match="1: 'premise' holds several values"):
        saved(premise=[["one", "two"], ["three"]])


def test_files_joined_end_to_end(tmp_path):
    part = "\ufeff" + delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL)
    pairs = read(tmp_path, "a.csv", part + part)
    assert rows_of(pairs) == ROWS * 2 and pairs.tally.left_out == {"repeating the header": (5,)}
    with pytest.raises(RaydebiasError, match="line 5: a second header"):
        read(tmp_path, "a.csv", part + delimited(row[::-1] for row in [HEADER, *ROWS]))
    with pytest.raises(RaydebiasError, match="line 5: this row is a header"):
        read(tmp_path, "a.csv", part + delimited([["sentence1", "sentence2", "gold_label"], *ROWS]))


def test_shifted_cells_make_no_class(tmp_path):
    text = "premise,hypothesis,label,note\n" + "a,b,yes,\nc,d,no,\n" * 3
    assert len(read(tmp_path, "a.csv", text + "e,f,no\n")) == 7
    with pytest.raises(RaydebiasError, match="line 8: no other row has the label 'f'"):
        read(tmp_path, "a.csv", text.replace(",\n", "\n") + "e, too,f,no\n")


def test_a_folder_from_save_to_disk_keeps_its_own_label_names(tmp_path):
    rows = datasets.Dataset.from_dict({"premise": list("abc"), "hypothesis": list("def"), "label": [1, -1, 0]})
    datasets.DatasetDict(dev=rows.cast_column("label", datasets.ClassLabel(names=["NA", "born"]))).save_to_disk(
        tmp_path
    )
    assert read_pairs(tmp_path / "dev").label == ["born", "na"] and is_file(str(tmp_path / "dev"))
    assert f"Name one: {tmp_path / 'dev'}" in refusal("data", "check", tmp_path)


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 48213\n"


def zipped(name):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(name, SAVED["clean.csv"])
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped("a.csv"), ".zip file, which is an archive"),
        ("a.tar.gz", gzip.compress(b"a"), ".tar file, which is an archive"),
        ("a.xls", b"\xd0\xcf", "Save it as .xlsx"),
        ("a.sav", b"\xd0\xcf", "'.sav' names no kind that is read"),
        ("a.xlsx", zipped("content.xml"), "as an Excel workbook"),
        ("a.parquet", b"PAR1", "as Parquet"),
        *((f"a.{kind}", POINTER, "a Git LFS pointer") for kind in ("jsonl", "csv", "parquet", "xlsx", "csv.gz")),
        (
            "a.csv",
            b"premise,hypothesis,label\na,b,0.0\nc,d,0.83\n",
            "line 3: 'label' has 0.83, so this column holds scores",
        ),
        ("a.csv", b"premise;hypothesis;label\na;b;1\nc;d;0,5\n", "this column holds scores"),
        ("a.csv", b"premise,hypothesis,label\na,b,1e-05\n", "this column holds scores"),
        ("a.csv.gz", SAVED["packed.csv.gz"][:-12], "as gzip"),
        ("a.jsonl", b'\n{"premise": "cut \\ud83e", "hypothesis": "b", "label": "c"}', "line 2: 'premise' holds"),
        ("a.json", b'{"premise": {"0": "a"}, "hypothesis": {"0": "b"}}', 'orient="records"'),
        ("a.tsv", b"left\tright\nOne, two, three, four.\tb\n", "among 'left', 'right'"),
        ("a.csv", b"context,question,statement,label\na,b,c,d\n", "each be the premise column. Name the column to use"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refusal("data", "check", tmp_path / name)


def test_a_compressed_file_is_held_to_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(any_file, "MAX_GZIP_BYTES", 1000)
    with pytest.raises(RaydebiasError, match="unpacks to more than the limit"):
        read(tmp_path, "a.csv.gz", gzip.compress(SAVED["clean.csv"].encode() * 20))


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("Quality\t#1 ID\t#2 ID\t#1 String\t#2 String", "0\t7\t8\t{}\t{}", "not_equivalent"),
        ("id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate", "0\t1\t2\t{}\t{}\t1", "duplicate"),
        ("index\tquestion\tsentence\tlabel", "0\t{}\t{}\tnot_entailment", "not_entailment"),
        ("pair_ID\tsentence_A\tsentence_B\tentailment_judgment", "1\t{}\t{}\tNEUTRAL", "neutral"),
        ("uid\tcontext\tstatement\tlabel", "u\t{}\t{}\tneutral", "neutral"),
        ("index\tText\tHypothesis\tgold_label", "0\t{}\t{}\tneutral", "neutral"),
    ],
)
def test_the_fields_usual_layouts(tmp_path, header, row, label):
    texts = ['" Oats, rye, figs, tea, jam, " she said.', "Food."]
    assert rows_of(read(tmp_path, "a.tsv", f"{header}\n{row.format(*texts)}\n")) == [[*texts, label]]


def test_columns_by_number(tmp_path):
    numbers = {"premise": "1", "hypothesis": "2", "label": "3"}
    for separator in "\t,;":
        assert rows_of(read(tmp_path, "a.txt", delimited(ROWS, separator), **numbers)) == ROWS
    assert rows_of(read(tmp_path, "a.csv", delimited([*row, 1, 2, 3] for row in ROWS), **numbers)) == ROWS
    by_pandas = delimited([[0, 1, 2, 3], *([i, *row] for i, row in enumerate(ROWS))])
    assert rows_of(read(tmp_path, "a.csv", by_pandas, **numbers)) == ROWS
    for header in (HEADER, ["Asked", "Answered", "Verdict"]):
        with pytest.raises(RaydebiasError, match="line 1.* header"):
            read(tmp_path, "a.csv", delimited([header, *ROWS * 3]), **numbers)
    with pytest.raises(RaydebiasError, match="by its number, from 1"):
        read(tmp_path, "a.csv", delimited(ROWS))


def test_the_limit_on_labels_does_not_count_the_unlabelled(tmp_path):
    rows = [HEADER, ["a", "b", ""], *(["a", "b", f"topic {i}"] for i in range(100))]
    assert len(read(tmp_path, "a.csv", delimited(rows)).label_set()) == 100
    with pytest.raises(RaydebiasError, match="over 100"):
        read(tmp_path, "a.csv", delimited([*rows, ["a", "b", "one more"]]))


def test_any_column_can_break_scores_down(tmp_path):
    text = "sentence1,sentence2,gold_label,id\na,b,Yes,7\nc,d,-,8\ne,f,yes ,9\n"
    extra = read(tmp_path, "a.csv", text, by=("label", "gold_label", "premise", "sentence2", "id")).extra
    labels = {"label": ["yes", "yes"], "gold_label": ["yes", "yes"]}
    assert extra == {**labels, "premise": ["a", "e"], "sentence2": ["b", "f"], "id": ["7", "9"]}
    with pytest.raises(RaydebiasError, match="by label could mean"):
        read(tmp_path, "a.csv", text.replace(",id", ",label"), by=("label",))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["label,text,notes", "good,Fine.,", "bad,Slow, but long.,", "bad,Dull.,"], "line 3: 4 cells"),
        (["label,text,notes,more", "good,Fine.,,", "bad,Slow, but long.,,"], "line 3: 5 cells"),
        (["text,label", "Fine.,good", "Dull.,bad", "Nice.,<b>good</b>"], "line 4: the label '<b>good</b>' is 'good'"),
        (["text,label", "Fine.,good", "Dull.,**bad**", "Slow.,bad"], "line 3: the label"),
        (["label,text", "good,Fine.,", "bad,Dull.", "bad,Slow.,,"], None),
        (["text,label", "Fine.,a+", "Dull.,a", "Slow.,<a>"], None),
    ],
)
def test_a_text_that_spills_into_an_empty_column_or_a_label_in_markup_is_refused(tmp_path, lines, cause):
    (path := tmp_path / "rows.csv").write_text("\n".join(lines))
    if cause:
        with pytest.raises(RaydebiasError, match=cause):
            read_pairs(path, Layout(text="text"))
    else:
        assert read_pairs(path, Layout(text="text")).hypothesis == ["Fine.", "Dull.", "Slow."]
