"""Sizes beyond real use, past which a space is refused instead of filling time or memory."""

MAX_GRID = 1_000_000
MAX_DIMENSIONS = 1_000
MAX_CHOICES = 100_000
MAX_BRANCHES = 10_000
MAX_INTEGER = 10**10
MAX_FILE_BYTES = 1_000_000
MAX_FILE_NODES = 200_000


def check_limit(count: float, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"The search space has more than {limit:,} {what}. {remedy}")


def check_dimensions(count: int) -> None:
    check_limit(count, MAX_DIMENSIONS, "parameters", "Fix those that matter least.")
