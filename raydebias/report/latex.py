"""A table for a two-column paper. Its type is never shrunk: what is too wide or too long is cut into parts."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from raydebias.report.tables import NOTHING, Table, one_line

_SIZE, _LEADING, _GAP = 9, 10.5, 4  # in points, as is every width here; the gap is on each side of a column
_WIDTH, _MOST_LINES, _CAPTION_LINE = 450, 48, 95  # ACL's text is 455 wide; the characters on a line of a caption
_NAME_WIDTH, _HEADING_WIDTH, _LONGEST_WORD = 135, 62, 100
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "−": "$-$", NOTHING: "--",
    "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'", "…": r"\dots{}", "×": r"$\times$", "≤": r"$\leq$",
    "≥": r"$\geq$", "≈": r"$\approx$", "→": r"$\to$", "µ": r"$\mu$",
}  # fmt: skip
_LETTERS, _ACCENTS = "ßæÆœŒøØłŁı°§†", "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"  # that pdflatex reads
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_COMMANDS = {
    *_GREEK.split(),
    "omega",
    *["Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"],
}


@functools.cache
def _character(character: str) -> str:
    """One that pdflatex's standard fonts lack is shown by its code, so that the paper still compiles."""
    if character in _ESCAPES or (character.isascii() and character.isprintable()) or character in _LETTERS:
        return _ESCAPES.get(character, character)
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS and ord(character) < 0x180:
        return character
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[2].replace("LAMDA", "LAMBDA")
        if (name := name.lower() if greek[1] == "SMALL" else name.title()) in _COMMANDS:
            return f"$\\{name}$"
    return f"{{[}}U+{ord(character):04X}]"


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))


@functools.lru_cache(maxsize=2**16)  # a long table has the same few pieces in every row
def _width(text: str) -> float:
    """A little over that of bold Computer Modern."""

    def of(character: str) -> float:
        if "U+" in _character(character):
            return 48
        if character in "mMW%@—…":
            return 9.5 if character == "m" else 11.3
        return 3.9 if character in " .,:;!|'ijlf" else 8.5 if character.isupper() or character in "w+−±=<>#&" else 5.6

    return sum(map(of, text))


def _pieces(text: str) -> list[str]:
    """Where a line may end."""
    parts = re.findall(r"[^ /_:]+[ /_:]*|[ /_:]+", one_line(text))
    return [piece for part in parts for piece in (part if _width(part) > _LONGEST_WORD else [part])]


def _lines(text: str, width: float) -> int:
    return max(1, math.ceil(1.15 * _width(text) / width)) if _width(text) > width else 1


def _cell(text: str, width: float, is_bold: bool, place: str, is_left: bool) -> str:
    wraps = _width(text) > width
    pieces = [escaped(piece) + (" " if piece.endswith(" ") else r"\allowbreak{}") for piece in _pieces(text)]
    body = "".join(pieces).removesuffix(r"\allowbreak{}") if wraps else escaped(text)
    body = rf"\textbf{{{body}}}" if is_bold else body
    side = r"\raggedright" if is_left else r"\raggedleft"
    return rf"\parbox[{place}]{{{width:.0f}pt}}{{{side}\strut {body}\strut}}" if wraps else body


def _widths(table: Table) -> list[float]:
    """Figures never wrap, and names and headings do."""
    found = []
    for column, heading in enumerate(table.header):
        cells = [row[column] for row in table.rows]
        least = max(map(_width, [piece for text in (heading, *cells) for piece in _pieces(text)]), default=0)
        widest = max(map(_width, cells), default=0)
        most = min(_NAME_WIDTH, 0.75 * _WIDTH / table.text_columns) if column < table.text_columns else _NAME_WIDTH
        found.append(math.ceil(max(min(least, most), min(widest, most), min(_width(heading), _HEADING_WIDTH))))
    # Words can wrap further, which is better than cutting off the last column.
    excess = sum(found) + 2 * _GAP * len(found) - _WIDTH
    is_words = [not any(character.isdigit() for row in table.rows for character in row[j]) for j in range(len(found))]
    least_widths = [_LONGEST_WORD, *(_HEADING_WIDTH if words else math.inf for words in is_words[1:])]
    spare = [max(0, width - least) for width, least in zip(found, least_widths, strict=True)]
    share = excess / sum(spare) if 0 < excess <= sum(spare) else 0
    return [float(math.floor(width - share * room)) for width, room in zip(found, spare, strict=True)]


def _column_groups(widths: Sequence[float], names: int) -> Iterator[list[int]]:
    """Each repeats the columns of names."""
    group = list(range(names))
    for column in range(names, len(widths)):
        if len(group) > names and sum(widths[own] + 2 * _GAP for own in (*group, column)) > _WIDTH:
            yield group
            group = list(range(names))
        group.append(column)
    yield group


def _tabulars(table: Table, room: int) -> Iterator[tuple[str, int]]:
    """Each with its height in lines."""
    widths, bold = _widths(table), {*table.bold, *table.shaded}
    for columns in _column_groups(widths, table.text_columns):

        def line(cells: Sequence[str], row: int, place: str, columns: list[int] = columns) -> tuple[str, int]:
            own = [_cell(cells[j], widths[j], (row, j) in bold, place, j < table.text_columns) for j in columns]
            return " & ".join(own) + r" \\", max(_lines(cells[j], widths[j]) for j in columns)

        heading, above = line(table.header, -1, "b")
        rows = [line(cells, row, "t") for row, cells in enumerate(table.rows)]
        pages = ((end - 1) // max(1, room - above - 2) for end in itertools.accumulate(height for _, height in rows))
        parts = itertools.groupby(zip(pages, rows, strict=True), lambda row: row[0])
        sides = "".join("l" if column < table.text_columns else "r" for column in columns)
        for _, part in parts:
            own = [row for _, row in part]
            lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", heading, r"\midrule", *(text for text, _ in own)]
            yield "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]), above + 2 + sum(height for _, height in own)


def latex(table: Table) -> str:
    room = max(_MOST_LINES // 3, _MOST_LINES - len(table.caption) // _CAPTION_LINE)
    floats: list[list[str]] = []
    used = room
    for tabular, height in _tabulars(table, room):
        if used + height > room:
            floats.append([])
            used = 0
        floats[-1].append(tabular)
        used += height
    lines = ["% Needs the booktabs package."]
    for number, tabulars in enumerate(floats):
        lines += [r"\begin{table*}", r"\centering"]
        lines += [rf"{{\fontsize{{{_SIZE}}}{{{_LEADING}}}\selectfont\setlength{{\tabcolsep}}{{{_GAP}pt}}"]
        lines += ["\n\\par\\medskip\n".join(tabulars) + r"\par}"]
        lines += [r"\smallskip (Continued.)" if number else rf"\caption{{{escaped(table.caption)}}}", r"\end{table*}"]
    return "\n".join([*lines, ""])
