"""The errors that commands report without a traceback."""


class ThawrecError(Exception):
    """An error that the user can correct. The message names its cause, its location and the remedy."""


class UnavailableError(ThawrecError):
    """Kafka or Redis is unreachable or timed out. The same call may succeed on a retry."""


Unavailable = UnavailableError
"""The documented alias of `UnavailableError`."""
