"""A seeded fleet of agent runs with planted incidents, and how well and how fast `scan` finds them."""
