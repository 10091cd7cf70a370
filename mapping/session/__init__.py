"""Stage two: neutral steps, put together as one conversation."""
