"""The program: its settings, command line, intake and pipeline."""
