"""Benchmarks against the fastest peers and against earlier revisions: see docs/benchmarking.md."""
