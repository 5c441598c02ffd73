"""At what learning rate, and on how many rows, a boosting search can afford to explore."""

from dataclasses import dataclass

from hpo_spaces.boosters import MANY_ROWS

PILOT_RATE, HIGHEST_RATE, LOWEST_EXPLORING_RATE = 0.2, 0.35, 0.05
# A rate counts as lower than another only below this share of it.
CLEARLY_LOWER = 0.7
# Exploring gets fewer rows if fewer unraced trials than the first number would fit, and a lower
# rate if more than the second would.
FEW_TRIALS, MANY_TRIALS = 8, 25
# With many rows, even so few trials on all of them are better than more on a sample.
FEWEST_TRIALS = 4
# What is best on fewer than `LEAST_ROWS` says little about the whole table.
LARGE_TABLE, LEAST_ROWS = 10_000, 4_000
# A sample saves less time than its share, since each node of a tree has a fixed cost.
SAMPLE_EXPONENT = 0.7
# The best of hundreds of trials owes its lead to luck, and would outscore confirmed models that
# do better on new rows. So when there are that many they leave some rows out, and cannot win.
SCOUTING = 0.9
# An audition is the one large fit in miniature: these shares of the rows and of the time budget.
AUDITION_ROWS, AUDITION_SHARE, AUDITIONS = 0.04, 0.02, 2


@dataclass(frozen=True)
class Level:
    """With a number of `starts`, only so many of the portfolio run, and the strategy not at all."""

    rate: float
    fidelity: float = 1.0
    starts: int | None = None


def audition_fidelity(rows: int) -> float | None:
    """None where a small sample would have too few rows."""
    return round(max(AUDITION_ROWS, LEAST_ROWS / rows), 4) if rows >= MANY_ROWS else None


def choose_level(affordable: float, rows: int, may_scout: bool) -> Level:
    """`affordable` trials on all `rows`, at the pilot's rate, fit in the time for exploring."""
    if affordable < FEW_TRIALS and (fidelity := audition_fidelity(rows)):
        # A search on a sample would end with trees too small for the whole table.
        is_short = affordable < FEWEST_TRIALS
        return Level(HIGHEST_RATE, fidelity, AUDITIONS) if is_short else Level(PILOT_RATE)
    if affordable < FEW_TRIALS and rows >= LARGE_TABLE:
        wanted = (affordable / FEW_TRIALS) ** (1 / SAMPLE_EXPONENT)
        share = max(wanted, LEAST_ROWS / rows)
        if affordable / share**SAMPLE_EXPONENT < FEW_TRIALS / 2:
            return Level(PILOT_RATE, starts=0)
        return Level(PILOT_RATE, round(share, 4) if share < 0.6 else 1.0)
    rate = max(PILOT_RATE * (MANY_TRIALS / affordable) ** 0.7, LOWEST_EXPLORING_RATE)
    if rate > CLEARLY_LOWER * PILOT_RATE:
        return Level(PILOT_RATE)
    return Level(rate, SCOUTING if may_scout else 1.0)
