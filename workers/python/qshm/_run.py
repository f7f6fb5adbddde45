"""What a handler is given."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Optional

from . import _native
from ._values import moment, optional_moment, pack, unpack

# As native/worker.c reads it. None is plain success.
Result = Optional[tuple[str, Optional[str], Optional[bytes]]]  # outcome, message, data


class Run(_native.Claim):
    """One attempt at one fire of a job. Fields are converted only when they are read."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<qshm.Run {self.id} of {self.job!r}, attempt {self.attempt}>"

    @property
    def data(self) -> dict[str, Any]:
        """With persist_data, what a successful run changes here is kept."""
        data = self._data
        if data is None:
            data = self._data = unpack(self._packed)
        return data

    @property
    def scheduled(self) -> datetime:
        return moment(self.scheduled_ms)

    @property
    def started(self) -> datetime:
        return moment(self._started_ms)

    @property
    def previous_fire(self) -> datetime | None:
        return optional_moment(self._previous_ms)

    @property
    def next_fire(self) -> datetime | None:
        return optional_moment(self._next_ms)

    @property
    def cause(self) -> str:
        """One of schedule, manual, after, retry and recovery."""
        return _native.cause_word(self._cause)

    @property
    def recovering(self) -> bool:
        """Whether the attempt before this one was cut short by its worker's death."""
        return self.cause == "recovery"

    @property
    def should_stop(self) -> bool:
        """Whether the run has timed out or been cancelled."""
        self._stopped = self._stopped or self._worker.poll(self.id)
        return self._stopped is not None


def data_to_keep(run: Run, persisted: bytes) -> bytes | None:
    """The job's data with the run's changes, but without what was only laid over it for once."""
    if run._data is None:
        return None
    kept, given = unpack(persisted), unpack(run._packed)
    for key in given.keys() - run._data.keys():
        kept.pop(key, None)
    for key, value in run._data.items():
        if key not in given or pack({key: given[key]}) != pack({key: value}):
            kept[key] = value
    return pack(kept)
