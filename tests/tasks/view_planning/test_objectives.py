import numpy as np
import pytest
import torch

from marrscope.subjects.template_matching.index import TemplateIndex
from marrscope.tasks.view_planning.candidate_search import create_candidate_search
from marrscope.tasks.view_planning.objectives import REFERENCE_QUERY_COUNT, IdentificationObjective, PoseObjective
from marrscope.tasks.view_planning.similarity import compute_similarity_table

OBJECT_COUNT = 4


def create_table(candidates, queries, rival_count=OBJECT_COUNT):
    object_indices = torch.arange(len(candidates))
    template_objects = object_indices.repeat_interleave(candidates.shape[1])
    index = TemplateIndex.from_descriptors(candidates.flatten(0, 1)[:, None], template_objects, seed=0)
    masks = (np.ones(candidates.shape[:2], bool), np.ones(queries.shape[:2], bool))
    search = create_candidate_search(index)
    return compute_similarity_table(
        search, queries[:, :, None].__getitem__, *masks, object_indices.numpy(), rival_count
    )


@pytest.mark.parametrize("max_block_elements", [1, 3, 100])
def test_table_compares_each_query_with_its_nearest_rival(max_block_elements, monkeypatch):
    monkeypatch.setattr("marrscope.tasks.view_planning.similarity.MAX_BLOCK_ELEMENTS", max_block_elements)
    positions = torch.tensor([0.0, 1, 3, 7]).view(4, 1, 1)
    table = create_table(positions, positions, rival_count=1)
    assert [indices.tolist() for indices in table.query_indices] == [[0, 1], [1, 0, 2], [2, 3], [3]]
    assert table.margins[1].flatten().tolist() == [0, -0.5, -2]


@pytest.fixture
def objective():
    generator = torch.Generator().manual_seed(0)
    candidates = torch.randn(OBJECT_COUNT, 9, 5, generator=generator)
    queries = candidates[:, :6] + 0.3 * torch.randn(OBJECT_COUNT, 6, 5, generator=generator)
    objective = IdentificationObjective(create_table(candidates, queries))
    for object_index in range(OBJECT_COUNT):
        objective.set_views(object_index, [0])
    return objective


def test_gain_equals_the_change_in_the_objective(objective):
    initial_value = objective.compute_value()
    actual = float(objective.compute_gains(2)[5])
    objective.set_views(2, [0, 5])
    expected = objective.compute_value() - initial_value
    assert abs(expected) > 0.1
    assert actual == pytest.approx(expected, abs=1e-3)


def test_shared_gain_equals_the_change_in_the_objective(objective):
    initial_value = objective.compute_value()
    actual = float(objective.compute_shared_gains()[5])
    for object_index in range(OBJECT_COUNT):
        objective.set_views(object_index, [0, 5])
    expected = objective.compute_value() - initial_value
    assert abs(expected) > 0.1
    assert actual == pytest.approx(expected, abs=1e-3)


def test_pose_gain_is_the_reduction_in_mean_error():
    # With this many queries the softmax is sharp, so each query takes the pose of its nearest view.
    query_poses = torch.arange(REFERENCE_QUERY_COUNT) % 2
    candidates = torch.eye(2)[None]
    pose_errors = 90 * (1 - torch.eye(2))[query_poses]
    objective = PoseObjective(create_table(candidates, candidates[:, query_poses]), [pose_errors])
    objective.set_views(0, [0])
    assert objective.compute_gains(0).tolist() == pytest.approx([0, 45], abs=1e-3)
