"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input or options. The command shows the message alone and exits with status 2."""
