"""Parses the YAML of study files and of `--set`, without the features that surprise people."""

from typing import Any

import yaml

from raydebias.errors import RaydebiasError, cause_of


class _StrictLoader(yaml.SafeLoader):
    """Safe YAML in which `yes`, `no` and dates stay text, no key is repeated, and nothing is expanded from an alias."""

    yaml_implicit_resolvers = {
        first_letter: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(("timestamp", "bool"))]
        for first_letter, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=self.peek_event().start_mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in mapping:
                raise yaml.MarkedYAMLError(problem="this key is repeated or is not text", problem_mark=key.start_mark)
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


def parse_yaml(text: str, source: str) -> Any:
    """Parses `text`. An error's message starts with `source`, which is the file or option that the text came from."""
    try:
        return yaml.load(text, _StrictLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or cause_of(error)
        raise RaydebiasError(f"{place}: {problem}.") from error
