"""The base of every error that this package raises on purpose."""


class RecordError(Exception):
    """A vCon, key or certificate cannot be used. The message is written for a person."""
