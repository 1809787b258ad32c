"""What went wrong in a job, in a form that reaches the driver."""

from dataclasses import dataclass
from enum import StrEnum

from raydebias.errors import cause_of, is_out_of_memory
from raydebias.io.storage import StorageError
from raydebias.steps.graph import MissingStep
from raydebias.train.loop import Diverged


class FaultKind(StrEnum):
    MISSING_STEP = "missing step"  # The fault's cause is then the step's key.
    DIVERGED = "diverged"
    STORAGE = "storage"
    ERROR = "error"
    DIED = "died"
    OTHER_VERSIONS = "other versions"  # The fault is the node's, so it stops the study and fails no run.


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    cause: str
    out_of_memory: bool = False

    @staticmethod
    def of(error: BaseException) -> "Fault":
        if isinstance(error, MissingStep):
            return Fault(FaultKind.MISSING_STEP, str(error))
        if is_out_of_memory(error):
            advice = "Out of memory. Raise resources.pieces, or lower model.max_length or resources.max_concurrent."
            return Fault(FaultKind.ERROR, f"{advice} {cause_of(error)}", out_of_memory=True)
        if isinstance(error, Diverged):
            return Fault(FaultKind.DIVERGED, cause_of(error))
        return Fault(FaultKind.STORAGE if isinstance(error, StorageError) else FaultKind.ERROR, cause_of(error))
