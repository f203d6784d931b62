"""The graphics probe as Zhu et al. published it. Where their paper and their code differ, this follows the code."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from marrscope.tasks.graphics_probe.published.decoders import (
    build_albedo_decoder,
    build_depth_decoder,
    build_linear_layer,
    build_vector_decoder,
)
from marrscope.tasks.graphics_probe.published.elements import MAX_SHIFT, GraphicsElements
from marrscope.tasks.graphics_probe.published.recipes import Recipe

PROBE_COUNTS = {"bottom": 64, "low": 16, "middle": 4, "high": 6}
DEPTH_SOFTMAX_SCALE = 1000.0
DECODE_BATCH_MULTIPLE = 16  # convolutions are re-planned for each batch size, so few distinct sizes are used


def get_probe_counts(levels: Sequence[str], recipe: Recipe) -> dict[str, int]:
    """Return the number of templates at each of `levels` under `recipe`."""
    probe_counts = {level: PROBE_COUNTS[level] for level in levels}
    if recipe.has_equal_templates:
        return dict.fromkeys(levels, max(probe_counts.values()))
    return probe_counts


def apply_templates(features: Tensor, templates: Tensor, code_dims: Sequence[int]) -> list[Tensor]:
    """Equation 2: weight each channel by a softmax across the probes, then keep it only in the best-matching probe.

    Albedo reuses depth's one-hot mask. View and light take 1 / K in its place.

    Args:
        features: `[N, K, C]`, for K probes.
        templates: `[K, C]`.
        code_dims: The division of C into depth, albedo, view and light.

    Returns:
        The four codes, each `[N, K, code_dim]`.
    """
    weights = (features * templates).softmax(1)
    depth_weights = weights[..., : code_dims[0]]
    mask = torch.zeros_like(depth_weights).scatter_(1, depth_weights.max(1, keepdim=True).indices, 1)
    depth_codes, albedo_codes, view_codes, light_codes = (features * weights).split(list(code_dims), 2)
    return [depth_codes * mask, albedo_codes * mask, view_codes / len(templates), light_codes / len(templates)]


def composite_by_depth(
    depths: Tensor, albedo_codes: Tensor, decode_albedo: Callable[[Tensor], Tensor], *, skips_hidden: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Equation 4: each pixel takes the nearest probe's albedo, and a softmin of the probes' depths.

    Args:
        depths: `[N, K, S, S]`, for K probes.
        albedo_codes: `[N, K, ...]`.
        decode_albedo: Maps M codes to `[M, 3, S, S]`.
        skips_hidden: Do not decode a probe that is nearest at no pixel. It affects neither the albedo nor its
            gradient, but counting such probes makes the host wait for a GPU.

    Returns:
        Depth `[N, S, S]`, albedo `[N, 3, S, S]` and the nearest probe's index `[N, S, S]`.
    """
    image_count, probe_count = depths.shape[:2]
    nearest_probe = depths.min(1).indices
    depth = ((-DEPTH_SOFTMAX_SCALE * depths).softmax(1) * depths).sum(1)

    code_rows = nearest_probe.flatten(1) + probe_count * torch.arange(image_count, device=depths.device)[:, None]
    codes = albedo_codes.flatten(0, 1)
    if skips_hidden:
        is_visible = code_rows.new_zeros(image_count * probe_count).index_fill_(0, code_rows.flatten(), 1)
        decode_count = math.ceil(int(is_visible.sum()) / DECODE_BATCH_MULTIPLE) * DECODE_BATCH_MULTIPLE
        codes = codes[is_visible.argsort(descending=True, stable=True)[:decode_count]]
        code_rows = (is_visible.cumsum(0) - 1)[code_rows]
    albedo_indices = code_rows.view_as(nearest_probe)[:, None].expand(-1, 3, -1, -1)
    return depth, decode_albedo(codes).float().gather(0, albedo_indices), nearest_probe


class ElementDecoders(nn.Module):
    """Equations 3 and 4: the four decoders of `recipe`, which a level's probes share, and the probes' competition."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        depth_dim, albedo_dim, view_dim, light_dim = recipe.code_dims
        self.map_extent = recipe.map_extent
        self.has_convolutional_decoders = recipe.has_convolutional_decoders
        self.depth_decoder = build_depth_decoder(depth_dim, recipe)
        self.albedo_decoder = build_albedo_decoder(albedo_dim, recipe)
        self.view_decoder = build_vector_decoder(view_dim, 6, recipe)
        self.light_decoder = build_vector_decoder(light_dim, 4, recipe)
        squares = torch.linspace(-1, 1, recipe.map_size).square()
        self.initial_depth = nn.Buffer(recipe.initial_convexity * (squares + squares[:, None] / 2), persistent=False)
        self.view_ranges = nn.Buffer(
            torch.tensor([1, 1, 1, 1, 1, recipe.max_depth_shift / MAX_SHIFT]), persistent=False
        )

    def forward(
        self, depth_codes: Tensor, albedo_codes: Tensor, view_codes: Tensor, light_codes: Tensor
    ) -> GraphicsElements:
        """Decode and combine the codes `[N, K, code_dim]` of K probes."""
        raw_depths = self.depth_decoder(depth_codes.flatten(0, 1)).float()[:, 0] + self.initial_depth
        depths = 1 + 0.1 * (raw_depths - raw_depths.mean((1, 2), keepdim=True)).tanh()
        depths = depths.unflatten(0, depth_codes.shape[:2])
        # On a GPU, a small decoder costs less than the wait, which would also prevent a CUDA graph.
        skips_hidden = self.has_convolutional_decoders or not depths.is_cuda
        depth, albedo, nearest_probe = composite_by_depth(
            depths, albedo_codes, self.albedo_decoder, skips_hidden=skips_hidden
        )
        return GraphicsElements(
            depth=depth,
            albedo=albedo.tanh() / 2 + 0.5,
            view=self.view_decoder(view_codes).float().mean(1) * self.view_ranges,
            light=self.light_decoder(light_codes.mean(1)).float(),
            nearest_probe=nearest_probe,
            extent=self.map_extent,
        )


class ProbeHead(nn.Module):
    """One level's templates and decoders.

    Args:
        token_dim: Channels of the backbone's probe tokens.
        probe_count: Number K of probes.
        recipe: The decoders and the scaling of their codes.
    """

    def __init__(self, token_dim: int, probe_count: int, recipe: Recipe) -> None:
        super().__init__()
        feature_dim = sum(recipe.code_dims)
        self.recipe = recipe
        self.probe_count = probe_count
        self.projection = build_linear_layer(token_dim, feature_dim, recipe.linear_std)
        # Kaiming initialization, with the fan-in that torch derives from the authors' tensor shape.
        template_std = math.sqrt(2 / (probe_count * feature_dim))
        self.templates = nn.Parameter(template_std * torch.randn(probe_count, feature_dim))
        self.decoders = ElementDecoders(recipe)

    def forward(self, tokens: Tensor) -> GraphicsElements:
        """Decode `tokens` `[N, T, token_dim]`. Each is repeated for K / T probes."""
        features = self.projection(tokens).repeat_interleave(self.probe_count // tokens.shape[1], 1)
        depth_codes, albedo_codes, view_codes, light_codes = apply_templates(
            features, self.templates, self.recipe.code_dims
        )
        if self.recipe.scales_view_codes:
            view_codes = self.recipe.view_gain * view_codes
            light_codes = self.recipe.view_gain * light_codes
        else:
            _, _, view_codes, light_codes = features.split(self.recipe.code_dims, 2)
        return self.decoders(depth_codes, albedo_codes, view_codes, light_codes)
