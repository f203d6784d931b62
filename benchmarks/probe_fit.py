"""One default probe fit, against the same fit with every kernel except the z-buffer replaced by plain PyTorch."""

import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch
from benchmark_utils import time_call, use_thread_count
from result_tables import Column, ResultTable
from torch.nn import functional

from marrscope.data.single_view_rendered import HeadStimuli, PoseSamplingConfig
from marrscope.geometry import Light
from marrscope.metrics.pca import fit_pca
from marrscope.render import build_grid_mesh, range_map_points
from marrscope.render.kernels.cpu_rasterizer import rasterize_mesh
from marrscope.render.kernels.cpu_scratch import allocate_scratch_buffers
from marrscope.render.kernels.depth_map_shading import GRAZING_COSINE
from marrscope.render.kernels.z_buffer import PAYLOAD_MASK
from marrscope.render.packing import pack_view_params
from marrscope.tasks.graphics_probe import decoder, training
from marrscope.tasks.graphics_probe.evaluation import evaluate_reconstructions
from marrscope.tasks.graphics_probe.probe_data import load_training_data

TESTS_DIRECTORY = Path(__file__).parents[1] / "tests"


def _rasterize_views(vertices, faces, view_params, size):
    """Return the z-buffer keys `[N, size²]`, with face indices as payloads, of `vertices` `[N, V, 3]`."""
    scratch = allocate_scratch_buffers(size, vertices.shape[1], len(faces))
    z_buffers = torch.zeros(len(vertices), len(scratch.z_buffer), dtype=torch.int64)
    flat_vertices = vertices.detach().flatten(1).numpy()
    flat_faces = faces.flatten().numpy()
    for view_vertices, params, z_buffer in zip(flat_vertices, view_params.numpy(), z_buffers.numpy(), strict=True):
        rasterize_mesh(view_vertices, flat_faces, params, size, False, scratch._replace(z_buffer=z_buffer))
    return z_buffers[:, : size * size]


def _compute_barycentric_weights(a, b, c, size, camera):
    """Return the weights of `b` and `c` where each pixel's ray meets its triangle. Vertices are `[N, size², 3]`."""
    coordinates = ((torch.arange(size) + 0.5) / size * 2 - 1) / camera.focal_length
    components = [coordinates.repeat(size), -coordinates.repeat_interleave(size), -torch.ones(size * size)]
    directions = torch.stack(components, -1).expand_as(a)
    normals = torch.linalg.cross(b - a, c - a)
    a_cross_directions = torch.linalg.cross(a, directions)
    determinants = (normals * directions).sum(-1)
    has_gradient = determinants.abs() > float(GRAZING_COSINE) * normals.detach().norm(dim=-1) * directions.norm(dim=-1)
    numerators = torch.stack([((c - a) * a_cross_directions).sum(-1), ((a - b) * a_cross_directions).sum(-1)], -1)
    weights = numerators / determinants.where(determinants != 0, 1)[..., None]
    return weights.where(has_gradient[..., None], weights.detach()).clamp(0, 1).split(1, -1)


def draw_range_map_with_autograd(ranges, rays, texture, rotations, shifts, size, camera):
    """Replace `draw_range_map`, which documents the parameters. Only the z-buffer is compiled."""
    view_count, height, width = ranges.shape
    uv_coordinates, faces = build_grid_mesh(height, width, ranges.device)
    vertices = range_map_points(ranges, rays).flatten(1, 2)
    keys = _rasterize_views(vertices, faces, pack_view_params(rotations, shifts, camera, Light(), ranges.device), size)
    mask = keys > 0
    vertex_indices = faces.long()[keys & PAYLOAD_MASK]
    camera_vertices = vertices @ rotations.mT + (shifts - torch.tensor([0, 0, camera.distance]))[:, None]
    triangles = camera_vertices.gather(1, vertex_indices.flatten(1)[..., None].expand(-1, -1, 3))
    a, b, c = triangles.view(view_count, -1, 3, 3).unbind(2)
    weight_b, weight_c = _compute_barycentric_weights(a, b, c, size, camera)
    uv_a, uv_b, uv_c = uv_coordinates.view(-1, 2)[vertex_indices].unbind(2)
    grid = 2 * (uv_a + weight_b * (uv_b - uv_a) + weight_c * (uv_c - uv_a)) - 1
    image = functional.grid_sample(texture, grid.view(view_count, size, size, 2), align_corners=True)
    depth = -(a + weight_b * (b - a) + weight_c * (c - a))[..., 2] * mask
    return image * mask.view(view_count, 1, size, size), depth.view(view_count, size, size)


@contextmanager
def _use_plain_pytorch():
    """Replace the probe's kernels with the implementations against which the test suite verifies them."""
    with patch.object(sys, "path", [*sys.path, str(TESTS_DIRECTORY)]):
        reference = import_module("reference_implementations")
    with (
        patch.object(decoder, "draw_range_map", draw_range_map_with_autograd),
        patch.object(decoder, "shade_surface", reference.shade_cylinder),
        patch.object(decoder, "decode_poses", reference.decode_poses),
        patch.object(training, "compute_prior_loss", reference.compute_prior_loss),
        patch.object(training, "compute_photometric_loss", reference.compute_photometric_loss),
    ):
        yield


@contextmanager
def _flush_denormals():
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _fit_solid_probe(inputs, data, step_count):
    return training.fit_probe("solid", inputs, data, step_count, seed=0, advance=lambda _: None)


def _time_probe_fit(inputs, data, options):
    """Return the seconds of one fit after a short warmup fit, and the fitted probe's test error."""
    _fit_solid_probe(inputs, data, options.select_size(10, smoke=1))
    fit = time_call(_fit_solid_probe, inputs, data, options.select_size(600, smoke=2))
    return fit.seconds, float(evaluate_reconstructions(fit.value, inputs, data).error.mean())


def create_probe_inputs(image_count):
    """Return a probe's inputs, from the pixels of `image_count` procedural heads, and its training data."""
    stimuli = HeadStimuli(image_count, PoseSamplingConfig(), seed=0, device=torch.device("cpu"))
    data = load_training_data(stimuli, *stimuli.split_by_identity(seed=0))
    pixels = data.images.flatten(2) / 255
    features = fit_pca(pixels[data.train_indices], decoder.PROBE_INPUT_DIM).project_features(pixels)
    return features * training.compute_input_scale(features, data.train_indices), data


def benchmark_probe_fit(options):
    """Time a solid probe's fit to the pixels of procedural heads, on one CPU thread whatever `options.device` is."""
    inputs, data = create_probe_inputs(options.select_size(2000, smoke=100))
    with use_thread_count(1), _flush_denormals():
        seconds, test_error = _time_probe_fit(inputs, data, options)
        with _use_plain_pytorch():
            baseline_seconds, baseline_error = _time_probe_fit(inputs, data, options)
    columns = [
        Column("seconds", "Time", "{:.1f} s"),
        Column("test_error", "Test error", "{:.4f}"),
        Column("speedup", "Ratio", "{:.1f}×"),
    ]
    table = ResultTable("One solid probe, one thread", columns)
    table.add_row("Plain PyTorch around the z-buffer", seconds=baseline_seconds, test_error=baseline_error)
    table.add_row("marrscope", seconds=seconds, test_error=test_error, speedup=baseline_seconds / seconds)
    return table
