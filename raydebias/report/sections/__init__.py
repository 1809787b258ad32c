"""The page's sections. Each file here has a function `sections(findings)`, which yields those that apply."""

import importlib

from raydebias.analysis.findings import Findings
from raydebias.report.sections.blocks import Section

# The files, in the order of the page.
SECTION_FILES = (
    "several_models",
    "methods_compared",
    "what_losses_buy",
    "what_settings_do",
    "group_scores",
    "how_to_read",
    "gain_in_detail",
    "carry_over",
    "head_to_head",
    "every_set",
    "tuning_effort",
    "published_scores",
    "word_reliance",
    "breakdowns",
    "provenance",
)


def all_sections(findings: Findings) -> list[Section]:
    modules = [importlib.import_module(f"{__name__}.{name}") for name in SECTION_FILES]
    return [section for module in modules for section in module.sections(findings)]
