"""The errors that geoweed raises on purpose."""

import os
import warnings


class GeoweedError(Exception):
    """Something that the user can put right. The message says what is wrong, where, and what to do."""


class StorageError(GeoweedError):
    """A store did not answer. Trying again may work."""


class GeoweedWarning(UserWarning):
    """The work went on, but the user should know this."""


def warn(message: str) -> None:
    warnings.warn(message, GeoweedWarning, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))
