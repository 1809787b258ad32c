"""The losses as plain functions, for use in another training loop. Importing them imports neither Ray nor MLflow.

Each returns the batch's scalar loss. All but `mce` and `mce_ci` pass no gradient to `bias_logits`, so to train a bias
model alongside, add its own cross-entropy.
"""

from raydebias.methods.conf_reg import conf_reg
from raydebias.methods.dfl import dfl
from raydebias.methods.learned_mixin import learned_mixin
from raydebias.methods.mce import mce
from raydebias.methods.mce_ci import mce_ci
from raydebias.methods.poe import poe
from raydebias.methods.poe_distil import poe_distil
from raydebias.methods.reweight import reweight
from raydebias.methods.rubi import rubi
from raydebias.methods.rubi_log import rubi_log
from raydebias.methods.rubi_norm import rubi_norm

__all__ = [
    "conf_reg",
    "dfl",
    "learned_mixin",
    "mce",
    "mce_ci",
    "poe",
    "poe_distil",
    "reweight",
    "rubi",
    "rubi_log",
    "rubi_norm",
]
