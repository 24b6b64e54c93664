"""The ways in which a run ends early, other than by a fault of ours."""


class InputError(ValueError):
    """Bad input or options. The command shows the message alone and exits with status 2."""


class EmptyInput(InputError):
    """A file with no rows. Among several files, that is only worth a warning."""


class NoColumns(InputError):
    """An input with no column of numbers, beside those that have another role."""


class WriteError(OSError):
    """A file could not be written. The command shows the message alone and exits with status 1."""


class SharedWriteError(WriteError):
    """One that every rank knows of, so that all can stop in good order."""


class Stopped(Exception):
    """A signal stopped every rank at a checkpoint. The command exits with status 75."""
