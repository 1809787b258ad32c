"""The options that several commands take, and the parsing of their values."""

import functools
import inspect
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.errors import require

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout

AsJson = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
DataDir = Annotated[
    Path | None, Option(envvar="RAYDEBIAS_DATA", help="Holds DATASET/SPLIT.ext; else data is downloaded.")
]
Storage = Annotated[
    str | None,
    Option(
        envvar="RAYDEBIAS_STORAGE", help="A shared folder or bucket URI, for checkpoints and a copy of the results."
    ),
]
Folder = Annotated[Path, Argument(help="A study's folder.")]
Quoting = Annotated[
    str | None,
    Option(help="Where a tab-separated file could be either: csv if quotes wrap cells, none if they are text."),
]
TrainedModel = Annotated[str, Argument(help="A folder or hub id.")]
ModelLabels = Annotated[str | None, Option(help="The model's outputs in order, if it calls them LABEL_0 and so on.")]
ShortcutWords = Annotated[
    str | None,
    Option(help="What should not matter: words or phrases as WORD,WORD, re:PATTERN, a file of them, or a column."),
]


def listed(text: str | None) -> list[str]:
    """Parses a value such as A,B,C."""
    return [part.strip() for part in text.split(",")] if text else []


def assignments(text: str | None, flag: str) -> dict[str, str]:
    """Parses a value such as A=B,C=D."""
    parts = [part.partition("=") for part in listed(text)]
    values = {name.strip(): value.strip() for name, _, value in parts}
    is_well_formed = all(values.values()) and len(values) == len(parts)
    require(is_well_formed, f"{flag} looks like A=B,C=D, with each left side once.")
    return values


def _layout(
    premise: Annotated[
        str | None, Option(help="The first sentence's column: its name, or its number if there is no header.")
    ] = None,
    hypothesis: Annotated[str | None, Option(help="The second sentence's column.")] = None,
    text: Annotated[str | None, Option(help="The text's column, where a row has one text and not a pair.")] = None,
    label: Annotated[str | None, Option(help="The label's column.")] = None,
    label_names: Annotated[
        str | None, Option(help="Names for numbered labels: 0=entailment,1=neutral,2=contradiction")
    ] = None,
    group_by: Annotated[str | None, Option(help="The columns whose values make a row's group: site,label")] = None,
    by: Annotated[list[str] | None, Option(help="A column to break scores down by. It may be repeated.")] = None,
    quoting: Quoting = None,
) -> "Layout":
    """This function's parameters are the reading options, which every command that reads a set takes."""
    from raydebias.data.read.layout import Layout

    return Layout(
        premise,
        hypothesis,
        label,
        assignments(label_names, "--label-names"),
        tuple(by or ()),
        quoting=quoting,
        text=text,
        group_by=tuple(listed(group_by)),
    )


def reads_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Shows the reading options in place of the command's `layout` parameter, and fills that parameter from them."""
    reading_options = inspect.signature(_layout).parameters
    command_options = dict(inspect.signature(command).parameters)
    del command_options["layout"]
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*command_options.values(), *reading_options.values())
    ]

    @functools.wraps(command)
    def with_reading_options(**values: Any) -> None:
        layout = _layout(**{name: values.pop(name) for name in reading_options})
        command(layout=layout, **values)

    with_reading_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_reading_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_reading_options


def this_command_with(**options: str) -> str:
    """Returns the command that is running, with other values for some of its options."""
    changed = {f"--{name}": value for name, value in options.items()}
    command = ["raydebias"]
    arguments = iter(sys.argv[1:])
    for argument in arguments:
        if argument in changed:
            next(arguments, None)  # the option's old value
        elif argument.partition("=")[0] not in changed:
            command.append(argument)
    for flag, value in changed.items():
        command += [flag, value]
    return shlex.join(command)
