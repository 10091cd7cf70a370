"""The errors that a store raises on purpose."""


class StoreError(Exception):
    """The store cannot do what was asked. The message is written for a person."""
