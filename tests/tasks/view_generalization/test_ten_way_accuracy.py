from math import comb

import numpy as np
import pytest
import torch

from marrscope.tasks.view_generalization.ten_way_accuracy import compute_ten_way_accuracy, compute_win_probabilities
from marrscope.tasks.view_generalization.view_split import create_rendered_split


def create_split(object_count):
    return create_rendered_split(
        object_count, np.arange(0, object_count, 2), (0,), axis="y", step=90, pair_step=0, tilt=0
    )


def test_probability_is_the_fraction_of_distractor_sets_that_score_lower():
    actual = compute_win_probabilities(torch.arange(30.0).expand(30, -1), torch.arange(30))
    assert actual.tolist() == pytest.approx([comb(rank, 9) / comb(29, 9) for rank in range(30)])


def test_constant_scores_never_win():
    assert compute_win_probabilities(torch.zeros(1, 12), torch.tensor([0])).item() == 0


@pytest.mark.parametrize("object_count", [400, 4000])
def test_random_scores_win_a_tenth_of_trials_with_any_number_of_objects(object_count):
    torch.manual_seed(0)
    accuracy = compute_ten_way_accuracy(
        lambda rows: torch.rand(len(rows), object_count), create_split(object_count), 64
    )
    assert np.nanmean(accuracy) == pytest.approx(0.1, abs=0.025)


def test_accuracy_is_reported_for_each_view_about_the_training_axis():
    def compute_scores(stimulus_indices):
        object_indices, view_indices = np.divmod(stimulus_indices, 12)
        return torch.eye(10)[object_indices + (view_indices == 2)]

    expected = [1, 1, 0, 1] + [np.nan] * 8
    np.testing.assert_allclose(compute_ten_way_accuracy(compute_scores, create_split(10), 3), expected)


def test_fewer_than_ten_objects_have_no_accuracy():
    assert np.isnan(compute_ten_way_accuracy(None, create_split(9), 3)).all()
