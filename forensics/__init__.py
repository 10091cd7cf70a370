"""vCons as an event table, and detections on that table."""
