"""The base of every error that this package raises on purpose."""


class ShimError(Exception):
    """An input cannot be read. The message is one line that names the cause."""
