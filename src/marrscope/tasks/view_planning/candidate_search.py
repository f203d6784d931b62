"""Search all candidates at once: estimate every similarity, and compute only those of a shortlist exactly.

Shapes use T candidates of all objects, and N queries of G descriptors with D values each. A similarity here may differ
from that of `compute_similarities` by a constant for each query.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from marrscope.subjects.template_matching.index import TemplateIndex, compute_similarities

# Up to either limit, one matrix product with all embeddings is as fast as a projection and a shortlist.
MAX_EXACT_CANDIDATE_COUNT = 4096
MAX_EXACT_EMBEDDING_LENGTH = 4096
PROJECTION_LENGTH = 512
PROJECTION_SAMPLE_COUNT = 1024
PROJECTION_SHORTLIST_LENGTH = 16
REFINED_ESTIMATE_COUNT = 32
MIN_RELATIVE_EIGENVALUE = 1e-6  # float32 does not resolve smaller ones
MIN_CHUNK_ELEMENTS = 1 << 18  # fits in a core's cache
MAX_CHUNK_LENGTH = 256


@dataclass(frozen=True)
class CandidateSearch:
    """The search of `TemplateIndex.search_templates` in `index`, for many subsets of its templates."""

    index: TemplateIndex

    def compute_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """Return `[N, t]` exact similarities of `queries` `[N, G, D]` to `template_indices` `[t]`."""
        return compute_similarities(queries, self.index.descriptors[template_indices])

    def estimate_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """Return `[N, t]` approximate similarities of `queries` `[N, G, D]` to `template_indices` `[t]`."""
        return self.index.estimate_similarities(queries, template_indices)

    def select_shortlist(self, estimates: np.ndarray, template_indices: np.ndarray) -> np.ndarray:
        """Return the positions in `template_indices` `[t]` to compare exactly, given one query's `estimates` `[t]`."""
        return self.index.select_shortlist(estimates, template_indices)

    def find_best_templates(self, queries: Tensor, subsets: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """Return the most similar template `[N, S]` in each of a query's S subsets.

        Args:
            queries: `[N, G, D]` descriptors.
            subsets: For each query, S arrays of template indices.
        """
        estimates = self.estimate_similarities(queries, torch.arange(len(self.index.descriptors)))
        similarities = np.empty(len(self.index.descriptors), np.float32)
        best_templates = np.empty((len(queries), len(subsets[0])), int)
        for query_index, query_subsets in enumerate(subsets):
            query_estimates = estimates[query_index].contiguous().numpy()
            shortlists = [
                subset[np.sort(self.select_shortlist(query_estimates[subset], subset))] for subset in query_subsets
            ]
            union = np.unique(np.concatenate(shortlists))
            similarities[union] = self.compute_similarities(queries[query_index, None], torch.from_numpy(union))[0]
            best_templates[query_index] = [shortlist[similarities[shortlist].argmax()] for shortlist in shortlists]
        return best_templates


class EmbeddingSearch(CandidateSearch):
    """For templates of one descriptor. Its estimates are exact."""

    @cached_property
    def embeddings(self) -> Tensor:
        """`[T, D]`, usually float16."""
        return self.index.descriptors[:, 0]

    @cached_property
    def half_squared_norms(self) -> Tensor:
        """float32 `[T]`."""
        return torch.cat([chunk.float().square().sum(1) / 2 for chunk in self.embeddings.split(MAX_CHUNK_LENGTH)])

    def compute_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """See `CandidateSearch.compute_similarities`."""
        query_embeddings = queries[:, 0].float()
        # For few queries the conversion to float32 dominates, and is fastest in chunks that stay in the cache.
        chunk_length = max(1, MIN_CHUNK_ELEMENTS // queries.shape[2], min(len(queries), MAX_CHUNK_LENGTH))
        products = torch.empty(len(template_indices), len(queries))
        for chunk, output in zip(template_indices.split(chunk_length), products.split(chunk_length), strict=True):
            torch.mm(self.embeddings.index_select(0, chunk).float(), query_embeddings.T, out=output)
        return products.T.sub_(self.half_squared_norms[template_indices])

    def estimate_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """See `CandidateSearch.estimate_similarities`."""
        return self.compute_similarities(queries, template_indices)

    def select_shortlist(self, estimates: np.ndarray, template_indices: np.ndarray) -> np.ndarray:
        """See `CandidateSearch.select_shortlist`."""
        return estimates.argmax(0, keepdims=True)


class ProjectedEmbeddingSearch(EmbeddingSearch):
    """For many long embeddings, such as raw pixels. Its estimates use their first principal components."""

    @cached_property
    def basis(self) -> Tensor:
        """Orthonormal columns `[D, R]`, with R at most `PROJECTION_LENGTH`."""
        sample_indices = np.linspace(0, len(self.embeddings) - 1, PROJECTION_SAMPLE_COUNT).astype(int)
        sample = self.embeddings[np.unique(sample_indices)].float()
        eigenvalues, eigenvectors = torch.linalg.eigh(sample @ sample.T)
        is_kept = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
        is_kept[:-PROJECTION_LENGTH] = False
        return sample.T @ (eigenvectors[:, is_kept] / eigenvalues[is_kept].sqrt())

    @cached_property
    def projections(self) -> Tensor:
        """The embeddings `[T, R]` in `basis`."""
        return torch.cat([chunk.float() @ self.basis for chunk in self.embeddings.split(MAX_CHUNK_LENGTH)])

    def estimate_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """See `CandidateSearch.estimate_similarities`. Each query's highest estimates are replaced by exact values."""
        estimates = queries[:, 0].float() @ self.basis @ self.projections[template_indices].T
        estimates -= self.half_squared_norms[template_indices]
        top_positions = estimates.topk(min(REFINED_ESTIMATE_COUNT, len(template_indices))).indices
        for query, query_estimates, positions in zip(queries, estimates, top_positions, strict=True):
            query_estimates[positions] = self.compute_similarities(query[None], template_indices[positions])[0]
        return estimates

    def select_shortlist(self, estimates: np.ndarray, template_indices: np.ndarray) -> np.ndarray:
        """See `CandidateSearch.select_shortlist`."""
        length = min(PROJECTION_SHORTLIST_LENGTH, len(estimates))
        return np.argpartition(estimates, -length)[-length:]


def create_candidate_search(index: TemplateIndex) -> CandidateSearch:
    """Return the fastest search for the number and shape of the descriptors in `index`."""
    candidate_count, patch_count, descriptor_length = index.descriptors.shape
    if patch_count > 1:
        return CandidateSearch(index)
    if candidate_count > MAX_EXACT_CANDIDATE_COUNT and descriptor_length > MAX_EXACT_EMBEDDING_LENGTH:
        return ProjectedEmbeddingSearch(index)
    return EmbeddingSearch(index)
