"""Benchmarks, and the seeded workloads that they share with the tests."""
