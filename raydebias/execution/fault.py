"""What went wrong in a job, in a form that reaches the driver."""

from dataclasses import dataclass
from enum import StrEnum

from raydebias.errors import cause_of, is_out_of_memory
from raydebias.io.storage import StorageError
from raydebias.steps.graph import MissingStep
from raydebias.train.loop import Diverged


class Kind(StrEnum):
    MISSING_STEP = "missing step"  # the cause is its key
    DIVERGED = "diverged"
    STORAGE = "storage"
    ERROR = "error"
    DIED = "died"
    OTHER_VERSIONS = "other versions"  # the fault is the node's, so it stops the study and fails no run


@dataclass(frozen=True)
class Fault:
    kind: Kind
    cause: str
    out_of_memory: bool = False

    @staticmethod
    def of(error: BaseException) -> "Fault":
        if isinstance(error, MissingStep):
            return Fault(Kind.MISSING_STEP, str(error))
        if is_out_of_memory(error):
            advice = "Out of memory. Raise resources.pieces, or lower model.max_length or resources.max_concurrent."
            return Fault(Kind.ERROR, f"{advice} {cause_of(error)}", True)
        if isinstance(error, Diverged):
            return Fault(Kind.DIVERGED, cause_of(error))
        return Fault(Kind.STORAGE if isinstance(error, StorageError) else Kind.ERROR, cause_of(error))
