"""The exceptions. native/convert.c picks one for each status of the library."""


class Error(Exception):
    """`message` has the value and the cause, and `hint` the remedy, if there is one."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidError(Error, ValueError):
    """A value is malformed or past a limit, or a schedule would never fire."""


class NotFoundError(Error, LookupError):
    """There is no such job or calendar."""


class ExistsError(Error):
    """The key or name is taken."""


class FullError(Error):
    """An arena of the store, or /dev/shm, is full."""


class UnavailableError(Error):
    """The lock's holder is stuck or the disk is failing. Nothing was changed."""


class InDoubtError(Error):
    """The change is made but may not be on disk. Repeating the call is safe."""


class RetiredError(Error):
    """The handle is out of service, and the store must be opened again."""


class Interrupted(Error):
    """A worker's claim was cut short by this process."""
