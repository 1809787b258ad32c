"""Which step gives a run its model."""

from raydebias.steps.interpolation import Interpolation
from raydebias.steps.model_step import ModelStep
from raydebias.steps.training import Training
from raydebias.steps.untouched import Untouched
from raydebias.train.setting import Setting


def step_of(setting: Setting, seed: int) -> ModelStep:
    if setting.untouched:
        return Untouched(setting, seed)
    return Interpolation(setting, seed) if setting.interpolate < 1 else Training(setting, seed)
