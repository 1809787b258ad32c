"""A flag that a message names exists on the commands that can print that message."""

import ast
import functools
import re

import pytest
from support import ROOT, command, refusal

from raydebias import RaydebiasError
from raydebias.data.catalogue import Catalogue
from raydebias.data.spec import OwnSet

SOURCE = ROOT / "raydebias"
READING = ("--premise", "--hypothesis", "--text", "--label", "--label-names", "--by", "--group-by", "--quoting")
READERS = ("data check", "audit", "train", "predict", "evaluate", "init", "import", "score hans")
PREDICTIONS = ("import", "score hans")
# Every one of these commands can print a message of the file or folder. The longest path that fits decides.
PRINTED_BY = {
    "data/": READERS,
    "data/read/delimited.py": (*READERS, "frontier"),
    "outside/alignment.py": PREDICTIONS,
    "data/named_sets/sources.py": (*(name for name in READERS if name not in ("data check", "init")), "study"),
    "data/shortcuts/suspected.py": ("audit", "init", "evaluate"),
    "outside/predictions.py": PREDICTIONS,
    "outside/hans.py": ("score hans",),
    "outside/": ("frontier",),
    "outside/importing.py": ("import",),
    "data/seen_rows.py": ("init",),
    "data/shortcuts/edit_check.py": ("audit", "init", "evaluate"),
    "study/export.py": ("export",),
    "study/single_run.py": ("train",),
    "cli/shared/sets.py": ("audit", "predict", "evaluate"),
    "cli/shared/options.py": READERS,
    "train/prompted.py": ("evaluate",),
    "train/trained.py": ("audit", "predict", "evaluate"),
}
FLAG = re.compile(r"(?<![\w-])--[a-z]+(?:-[a-z]+)*")


@functools.cache
def flags_of(name):
    done = command(*name.split(), "--help")
    assert done.code == 0, done.err
    return set(FLAG.findall("\n".join(re.findall(r"^  --\S+", done.out, re.MULTILINE))))


def every_command():
    listed = re.findall(r"^  ([a-z]+) ", command("--help").out.partition("Commands:")[2], re.MULTILINE)
    return {*listed, *READERS}


def messages(node):
    """Strings of several words, without docstrings. A flag on its own is an option's name, or another program's."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from messages(child)


def test_every_command_that_reads_a_set_takes_the_same_options():
    assert {name: set(READING) - flags_of(name) for name in READERS} == {name: set() for name in READERS}


def test_each_flag_in_a_message_exists_where_it_is_printed():
    commands, wrong, checked = every_command(), [], 0
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        place = max(filter(name.startswith, PRINTED_BY), key=len, default=None)
        for part in ast.parse(path.read_text()).body:
            own = getattr(part, "name", "").strip("_") if name.startswith("cli/") else ""
            printers = PRINTED_BY.get(place) or [each for each in commands if each.split()[-1] == own]
            for text in (text for text in messages(part) if re.search(r"\w \S", text)):
                # A message may send its reader to another command, by name.
                named = [
                    each
                    for each in commands
                    if re.search(rf"raydebias[ .]{each}\b|\b{each}'s\b|`{each}\b|the {each}\b", text)
                ]
                named += ["study"] if "its command" in text else []
                for flag in FLAG.findall(text):
                    checked += 1
                    here = printers and all(flag in flags_of(each) for each in printers)
                    if not here and not any(flag in flags_of(each) for each in (named if printers else commands)):
                        wrong.append(f"{name}: {flag} in {text[:100]!r}")
    assert not wrong and checked > 50


@pytest.mark.parametrize(
    ("flag", "given", "field"),
    [
        ("--group-by", {"group_by": ("site",)}, "group_by"),
        ("--by", {"by": ("site",)}, "by"),
        ("--label", {"label": "site"}, "label"),
        ("--premise", {"premise": "site"}, "premise"),
    ],
)
def test_a_missing_column_names_its_own_flag_and_field(tmp_path, flag, given, field):
    (path := tmp_path / "a.csv").write_text("premise,hypothesis,label\na,b,yes\nc,d,no\n")
    assert f"with {flag} (" in refusal("init", "--train", path, flag, "site", "--out", tmp_path / "study.yaml")
    with pytest.raises(RaydebiasError, match=rf"\({field} in a study file\)"):
        Catalogue(None, {"own/a": OwnSet(path=str(path), **given)}).pairs("own/a")
