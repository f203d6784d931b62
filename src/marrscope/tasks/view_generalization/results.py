"""From trial outcomes to scores and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from marrscope.config.names import AXES, SPHERE_AXIS
from marrscope.metrics.confidence_intervals import Estimate, compute_jackknife, compute_wilson_interval
from marrscope.tasks.view_generalization.evaluation import NO_TRIAL, TrialOutcomes
from marrscope.tasks.view_generalization.metrics import (
    compute_half_width,
    compute_tuning_curves,
    compute_view_based_baseline,
    select_signature_views,
)
from marrscope.tasks.view_generalization.view_split import ViewSplit


@dataclass(frozen=True, eq=False)
class RecognitionResults:
    """One recognizer's `trials` on one `split`. Estimates are jackknifed over the T test objects.

    Attributes:
        ten_way_accuracy: For a trained network, the result `[V]` of `compute_ten_way_accuracy`.
    """

    split: ViewSplit
    trials: TrialOutcomes
    ten_way_accuracy: np.ndarray | None = None

    @property
    def has_baseline(self) -> bool:
        """Whether there is a tuning curve, from which the view-based baseline follows."""
        return bool(self.trials.tuning_trial_counts.any()) and self.split.has_single_train_axis

    @cached_property
    def _train_view_mask(self) -> np.ndarray:
        return self.split.get_train_view_mask()

    @property
    def _tuning_counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.trials.tuning_correct_counts, self.trials.tuning_trial_counts

    def _select_trials(self, view_mask: np.ndarray, on_train_views: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return masks `[T, view_mask.sum()]` of the correct trials and of all trials, on test or on training views."""
        outcomes = self.trials.outcomes[:, view_mask]
        is_counted = (self._train_view_mask[:, view_mask] == on_train_views) & (outcomes != NO_TRIAL)
        return is_counted & (outcomes == 1), is_counted

    def _estimate_accuracy(self, view_mask: np.ndarray, on_train_views: bool = False) -> Estimate:
        is_correct, is_counted = self._select_trials(view_mask, on_train_views)
        return compute_jackknife(np.divide, is_correct.sum(1), is_counted.sum(1))

    def _estimate_baseline(self, view_mask: np.ndarray) -> Estimate:
        """Return the expected accuracy of the view-based baseline on the test trials in `view_mask` `[V]`."""
        angles = self.split.angles[view_mask]

        def compute_accuracy(correct_counts: np.ndarray, trial_counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
            curves = compute_tuning_curves(correct_counts, trial_counts)
            baseline = compute_view_based_baseline(curves, angles, self.split.train_angles)
            return (baseline * weights).sum(1) / weights.sum(1)

        _, is_counted = self._select_trials(view_mask)
        return compute_jackknife(compute_accuracy, *self._tuning_counts, is_counted)

    def _estimate_signature_baseline(self, view_mask: np.ndarray) -> Estimate:
        """Return the accuracy of the best single training view for each view in `view_mask` `[V]`.

        The tuning curve averages over views all around an object. Where the training views are more distinctive than
        the rest, as the front of a head is, it understates what they achieve without being combined. A trained network
        has only the tuning curve.
        """
        single_view_outcomes = self.trials.single_view_outcomes[:, view_mask[self.split.is_on_train_axis]]
        if not single_view_outcomes.size:
            return self._estimate_baseline(view_mask)

        def compute_accuracy(correct_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
            return correct_counts.max(2).sum(1) / trial_counts.sum(1)

        _, is_counted = self._select_trials(view_mask)
        return compute_jackknife(compute_accuracy, single_view_outcomes & is_counted[..., None], is_counted)

    def _compute_half_width(self, correct_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
        return compute_half_width(compute_tuning_curves(correct_counts, trial_counts), self.split.chance)

    @staticmethod
    def _compute_mirror_accuracy(correct_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
        curves = compute_tuning_curves(correct_counts, trial_counts)
        return curves[:, curves.shape[1] // 2]

    def estimate_scores(self) -> dict[str, Estimate]:
        """Return the accuracy about each axis and the scores of the tuning curve, by metric name."""
        split = self.split
        scores = {
            "unseen_accuracy": self._estimate_accuracy(split.is_on_train_axis),
            "known_accuracy": self._estimate_accuracy(split.is_on_train_axis, on_train_views=True),
        }
        for axis in (*AXES, SPHERE_AXIS):
            view_mask = split.get_axis_mask(axis)
            if axis != split.train_axis and view_mask.any():
                scores[f"{axis}_accuracy"] = self._estimate_accuracy(view_mask)
        if self.has_baseline:
            scores["unseen_gain"] = scores["unseen_accuracy"] - self._estimate_baseline(split.is_on_train_axis)
            scores["tuning_half_width"] = compute_jackknife(self._compute_half_width, *self._tuning_counts)
            scores["mirror_accuracy"] = compute_jackknife(self._compute_mirror_accuracy, *self._tuning_counts)
        return scores

    def estimate_signature_scores(self) -> dict[str, Estimate]:
        """Return the scores that `classify_theory` reads, by metric name, for the signatures that have trials."""
        if not self.split.has_single_train_axis:
            return {}
        scores = {}
        for signature, view_mask in select_signature_views(self.split).items():
            _, is_counted = self._select_trials(view_mask)
            if not is_counted.any():
                continue
            accuracy = self._estimate_accuracy(view_mask)
            scores[f"{signature}_accuracy"] = accuracy
            if signature != "new_axis" and self.has_baseline:
                scores[f"{signature}_gain"] = accuracy - self._estimate_signature_baseline(view_mask)
        return scores

    def build_accuracy_table(self) -> pd.DataFrame:
        """Return the rows of `accuracy.csv`: one for each tested view, with a Wilson interval over objects."""
        split = self.split
        trial_counts = (self.trials.outcomes != NO_TRIAL).sum(0)
        denominators = np.maximum(trial_counts, 1)
        accuracy = (self.trials.outcomes == 1).sum(0) / denominators
        low, high = compute_wilson_interval(accuracy, denominators)
        table = split.views.assign(
            seen=self._train_view_mask.any(0),
            accuracy=accuracy,
            low=low,
            high=high,
            objects=trial_counts,
            baseline=np.nan,
            ten_way_accuracy=np.nan if self.ten_way_accuracy is None else self.ten_way_accuracy,
        )
        if self.has_baseline:
            curves = compute_tuning_curves(*(counts.sum(0, keepdims=True) for counts in self._tuning_counts))
            baseline = compute_view_based_baseline(curves, split.angles[split.is_on_train_axis], split.train_angles)
            table.loc[split.is_on_train_axis, "baseline"] = baseline[0]
        return table[trial_counts > 0]

    def build_tuning_table(self) -> pd.DataFrame:
        """Return the rows of `tuning.csv`: accuracy by angle from a single training view. Empty without a baseline."""
        correct_counts = self.trials.tuning_correct_counts.sum(0)
        trial_counts = self.trials.tuning_trial_counts.sum(0)
        angles = np.arange(len(trial_counts)) * 360 / len(trial_counts)
        table = pd.DataFrame({"angle": angles, "accuracy": correct_counts / np.maximum(trial_counts, 1)})
        return table[(trial_counts > 0) & self.has_baseline]

    def build_object_table(self, object_names: Sequence[str]) -> pd.DataFrame:
        """Return the rows of `objects.csv`: each test object's unseen-view accuracy, labelled from `object_names`."""
        is_correct, is_counted = self._select_trials(self.split.is_on_train_axis)
        names = [object_names[index] for index in self.split.test_object_indices]
        return pd.DataFrame({"object": names, "unseen_accuracy": is_correct.sum(1) / is_counted.sum(1)})


def collect_seed_estimates(
    seed_results: Sequence[RecognitionResults], *, include_signatures: bool
) -> dict[str, list[Estimate]]:
    """Return one estimate per seed for each metric that every seed has.

    Args:
        seed_results: One subject's results for each seed.
        include_signatures: Add the scores of `estimate_signature_scores`.
    """
    seed_scores = []
    for results in seed_results:
        scores = results.estimate_scores()
        if include_signatures:
            scores |= results.estimate_signature_scores()
        seed_scores.append(scores)
    shared_names = [name for name in seed_scores[0] if all(name in scores for scores in seed_scores)]
    return {name: [scores[name] for scores in seed_scores] for name in shared_names}
