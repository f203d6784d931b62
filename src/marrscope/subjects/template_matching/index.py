"""The similarity of a template to an image, and a search that computes it only for promising templates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.utils.seeding import create_rng

MAX_CHUNK_ELEMENTS = 1 << 21
CODEWORDS_PER_OBJECT = 32
CODEWORD_COUNT_RANGE = (256, 4096)
SAMPLES_PER_CODEWORD = 16
CLUSTERING_ITERATION_COUNT = 4
TEMPLATES_PER_SHORTLIST_ENTRY = 128
SHORTLIST_LENGTH_RANGE = (16, 96)
MAX_EXHAUSTIVE_TEMPLATE_COUNT = 2 * SHORTLIST_LENGTH_RANGE[0]


def compute_similarities(queries: Tensor, templates: Tensor) -> Tensor:
    """Return minus half the squared distance from a template patch to its nearest query patch, averaged over P.

    For unit descriptors that is the mean cosine similarity minus 1.

    Args:
        queries: `[N, G, D]` descriptors.
        templates: `[T, P, D]` descriptors.

    Returns:
        float32 `[N, T]`.
    """
    patches = templates.flatten(0, 1).float()
    half_squared_norms = patches.square().sum(1, keepdim=True) / 2
    chunk_size = max(1, MAX_CHUNK_ELEMENTS // (len(patches) * queries.shape[1]))
    # Preallocated: small results that outlive each chunk's large temporaries would fragment the heap.
    similarities = torch.empty(len(queries), len(templates))
    for chunk, output in zip(queries.split(chunk_size), similarities.split(chunk_size), strict=True):
        query_patches = chunk.flatten(0, 1).float()
        products = torch.addmm(-query_patches.square().sum(1) / 2, patches, query_patches.T)
        nearest = products.view(len(patches), *chunk.shape[:2]).amax(2) - half_squared_norms
        output.copy_(nearest.view(*templates.shape[:2], len(chunk)).mean(1).T)
    return similarities


def _assign_codewords(patches: Tensor, codebook: Tensor) -> Tensor:
    """Return the index `[M]` of the unit vector in `codebook` `[K, D]` nearest to each of `patches` `[M, D]`."""
    chunk_size = max(1, MAX_CHUNK_ELEMENTS // len(codebook))
    indices = torch.empty(len(patches), dtype=torch.long)
    products = torch.empty(chunk_size, len(codebook))
    for chunk, output in zip(patches.split(chunk_size), indices.split(chunk_size), strict=True):
        torch.mm(chunk.float(), codebook.T, out=products[: len(chunk)]).numpy().argmax(1, out=output.numpy())
    return indices


def _fit_codebook(patches: Tensor, codeword_count: int, seed: int) -> Tensor:
    """Return up to `codeword_count` centroids `[K, D]` of unit `patches` `[M, D]`, by spherical k-means."""
    sample_order = create_rng(seed, "codebook").permutation(len(patches))
    sample = patches[sample_order[: SAMPLES_PER_CODEWORD * codeword_count]].float()
    codebook = sample[:codeword_count]
    for _ in range(CLUSTERING_ITERATION_COUNT):
        # Adding the previous centroid keeps that of an empty cluster.
        codebook = functional.normalize(codebook.index_add(0, _assign_codewords(sample, codebook), sample), dim=1)
    return codebook


@dataclass(frozen=True)
class TemplateIndex:
    """Template descriptors, with a vector quantization that estimates their similarities by table lookups.

    Attributes:
        descriptors: float16 `[T, P, D]`.
        object_indices: `[T]` object of each template.
        codebook: `[K, D]` unit vectors. Empty if P is 1, since exact similarities are then as cheap as estimates.
        codeword_indices: `[T, P]` nearest codeword of each patch; empty if `codebook` is.
    """

    descriptors: Tensor
    object_indices: Tensor
    codebook: Tensor
    codeword_indices: Tensor

    @classmethod
    def from_descriptors(cls, descriptors: Tensor, object_indices: Tensor, seed: int) -> Self:
        """Return the index of `descriptors` `[T, P, D]` of `object_indices` `[T]`, clustered from `seed`."""
        if descriptors.shape[1] == 1:
            return cls(descriptors, object_indices, torch.empty(0), torch.empty(0))
        patches = descriptors.flatten(0, 1)
        codeword_count = np.clip(CODEWORDS_PER_OBJECT * len(object_indices.unique()), *CODEWORD_COUNT_RANGE)
        codebook = _fit_codebook(patches, int(codeword_count), seed)
        codeword_indices = _assign_codewords(patches, codebook).view(descriptors.shape[:2])
        return cls(descriptors, object_indices, codebook, codeword_indices)

    def estimate_similarities(self, queries: Tensor, template_indices: Tensor) -> Tensor:
        """Return `[N, t]` approximate similarities of `queries` `[N, G, D]` to `template_indices` `[t]`."""
        if not len(self.codebook):
            return compute_similarities(queries, self.descriptors[template_indices])
        codeword_similarities = compute_similarities(queries, self.codebook[:, None]).T.contiguous()
        return functional.embedding_bag(self.codeword_indices[template_indices], codeword_similarities, mode="mean").T

    def select_shortlist(self, estimates: np.ndarray, template_indices: np.ndarray) -> np.ndarray:
        """Return the positions in `template_indices` `[t]` to compare exactly, given one query's `estimates` `[t]`.

        A shortlist has the templates with the highest estimates, and the best template of as many objects.
        """
        if len(template_indices) <= MAX_EXHAUSTIVE_TEMPLATE_COUNT:
            return np.arange(len(template_indices))
        length = int(np.clip(len(template_indices) // TEMPLATES_PER_SHORTLIST_ENTRY, *SHORTLIST_LENGTH_RANGE))
        ranking = np.argsort(-estimates)
        _, object_ranks = np.unique(self.object_indices.numpy()[template_indices[ranking]], return_index=True)
        return ranking[np.union1d(np.arange(length), np.sort(object_ranks)[:length])]

    def search_templates(self, queries: Tensor, template_indices: Tensor | None = None) -> Tensor:
        """Return `[N, t]` similarities: exact for each query's shortlist, and -inf for the other templates.

        Args:
            queries: `[N, G, D]` descriptors.
            template_indices: `[t]` templates to search; None searches all.
        """
        if template_indices is None:
            template_indices = torch.arange(len(self.descriptors))
        if not len(self.codebook) or len(template_indices) <= MAX_EXHAUSTIVE_TEMPLATE_COUNT:
            return compute_similarities(queries, self.descriptors[template_indices])
        similarities = torch.full((len(queries), len(template_indices)), -torch.inf)
        for query_index, estimates in enumerate(self.estimate_similarities(queries, template_indices)):
            shortlist = self.select_shortlist(estimates.numpy(), template_indices.numpy())
            templates = self.descriptors[template_indices[shortlist]]
            similarities[query_index, shortlist] = compute_similarities(queries[query_index, None], templates)[0]
        return similarities
