"""The errors that prevops raises. A message names the place, the value found and the fix."""


class PrevopsError(Exception):
    """The base of every error that prevops raises."""


class InputError(PrevopsError, ValueError):
    """An argument holds a value that prevops cannot work with."""


class ConfigError(PrevopsError):
    """The config or the command line is wrong. The CLI exits with 2."""


class InvalidBatch(PrevopsError):
    """A batch's content cannot be used. It is recorded as `invalid` until it is mended."""


class Unavailable(PrevopsError):
    """An outside system did not answer. Trying again later may work."""
