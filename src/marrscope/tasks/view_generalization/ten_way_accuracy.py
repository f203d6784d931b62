"""Accuracy against a fixed number of distractors, which compares networks that have different numbers of classes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from marrscope.tasks.view_generalization.view_split import ViewSplit
from marrscope.utils.batching import concatenate_batches

DISTRACTOR_COUNT = 9


def compute_win_probabilities(scores: Tensor, true_indices: Tensor) -> Tensor:
    """Return the probability `[N]` that the true object outscores `DISTRACTOR_COUNT` others, drawn at random.

    Args:
        scores: `[N, O]`, with O above `DISTRACTOR_COUNT`. A tie counts as a loss.
        true_indices: `[N]` columns of `scores`.
    """
    beaten_counts = (scores < scores.gather(1, true_indices[:, None])).sum(1, keepdim=True).cpu()
    draws = torch.arange(DISTRACTOR_COUNT)
    return ((beaten_counts - draws).clamp(min=0) / (scores.shape[1] - 1 - draws)).prod(1)


def compute_ten_way_accuracy(
    compute_scores: Callable[[np.ndarray], Tensor], split: ViewSplit, batch_size: int
) -> np.ndarray:
    """Return `[V]`: the mean of `compute_win_probabilities` over the test objects, in views about the training axis.

    Other views are NaN, as are all views if there are too few objects.

    Args:
        compute_scores: Maps stimulus indices `[N]`, in the order of `split`, to a score `[N, O]` for each object.
        split: The objects and views.
        batch_size: The largest N.
    """
    view_count = len(split.views)
    rows, view_indices = np.nonzero(split.get_trial_mask()[split.test_object_indices] & split.is_on_train_axis)
    if split.object_count <= DISTRACTOR_COUNT or not len(rows):
        return np.full(view_count, np.nan)
    object_indices = split.test_object_indices[rows]

    def evaluate_trials(trials: np.ndarray) -> Tensor:
        scores = compute_scores(object_indices[trials] * view_count + view_indices[trials])
        return compute_win_probabilities(scores, torch.from_numpy(object_indices[trials]).to(scores.device))

    probabilities = concatenate_batches(len(rows), evaluate_trials, batch_size).numpy()
    trial_counts = np.bincount(view_indices, minlength=view_count)
    return np.bincount(view_indices, probabilities, view_count) / np.where(trial_counts, trial_counts, np.nan)
