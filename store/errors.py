"""The errors that a store raises on purpose."""


class StoreError(Exception):
    """The store cannot do what was asked. The message is written for a person."""


class StoreUnavailableError(StoreError):
    """The database is away, locked, full or unwritable. The same call may succeed later."""
