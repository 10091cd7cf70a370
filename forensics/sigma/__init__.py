"""Sigma rules, parsed by pySigma and compiled here to SQL over the event table."""
