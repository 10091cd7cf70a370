"""Deliver bytes to a folder, a webhook or a conserver."""
