"""The options that say how a set is read. Every command that reads a set takes all of them."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from raydebias.cli._common import Quoting, assignments, listed

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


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
    from raydebias.data.read.layout import Layout

    names, groups = assignments(label_names, "--label-names"), tuple(listed(group_by))
    return Layout(premise, hypothesis, label, names, tuple(by or ()), quoting=quoting, text=text, group_by=groups)


def reads_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Shows the reading options in place of the command's `layout` parameter, and fills that from them."""
    options = inspect.signature(_layout).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "layout"]
    shown = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *options.values())]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        layout = _layout(**{name: given.pop(name) for name in options})
        command(layout=layout, **given)

    with_options.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return with_options
