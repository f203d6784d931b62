import numpy as np
import pytest
import torch
from torch.nn import functional

from marrscope.subjects.template_matching.index import TemplateIndex
from marrscope.tasks.view_planning import candidate_search
from marrscope.tasks.view_planning.candidate_search import (
    CandidateSearch,
    EmbeddingSearch,
    ProjectedEmbeddingSearch,
    create_candidate_search,
)

TEMPLATE_COUNT = 300


def create_index(descriptors):
    return TemplateIndex.from_descriptors(descriptors.half(), torch.arange(len(descriptors)) // 10, seed=0)


@pytest.mark.parametrize(
    ("search_type", "patch_count"), [(CandidateSearch, 4), (EmbeddingSearch, 1), (ProjectedEmbeddingSearch, 1)]
)
def test_best_templates_are_those_of_the_recognizer(search_type, patch_count, monkeypatch):
    monkeypatch.setattr(candidate_search, "PROJECTION_LENGTH", 8)
    values = torch.randn(TEMPLATE_COUNT + 40, patch_count, 64, generator=torch.Generator().manual_seed(0))
    descriptors = functional.normalize(values / torch.arange(1, 65), dim=2)  # 8 components have 94% of the variance
    index = create_index(descriptors[:TEMPLATE_COUNT])
    queries = descriptors[TEMPLATE_COUNT:].half()
    subsets = [np.random.default_rng(count).permutation(TEMPLATE_COUNT)[:count] for count in (5, 40, 100)]
    actual = search_type(index).find_best_templates(queries, [subsets] * len(queries))
    expected = [subset[index.search_templates(queries, torch.from_numpy(subset)).argmax(1)] for subset in subsets]
    np.testing.assert_array_equal(actual.T, expected)


def test_projection_accepts_identical_embeddings():
    search = ProjectedEmbeddingSearch(create_index(torch.zeros(20, 1, 8)))
    assert search.estimate_similarities(torch.ones(1, 1, 8), torch.arange(20)).tolist() == [[0] * 20]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((5000, 1, 5000), ProjectedEmbeddingSearch),
        ((5000, 1, 2048), EmbeddingSearch),
        ((3240, 1, 49152), EmbeddingSearch),
        ((5000, 32, 128), CandidateSearch),
    ],
)
def test_only_many_long_embeddings_are_projected(shape, expected):
    index = TemplateIndex(torch.zeros(1).expand(shape), torch.empty(0), torch.empty(0), torch.empty(0))
    assert type(create_candidate_search(index)) is expected
