"""Collect, learn and judge the memory that ships with the surrogate."""
