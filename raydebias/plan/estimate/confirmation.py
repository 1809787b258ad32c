"""How many configurations a study will confirm, judged from its spec before the search has chosen them.

One count serves the time and the disk. They differ only in how many of the search's optional choices they expect.
"""

from dataclasses import dataclass

from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.train.setting import Setting

# The two picks and the frontier's points are often configurations that are confirmed anyway, as a method's best is.
LIKELY, AT_MOST = 0.5, 1.0
_PICKS = 2  # the search's own, and the best in domain


@dataclass(frozen=True)
class ConfirmedCounts:
    """The configurations that are trained on each fresh seed, grouped by what they cost."""

    listed: list[Setting]  # the grid, with its twins
    baselines: int  # at the study's own recipe, and tuned
    searched: float  # what the search puts forward, with twins and the pick's control
    blends: float  # interpolations, which are only scored
    deeper: int  # a try with more layers, with its twin and control

    @property
    def total(self) -> float:
        return len(self.listed) + self.baselines + self.searched + self.blends + self.deeper


def confirmed_counts(spec: StudySpec, distinct_share: float) -> ConfirmedCounts:
    """`distinct_share` of the picks and the frontier's points are taken to be configurations of their own."""
    space = Space(spec)
    search = spec.search
    has_controls = spec.confirm.controls
    adds_rows = any(setting.added_pairs for setting in space.reachable)

    method_bests = len(space.methods) if spec.confirm.each_method else 0
    other_choices = distinct_share * (_PICKS + spec.confirm.pareto)
    chosen = min(search.trials, method_bests + other_choices)
    # The best loss is also tried on the grid's best added rows, whose own run is its twin.
    combined = 1 if search.trials and adds_rows and not space.adding else 0
    twins_and_control = _twins(space, chosen) + adds_rows if has_controls else 0

    blends: float = len(search.interpolate)
    if blends:
        blends += min(search.trials, other_choices)  # a chosen blend brings the run that it was made from
    deeper = 0
    if search.deeper and space.methods:
        deeper = 1 + has_controls * (2 if space.adding else 1)
    return ConfirmedCounts(
        listed=space.grid + (_twins_of_grid(space) if has_controls else []),
        baselines=2 if space.recipe_ranges and search.trials else 1,
        searched=chosen + combined + twins_and_control,
        blends=blends * (2 if has_controls else 1),
        deeper=deeper,
    )


def _twins(space: Space, chosen: float) -> float:
    """Trials that differ in more than their loss have a twin each. Otherwise they share one, or it is the baseline."""
    if space.adding or space.recipe_ranges or "anchor" in space.search.ranges:
        return chosen
    return 1 if chosen and space.search.stage_rows else 0


def _twins_of_grid(space: Space) -> list[Setting]:
    twins = dict.fromkeys(setting.without_loss for setting in space.grid if setting.method != "none")
    return [twin for twin in twins if twin != Setting() and twin not in space.grid]
