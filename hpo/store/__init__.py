"""The append-only log of a study, in memory, on SQLite and on PostgreSQL."""
