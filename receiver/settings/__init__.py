"""The settings: one schema, read from a YAML file and the environment."""

from receiver.settings.loading import load_settings
from receiver.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
