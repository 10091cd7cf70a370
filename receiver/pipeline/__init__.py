"""What follows intake: assemble, deliver, purge."""
