import numpy as np
import pytest
import torch
from scipy import stats

from marrscope.subjects.template_matching.index import TemplateIndex
from marrscope.tasks.view_planning.candidate_search import create_candidate_search
from marrscope.tasks.view_planning.evaluation import IdentificationEvaluator, PoseEvaluator


def test_interval_of_a_single_object_is_over_its_views():
    errors = torch.tensor([10.0, 20, 40, 70, 999])
    query_mask = np.array([[True, True, True, True, False]])
    evaluator = PoseEvaluator(query_mask, np.array([0]), [torch.ones(5, 1)], [errors[:, None]])
    actual = evaluator.estimate_score(evaluator.run_trials([[[[0]]]])[0]).compute_interval()
    expected = stats.ttest_1samp(errors[:4], 0).confidence_interval()
    assert (actual.low, actual.high) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("plans", "expected"), [([[[0], [0]]], 1), ([[[1], [1]]], 0), ([[[0], [0]], [[1], [1]]], 0.5)])
def test_accuracy_uses_only_the_planned_templates(plans, expected):
    # Each object's first candidate equals its queries, and its second equals the other object's.
    descriptors = torch.eye(2)[[0, 1, 1, 0], None]
    index = TemplateIndex.from_descriptors(descriptors, torch.tensor([0, 0, 1, 1]), seed=0)
    queries = torch.eye(2)[:, None, None].expand(2, 4, 1, 2)
    evaluator = IdentificationEvaluator(
        np.ones((2, 4), bool), np.arange(2), create_candidate_search(index), queries.__getitem__
    )
    assert evaluator.estimate_score(evaluator.run_trials([plans])[0]).value == expected
