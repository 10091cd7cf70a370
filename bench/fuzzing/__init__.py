"""What bench/fuzz.py and the seeded tests share. A case is one or more files of JSON Lines, joined by `NEXT_FILE`."""

NEXT_FILE = b"\n\f\n"
