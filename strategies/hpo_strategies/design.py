"""The surrogate's constants. docs/surrogate.md shows what each part buys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Design:
    """The switches exist for the ablations.

    Attributes:
        centre: Whether the first trial is the middle of the space.
        saturate: Whether losses are squashed so that outliers cannot dominate.
        leaf_weight: The variance of the kernel on shared leaves, as a share of the smooth one's.
        additive_weight: The same for the kernel that adds up one effect for each input.
        fit_kernel: Whether length scales and noise are learnt.
        n_random, n_local, n_refined: Candidates from the prior, around the best trials, and
            around the best of those candidates.
        max_rows: The most trials that the Gaussian process holds.
    """

    centre: bool = True
    saturate: bool = True
    leaf_weight: float = 0.6
    additive_weight: float = 2.0
    fit_kernel: bool = True
    n_random: int = 150
    n_local: int = 200
    n_refined: int = 100
    max_rows: int = 128
