"""Writes a table for a two-column paper. Its type is never shrunk: what is too wide or too long is cut into parts."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raydebias.report.formatting import NOTHING, one_line
from raydebias.report.tables.cells import ReportTable

# Every size and width here is in points.
_TYPE_SIZE = 9
_LEADING = 10.5
_COLUMN_PADDING = 4  # on each side
_PAGE_WIDTH = 450  # ACL's text is 455 wide
_NAME_WIDTH = 135
_HEADING_WIDTH = 62
_LONGEST_WORD = 100
_PLAIN_SHARE = 0.88  # of the width that the same text has in bold
_LINES_A_PAGE = 48
_LINES_FOR_RULES = 2
_CHARACTERS_A_CAPTION_LINE = 95
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "−": "$-$", NOTHING: "--",
    "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'", "…": r"\dots{}", "×": r"$\times$", "≤": r"$\leq$",
    "≥": r"$\geq$", "≈": r"$\approx$", "→": r"$\to$", "µ": r"$\mu$",
}  # fmt: skip
_READABLE_LETTERS = "ßæÆœŒøØłŁı°§†"  # pdflatex reads these, and the accents below, with no package
_READABLE_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_GREEK_COMMANDS = {
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu", "xi",
    "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Xi",
    "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega",
}  # fmt: skip


class _Typeset(NamedTuple):
    source: str
    height: int  # in lines


def _is_readable(character: str) -> bool:
    if (character.isascii() and character.isprintable()) or character in _READABLE_LETTERS:
        return True
    base, *accents = list(unicodedata.normalize("NFD", character))
    return base.isascii() and len(accents) == 1 and accents[0] in _READABLE_ACCENTS and ord(character) < 0x180


def _greek_command(character: str) -> str | None:
    match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if not match:
        return None
    letter = match[2].replace("LAMDA", "LAMBDA")
    command = letter.lower() if match[1] == "SMALL" else letter.title()
    return f"$\\{command}$" if command in _GREEK_COMMANDS else None


@functools.cache
def _escaped_character(character: str) -> str:
    """A character that pdflatex's standard fonts lack is shown by its code, so that the paper still compiles."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if _is_readable(character):
        return character
    return _greek_command(character) or f"{{[}}U+{ord(character):04X}]"


def escaped(text: str) -> str:
    return "".join(map(_escaped_character, unicodedata.normalize("NFC", one_line(text))))


def _character_width(character: str) -> float:
    """The estimate is a little over the width in bold Computer Modern."""
    if "U+" in _escaped_character(character):
        return 48
    if character in "MW%@—…":
        return 11.3
    if character == "m":
        return 9.5
    if character in " .,:;!|'ijlf":
        return 3.9
    return 8.5 if character.isupper() or character in "w+−±=<>#&" else 5.6


@functools.lru_cache(maxsize=2**16)  # a long table has the same few pieces in every row
def _width(text: str) -> float:
    return sum(map(_character_width, text))


def _pieces(text: str) -> list[str]:
    """Cuts the text wherever a line may end. A very long word may end a line after any letter."""
    pieces: list[str] = []
    for word in re.findall(r"[^ /_:]+[ /_:]*|[ /_:]+", one_line(text)):
        pieces += list(word) if _width(word) > _LONGEST_WORD else [word]
    return pieces


def _line_count(text: str, width: float) -> int:
    return math.ceil(1.15 * _width(text) / width) if _width(text) > width else 1


def _scale(table: ReportTable) -> float:
    """Widths are estimated for bold type. This turns them into the table's own, which are less if nothing is bold."""
    return 1 if table.bold_on_paper else _PLAIN_SHARE


def _cell(text: str, width: float, scale: float, is_bold: bool, is_heading: bool, is_left: bool) -> str:
    wraps = _width(text) > width
    if wraps:
        pieces = [escaped(piece) + (" " if piece.endswith(" ") else r"\allowbreak{}") for piece in _pieces(text)]
        body = "".join(pieces).removesuffix(r"\allowbreak{}")
    else:
        body = escaped(text)
    if is_bold:
        body = rf"\textbf{{{body}}}"
    if not wraps:
        return body
    baseline = "b" if is_heading else "t"
    alignment = r"\raggedright" if is_left else r"\raggedleft"
    return rf"\parbox[{baseline}]{{{scale * width:.0f}pt}}{{{alignment}\strut {body}\strut}}"


