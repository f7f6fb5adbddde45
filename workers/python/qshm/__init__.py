"""One schedule for all the processes of a host, with no server.

    store = qshm.Store("/var/lib/app/jobs")

    @store.job(cron="0 3 * * *", tz="Europe/Berlin", recover=True)
    def nightly(run): ...

    store.start()
"""

from ._errors import (
    Error,
    ExistsError,
    FullError,
    InDoubtError,
    InvalidError,
    NotFoundError,
    UnavailableError,
)
from ._native import VERSION
from ._records import Job, RunRecord, Trigger
from ._run import Run
from ._store import Batch, Store

__version__ = VERSION
__all__ = [
    "Batch",
    "Error",
    "ExistsError",
    "FullError",
    "InDoubtError",
    "InvalidError",
    "Job",
    "NotFoundError",
    "Run",
    "RunRecord",
    "Store",
    "Trigger",
    "UnavailableError",
]
