"""Stage one: each producer's vocabulary, read into neutral steps."""
