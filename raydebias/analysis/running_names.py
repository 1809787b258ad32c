"""The short names of a study that is still adding runs."""

from raydebias.analysis.loading import short_names_of
from raydebias.analysis.naming import short_names
from raydebias.pacing import Paced
from raydebias.record import names
from raydebias.record.folder import Record
from raydebias.record.values import Run


class RunningNames:
    def __init__(self, record: Record) -> None:
        self._record, self._of_all = record, Paced(lambda: short_names_of(record))

    def of(self, run: Run) -> str:
        """A run that came since they were last worked out is named as if it had no rival."""
        record = self._record
        known = self._of_all().get(run.config)
        return known or short_names([run], None, names.load(record.folder), record.manifest.has_original)[run.config]
