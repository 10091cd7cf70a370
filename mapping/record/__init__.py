"""Stage three: vCons written, read, signed, verified and redacted."""
