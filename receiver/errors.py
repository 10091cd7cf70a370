"""The base of every error that the program raises on purpose."""


class ReceiverError(Exception):
    """A failure whose message is written for a person, and needs no traceback."""
