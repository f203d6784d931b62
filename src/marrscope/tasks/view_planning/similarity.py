"""The recognizer's similarities between queries and candidates, for the pairs that can affect a plan.

Shapes use O objects, V candidate views and Q query views per object. A query is compared with the candidates of its own
object and of a few rival objects, so the table grows linearly with O.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marrscope.progress import track_progress
from marrscope.tasks.view_planning.candidate_search import CandidateSearch
from marrscope.utils.batching import iterate_index_batches

RIVAL_COUNT = 6
NO_RIVAL = -1  # of a query that is padding
SCREENING_VIEW_COUNT = 48
MAX_BLOCK_ELEMENTS = 1 << 26

QueryLoader = Callable[[int], Tensor]  # from an object's index to the descriptors `[Q, G, D]` of its queries


@dataclass(frozen=True)
class SimilarityTable:
    """Similarities relative to each query's best candidate of its own object.

    Attributes:
        query_indices: For each object, `[n]` indices `object_index * Q + view_index`: its own Q queries, then the
            queries for which it is a rival.
        margins: For each object, float16 `[n, V]` relative similarities of those queries to its candidates.
        candidate_mask: Bool `[O, V]`; False for padding.
        query_mask: Bool `[O, Q]`; False for padding.
    """

    query_indices: list[Tensor]
    margins: list[Tensor]
    candidate_mask: np.ndarray
    query_mask: np.ndarray

    def get_own_margins(self, object_index: int) -> Tensor:
        """Return float32 `[Q, V]` for the queries and candidates of the object `object_index`."""
        return self.margins[object_index][: self.query_mask.shape[1]].float()


def iterate_query_blocks(
    load_queries: QueryLoader, object_indices: np.ndarray, template_count: int, description: str
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield B consecutive positions in `object_indices`, and the queries `[B * Q, G, D]` of those objects.

    A template is then read once for each block, rather than for each object.

    Args:
        load_queries: Gives each object's queries.
        object_indices: Ascending.
        template_count: Similarities that the caller holds for each query, which also limit B.
        description: Label of the progress bar.
    """
    query_count, patch_count, descriptor_length = load_queries(object_indices[0]).shape
    elements_per_object = query_count * max(patch_count * descriptor_length, template_count)
    with track_progress(description, len(object_indices)) as advance:
        for positions in iterate_index_batches(len(object_indices), max(1, MAX_BLOCK_ELEMENTS // elements_per_object)):
            yield positions, torch.cat([load_queries(object_index) for object_index in object_indices[positions]])
            advance(len(positions))


def compute_similarity_table(
    search: CandidateSearch,
    load_queries: QueryLoader,
    candidate_mask: np.ndarray,
    query_mask: np.ndarray,
    object_indices: np.ndarray,
    max_rival_count: int,
) -> SimilarityTable:
    """Return the table of a subset of the objects, which it numbers from 0.

    Args:
        search: Has all candidates. Template `object_index * V + view_index` is one of them.
        load_queries: Gives each object's queries.
        candidate_mask: Bool `[O, V]`; False for padding, which repeats other candidates of the same object.
        query_mask: Bool `[O, Q]`; False for padding.
        object_indices: The subset, ascending.
        max_rival_count: Other objects to compare each query with: those with the highest estimated similarity.
    """
    query_count = query_mask.shape[1]
    view_count = candidate_mask.shape[1]
    templates = torch.from_numpy(object_indices[:, None] * view_count + np.arange(view_count))
    rivals = _select_rivals(search, load_queries, templates, query_count, object_indices, max_rival_count)
    rivals[torch.from_numpy(~query_mask[object_indices])] = NO_RIVAL
    rival_query_counts = rivals[rivals != NO_RIVAL].bincount(minlength=len(object_indices)).tolist()
    query_indices = [torch.empty(query_count + count, dtype=torch.long) for count in rival_query_counts]
    margins = [torch.empty(len(indices), view_count, dtype=torch.float16) for indices in query_indices]
    row_counts = [query_count] * len(object_indices)
    description = "Comparing queries with candidates"
    for positions, queries in iterate_query_blocks(load_queries, object_indices, 0, description):
        block_query_indices = int(positions[0]) * query_count + torch.arange(len(queries))
        max_similarities = torch.empty(len(queries), 1)
        for position, own_rows in zip(positions, torch.arange(len(queries)).split(query_count), strict=True):
            similarities = search.compute_similarities(queries[own_rows], templates[position])
            max_similarities[own_rows] = similarities.amax(1, keepdim=True)
            query_indices[position][:query_count] = block_query_indices[own_rows]
            margins[position][:query_count] = similarities - max_similarities[own_rows]
        block_rivals = rivals[positions].flatten(0, 1)
        for rival in block_rivals[block_rivals != NO_RIVAL].unique().tolist():
            block_rows = (block_rivals == rival).any(1).nonzero()[:, 0]
            similarities = search.compute_similarities(queries[block_rows], templates[rival])
            rows = slice(row_counts[rival], row_counts[rival] + len(block_rows))
            query_indices[rival][rows] = block_query_indices[block_rows]
            margins[rival][rows] = similarities - max_similarities[block_rows]
            row_counts[rival] = rows.stop
    return SimilarityTable(query_indices, margins, candidate_mask[object_indices], query_mask[object_indices])


def _select_rivals(
    search: CandidateSearch,
    load_queries: QueryLoader,
    templates: Tensor,
    query_count: int,
    object_indices: np.ndarray,
    max_rival_count: int,
) -> Tensor:
    """Return `[len(object_indices), Q, rivals]` positions in `object_indices`, by estimated similarity.

    `templates` `[len(object_indices), V]` has the template indices of each object's candidates.
    """
    rival_count = min(max_rival_count, len(object_indices) - 1)
    rivals = torch.empty(len(object_indices), query_count, rival_count, dtype=torch.long)
    if rival_count == 0:
        return rivals
    templates = templates[:, :: max(1, templates.shape[1] // SCREENING_VIEW_COUNT)]
    description = "Finding similar objects"
    for positions, queries in iterate_query_blocks(load_queries, object_indices, templates.numel(), description):
        estimates = search.estimate_similarities(queries, templates.flatten())
        object_estimates = estimates.unflatten(1, templates.shape).amax(2).unflatten(0, (-1, query_count))
        object_estimates[np.arange(len(positions)), :, positions] = -torch.inf
        rivals[positions] = object_estimates.topk(rival_count).indices
    return rivals
