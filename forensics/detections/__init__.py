"""The detections. Each reads the event table and gives findings."""
