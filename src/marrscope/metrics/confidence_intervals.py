"""95% confidence intervals by the jackknife over independent units (objects or identities).

The jackknife is deterministic and applies to ratios as well as means. Estimates keep their leave-one-out values,
so the difference between two models that were measured on the same units has a paired interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

UPPER_QUANTILE = 0.975
NORMAL_CRITICAL_VALUE = 1.959964  # the standard normal distribution's UPPER_QUANTILE


class Interval(NamedTuple):
    """A point estimate and the limits of its 95% confidence interval, which are NaN for a single unit."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A statistic and its jackknife replicates. Subtracting two estimates pairs them by unit.

    Attributes:
        value: The statistic over all units.
        leave_one_out_values: The statistic with each unit omitted in turn, `[units]`.
    """

    value: float
    leave_one_out_values: np.ndarray

    @classmethod
    def from_array(cls, values: np.ndarray) -> "Estimate":
        """Return the estimate that `values` `[1 + units]` holds: the value, then the leave-one-out values."""
        return cls(float(values[0]), values[1:])

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.leave_one_out_values - other.leave_one_out_values)

    @property
    def variance(self) -> float:
        """The jackknife variance of `value`; NaN with fewer than two units."""
        unit_count = len(self.leave_one_out_values)
        return float((unit_count - 1) * self.leave_one_out_values.var()) if unit_count > 1 else np.nan

    def compute_interval(self, lower: float = -np.inf, upper: float = np.inf) -> Interval:
        """Return Student's t interval, clipped to the statistic's range [`lower`, `upper`]."""
        return combine_seed_estimates([self], lower, upper)


def compute_jackknife(statistic: Callable[..., np.ndarray], *unit_values: np.ndarray) -> Estimate:
    """Estimate a function of sums over units.

    Args:
        statistic: Maps one array of sums `[K, ...]` for each of `unit_values` to `[K]`.
        unit_values: Each unit's contribution to each sum, `[units, ...]`.
    """
    totals = [values.sum(0, keepdims=True, dtype=np.float64) for values in unit_values]
    with np.errstate(divide="ignore", invalid="ignore"):
        leave_one_out_totals = [total - values for total, values in zip(totals, unit_values, strict=True)]
        return Estimate(float(statistic(*totals)[0]), statistic(*leave_one_out_totals))


def sum_by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Sum `values` `[samples, ...]` by their labels `units` `[samples]`, giving `[units, ...]` in sorted order."""
    unique_units, unit_indices = np.unique(units, return_inverse=True)
    sums = np.zeros((len(unique_units), *values.shape[1:]))
    np.add.at(sums, unit_indices, values)
    return sums


def combine_seed_estimates(estimates: Sequence[Estimate], lower: float = -np.inf, upper: float = np.inf) -> Interval:
    """Return the mean over seeds, with an interval that includes the variance over both units and seeds.

    Seeds may share their units, so the variance over units is not divided by the number of seeds. The two variances
    are added, with Welch-Satterthwaite degrees of freedom, which is conservative.

    Args:
        estimates: One estimate for each seed.
        lower: Minimum of the statistic's range, to which the interval is clipped.
        upper: Maximum of the statistic's range.
    """
    values = np.array([estimate.value for estimate in estimates])
    variances = [np.mean([estimate.variance for estimate in estimates])]
    degrees_of_freedom = [len(estimates[0].leave_one_out_values) - 1]
    if len(values) > 1:
        variances.append(values.var(ddof=1) / len(values))
        degrees_of_freedom.append(len(values) - 1)
    total_variance = sum(variances)
    half_width = total_variance  # a variance of 0 or NaN carries over to the interval
    if total_variance > 0:
        components = zip(variances, degrees_of_freedom, strict=True)
        effective_degrees = 1 / sum((variance / total_variance) ** 2 / degrees for variance, degrees in components)
        half_width = _compute_critical_value(effective_degrees) * np.sqrt(total_variance)
    mean = float(values.mean())
    return Interval(mean, float(np.maximum(mean - half_width, lower)), float(np.minimum(mean + half_width, upper)))


def average_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of `estimates`, which were measured on the same units."""
    leave_one_out_values = np.mean([estimate.leave_one_out_values for estimate in estimates], 0)
    return Estimate(float(np.mean([estimate.value for estimate in estimates])), leave_one_out_values)


def add_draw_variance(
    interval: Interval, draws: Sequence[Estimate], factor: float, lower: float = -np.inf, upper: float = np.inf
) -> Interval:
    """Widen `interval` by `factor` times the variance between `draws`, within the range [`lower`, `upper`].

    Half-widths add in quadrature, each with its own t quantile (Banerjee, 1961). Unlike Welch's approximation, that
    keeps its coverage with as few as two draws. Fewer than two leave `interval` as it is.
    """
    if len(draws) < 2:
        return interval
    variance = factor * np.var([draw.value for draw in draws], ddof=1)
    draw_half_width = _compute_critical_value(len(draws) - 1) * np.sqrt(variance)
    low = interval.value - np.hypot(interval.value - interval.low, draw_half_width)
    high = interval.value + np.hypot(interval.high - interval.value, draw_half_width)
    return Interval(interval.value, float(np.maximum(low, lower)), float(np.minimum(high, upper)))


def compute_wilson_interval(proportion: np.ndarray, trial_count: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and high limits of Wilson's interval, whose width is non-zero even at proportions of 0 and 1.

    Args:
        proportion: Observed fractions of successes, `[...]`.
        trial_count: Numbers of independent trials, broadcastable to `proportion`.
    """
    z = NORMAL_CRITICAL_VALUE
    center = proportion + z**2 / (2 * trial_count)
    half_width = z * np.sqrt(proportion * (1 - proportion) / trial_count + z**2 / (4 * trial_count**2))
    denominator = 1 + z**2 / trial_count
    return (center - half_width) / denominator, (center + half_width) / denominator


def _compute_critical_value(degrees_of_freedom: float) -> float:
    """Return the `UPPER_QUANTILE` of Student's t distribution with `degrees_of_freedom`."""
    from scipy.special import stdtrit  # slow to import, and a report does not need it

    return stdtrit(degrees_of_freedom, UPPER_QUANTILE)
