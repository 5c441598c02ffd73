"""Benchmarks for costly objectives: stopping laggards, and two objectives at once."""
