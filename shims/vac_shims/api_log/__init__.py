"""What logs of a model API have in common: pairs of request and response, which join into conversations."""
