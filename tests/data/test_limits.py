"""A small file is read or refused in a process whose memory and time are capped."""

import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

HEADER = b"premise,hypothesis,label\n"
MEBIBYTE = 2**20
# Only the data segment is capped, since libraries map far more than they use.
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from raydebias import cli
cli.main()
"""


def check(path):
    assert path.stat().st_size < 2 * MEBIBYTE
    words = [sys.executable, "-c", CAPPED, "data", "check", str(path), "--json"]
    return subprocess.run(words, capture_output=True, text=True, timeout=240, check=False)


def packed(start, piece, mebibytes):
    """Members of a gzip file may follow each other, so one is made and repeated."""
    return lambda path: path.write_bytes(
        gzip.compress(start) + gzip.compress(piece * (MEBIBYTE // len(piece))) * mebibytes
    )


def parquet(text, rows, **options):
    def write(path):
        column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, rows), [text])
        table = pyarrow.table(dict.fromkeys(["premise", "hypothesis", "label"], column))
        pyarrow.parquet.write_table(table, path, compression="zstd", **options)

    return write


def workbook(path, rows, **cells):
    book = openpyxl.Workbook()
    for row in [["premise", "hypothesis", "label"], *rows]:
        book.active.append(row)
    for place, text in cells.items():
        book.active[place] = text
    book.save(path)


def with_sheet_data(xml):
    def write(path):
        workbook(plain := path.with_name("plain.xlsx"), [["a", "b", "c"]])
        with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
            for name in source.namelist():
                target.writestr(name, source.read(name).replace(b"</sheetData>", xml() + b"</sheetData>"))

    return write


def many_keys(path):
    rows = ({"premise": "a", "hypothesis": "b", "label": "c", f"k{row}": 1} for row in range(16_000))
    path.write_text("\n".join(map(json.dumps, rows)))


FILES = {
    "large.csv.gz": packed(HEADER, b"a,b,c\n", 480),
    "short-rows.csv.gz": packed(HEADER, b"a,b,c\n", 60),
    "one-line.csv.gz": packed(HEADER + "😀".encode(), b"a", 60),
    "one-row.csv.gz": packed(HEADER, b"ab,", 60),
    "objects.json.gz": packed(b"[", b"{},", 60),
    "short-rows.jsonl.gz": packed(b"", b'{"a":1}\n', 60),
    "columns.csv": lambda path: path.write_bytes(HEADER.strip() + b",x" * 500_000 + b"\na,b,c\n"),
    "wide-header.csv": lambda path: path.write_bytes(HEADER.strip() + b"," * 9000 + b"\n" + b"a,b,c\n" * 100_000),
    "keys.jsonl": many_keys,
    "repeated.parquet": parquet("a" * 100_000, 100_000, store_schema=False),
    "categorical.parquet": parquet("a" * 30 * 10**5, 100_000),
    "rows.parquet": parquet("a", 20_000_000),
    "far-row.xlsx": with_sheet_data(lambda: b'<row r="2000000000"><c><v>1</v></c></row>'),
    "one-row.xlsx": with_sheet_data(lambda: b"<row>" + b"<c/>" * 10_000_000 + b"</row>"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_that_holds_too_much_is_refused(tmp_path, name):
    FILES[name](tmp_path / name)
    done = check(tmp_path / name)
    assert done.returncode == 2 and name in done.stderr and " limit" in done.stderr, done.stderr[-1000:]


def test_a_stray_cell_far_from_a_table_costs_nothing(tmp_path):
    workbook(path := tmp_path / "a.xlsx", ([f"a{row}", "b", "cd"[row % 2]] for row in range(10_000)), XFD2="note")
    done = check(path)
    assert done.returncode == 0, done.stderr[-1000:]
    assert json.loads(done.stdout)["labels"] == {"c": 5000, "d": 5000}
