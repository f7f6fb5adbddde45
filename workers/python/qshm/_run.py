"""What a handler is given."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Optional

from . import _native
from ._values import moment, optional_moment, pack, unpack

# As native/worker.c builds and reads them. A result of None is plain success.
Claim = tuple[Optional[str], Optional[bytes], int, str, bytes, int, int, int, int, int, int]
HANDLER, PERSISTED, ID, JOB, DATA, SCHEDULED, STARTED, PREVIOUS, NEXT, ATTEMPT, CAUSE = range(11)
Result = Optional[tuple[str, Optional[str], Optional[bytes]]]  # outcome, message, data


class Run:
    """One attempt at one fire of a job. Fields are converted only when they are read."""

    __slots__ = ("_claim", "_worker", "_data", "_stopped")

    def __init__(self, claim: tuple[Any, ...], worker: _native.Worker) -> None:
        self._claim = claim
        self._worker = worker
        self._data: dict[str, Any] | None = None
        self._stopped: str | None = None  # the outcome, once the handler has been told to stop

    def __repr__(self) -> str:
        return f"<qshm.Run {self.id} of {self.job!r}, attempt {self.attempt}>"

    @property
    def id(self) -> int:
        return int(self._claim[ID])

    @property
    def job(self) -> str:
        """The job's key in full, such as "DEFAULT/nightly"."""
        return str(self._claim[JOB])

    @property
    def data(self) -> dict[str, Any]:
        """With persist_data, what a successful run changes here is kept."""
        if self._data is None:
            self._data = unpack(self._claim[DATA])
        return self._data

    @property
    def scheduled_ms(self) -> int:
        """The same for every attempt at this fire."""
        return int(self._claim[SCHEDULED])

    @property
    def scheduled(self) -> datetime:
        return moment(self._claim[SCHEDULED])

    @property
    def started(self) -> datetime:
        return moment(self._claim[STARTED])

    @property
    def previous_fire(self) -> datetime | None:
        return optional_moment(self._claim[PREVIOUS])

    @property
    def next_fire(self) -> datetime | None:
        return optional_moment(self._claim[NEXT])

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return int(self._claim[ATTEMPT])

    @property
    def cause(self) -> str:
        """One of schedule, manual, after, retry and recovery."""
        return _native.cause_word(self._claim[CAUSE])

    @property
    def recovering(self) -> bool:
        """Whether the attempt before this one was cut short by its worker's death."""
        return self.cause == "recovery"

    @property
    def should_stop(self) -> bool:
        """Whether the run has timed out or been cancelled."""
        self._stopped = self._stopped or self._worker.poll(self._claim[ID])
        return self._stopped is not None


def data_to_keep(run: Run) -> bytes | None:
    """The job's data with the run's changes, but without what was only laid over it for once."""
    if run._data is None:
        return None
    kept, given = unpack(run._claim[PERSISTED]), unpack(run._claim[DATA])
    for key in given.keys() - run._data.keys():
        kept.pop(key, None)
    for key, value in run._data.items():
        if key not in given or pack({key: given[key]}) != pack({key: value}):
            kept[key] = value
    return pack(kept)
