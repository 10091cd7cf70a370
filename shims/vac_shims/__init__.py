"""Agents' own file formats and SDKs, turned into OTLP."""
