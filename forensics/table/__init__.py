"""The event table: what goes into it, what counts once, and how it is written out."""
