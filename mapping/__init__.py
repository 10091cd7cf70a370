"""OTLP to a typed session, and a session to a vCon. No I/O and no clock."""