def _natural_width(table: ReportTable, column: int) -> int:
    """Figures never wrap, and names and headings do."""
    heading = table.header[column]
    cells = [row[column] for row in table.rows]
    widest_piece = max((_width(piece) for text in (heading, *cells) for piece in _pieces(text)), default=0)
    widest_cell = max(map(_width, cells), default=0)
    limit: float = _NAME_WIDTH
    if column < table.text_columns:
        limit = min(limit, 0.75 * _PAGE_WIDTH / table.text_columns)
    return math.ceil(max(min(widest_piece, limit), min(widest_cell, limit), min(_width(heading), _HEADING_WIDTH)))


def _narrowest_width(table: ReportTable, column: int) -> float:
    if column == 0:
        return _LONGEST_WORD
    has_digits = any(character.isdigit() for row in table.rows for character in row[column])
    return math.inf if has_digits else _HEADING_WIDTH


def _room_for_columns(table: ReportTable, count: int) -> float:
    return (_PAGE_WIDTH - 2 * _COLUMN_PADDING * count) / _scale(table)


def _column_widths(table: ReportTable) -> list[int]:
    """Columns of words are narrowed if that makes the table fit, which is better than cutting off the last column."""
    widths = [_natural_width(table, column) for column in range(len(table.header))]
    excess = sum(widths) - _room_for_columns(table, len(widths))
    spare = [max(0, width - _narrowest_width(table, column)) for column, width in enumerate(widths)]
    share = excess / sum(spare) if 0 < excess <= sum(spare) else 0
    return [math.floor(width - share * room) for width, room in zip(widths, spare, strict=True)]


def _column_groups(table: ReportTable, widths: Sequence[float]) -> Iterator[list[int]]:
    """Yields groups of columns that fit the page. Each group repeats the columns of names."""
    name_columns = table.text_columns
    group = list(range(name_columns))
    for column in range(name_columns, len(widths)):
        width_with_column = sum(widths[member] for member in (*group, column))
        if len(group) > name_columns and width_with_column > _room_for_columns(table, len(group) + 1):
            yield group
            group = list(range(name_columns))
        group.append(column)
    yield group


def _typeset_rows(table: ReportTable, columns: Sequence[int], widths: Sequence[float]) -> Iterator[_Typeset]:
    """Yields the header, and then each row."""
    bold = table.bold_on_paper
    scale = _scale(table)
    for row, texts in enumerate([table.header, *table.rows], start=-1):
        cells = [
            _cell(texts[column], widths[column], scale, (row, column) in bold, row < 0, column < table.text_columns)
            for column in columns
        ]
        height = max(_line_count(texts[column], widths[column]) for column in columns)
        yield _Typeset(" & ".join(cells) + r" \\", height)


def _by_page(rows: Sequence[_Typeset], room: int) -> list[list[_Typeset]]:
    pages: dict[int, list[_Typeset]] = {}
    last_line = -1
    for row in rows:
        last_line += row.height
        pages.setdefault(last_line // room, []).append(row)
    return list(pages.values())


def _tabulars(table: ReportTable, room: int) -> Iterator[_Typeset]:
    widths = _column_widths(table)
    for columns in _column_groups(table, widths):
        header, *rows = _typeset_rows(table, columns, widths)
        alignments = "".join("l" if column < table.text_columns else "r" for column in columns)
        overhead = header.height + _LINES_FOR_RULES
        for page in _by_page(rows, max(1, room - overhead)):
            lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header.source, r"\midrule"]
            lines += [row.source for row in page]
            lines += [r"\bottomrule", r"\end{tabular}"]
            yield _Typeset("\n".join(lines), overhead + sum(row.height for row in page))


def _floats(table: ReportTable) -> list[list[str]]:
    """Packs the table's parts into floats that each fit a page with the caption."""
    room = max(_LINES_A_PAGE // 3, _LINES_A_PAGE - len(table.caption) // _CHARACTERS_A_CAPTION_LINE)
    floats: list[list[str]] = []
    lines_used = room
    for tabular in _tabulars(table, room):
        if lines_used + tabular.height > room:
            floats.append([])
            lines_used = 0
        floats[-1].append(tabular.source)
        lines_used += tabular.height
    return floats


def latex(table: ReportTable) -> str:
    style = rf"\fontsize{{{_TYPE_SIZE}}}{{{_LEADING}}}\selectfont\setlength{{\tabcolsep}}{{{_COLUMN_PADDING}pt}}"
    lines = ["% Needs the booktabs package."]
    for number, tabulars in enumerate(_floats(table)):
        body = "\n\\par\\medskip\n".join(tabulars)
        caption = r"\smallskip (Continued.)" if number else rf"\caption{{{escaped(table.caption)}}}"
        lines += [r"\begin{table*}", r"\centering", "{" + style, body + r"\par}", caption, r"\end{table*}"]
    return "\n".join([*lines, ""])
