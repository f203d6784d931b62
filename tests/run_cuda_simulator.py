"""Run every operation on both backends, assert equal outputs, and print the verified operations as JSON.

Numba reads NUMBA_ENABLE_CUDASIM=1 at import, so this script needs its own process.
"""

import json
from functools import partial
from unittest.mock import patch

import torch

from marrscope import render
from marrscope.geometry import Camera, Light, turn
from marrscope.render.kernels import cpu_backend, cuda_backend
from marrscope.tasks.graphics_probe.photometric_loss import compute_photometric_loss
from marrscope.tasks.graphics_probe.pose_decoding import PARAMETER_COUNT, decode_poses
from marrscope.tasks.graphics_probe.prior_loss import compute_prior_loss
from marrscope.tasks.graphics_probe.shading import shade_surface


def compare_backends(verified_operations, operation, *arguments, output_count=1):
    """Replace `dispatch.run_operation`, and add the operation or its row kernel to `verified_operations`."""
    cuda_arguments = [argument.clone() if torch.is_tensor(argument) else argument for argument in arguments]
    getattr(cuda_backend, operation)(*cuda_arguments)
    getattr(cpu_backend, operation)(*arguments)
    for actual, expected in zip(cuda_arguments[-output_count:], arguments[-output_count:], strict=True):
        assert expected.count_nonzero() > 0
        tolerance = 1 if expected.dtype == torch.uint8 else 1e-3
        torch.testing.assert_close(actual.float(), expected.float(), atol=tolerance, rtol=1e-3)
    verified_operations.add(arguments[0].__name__ if operation == "process_rows" else operation)


def run_renderer_operations():
    vertices = torch.randn(9, 3) * 6
    faces = torch.arange(9).view(3, 3)
    rotations = turn(*(torch.randn(3, 2) * 30))
    render.draw_mesh(vertices, faces, rotations, 6)
    render.draw_mesh(vertices, faces, rotations, 6, colours=torch.rand(9, 3))
    texture = render.Texture(torch.randint(256, (8, 5, 3), dtype=torch.uint8).numpy(), wrap_v="mirror")
    textures = render.build_mesh_textures([texture], torch.randn(3, 3, 2) / 2, reverse_faces=torch.tensor([1, 0, 2]))
    render.draw_mesh(vertices, faces, rotations, 6, colours=torch.rand(9, 3), textures=textures)
    collection = render.MeshCollection([(vertices, faces[:2]), (vertices * 3, faces)], vertices.device)
    collection.draw_meshes([1, 0], rotations, 6, 2, background=None, camera=Camera(), light=Light())
    render.mesh_surface(vertices, faces, rotations, 6)
    render.draw_wires(vertices[:3] / 2, rotations, 6, radius=1)
    render.wire_surface(vertices[:3] / 2, rotations, 6, radius=1)
    depth = (15 + torch.randn(2, 3, 3)).requires_grad_()
    image, _ = render.draw_depth_map(depth, torch.rand(2, 1, 3, 3), rotations, torch.zeros(2, 3), 6, Camera())
    image.sum().backward()


def run_probe_operations():
    slopes = torch.randn(2, 2, 4, 4, requires_grad=True)
    foreground = shade_surface(*slopes, torch.rand(2, 3, 4, 4), torch.rand(2, 8), torch.rand(2, 4))
    images = torch.ones(2, 3, 4, 4, dtype=torch.uint8)
    compute_photometric_loss(foreground, torch.rand(2, 3, 4, 4), images, torch.rand(4, 4)).backward()
    compute_prior_loss(slopes[0], torch.randn(2, 4, 3))
    values = torch.randn(2, PARAMETER_COUNT, requires_grad=True)
    poses = decode_poses(values, torch.tensor(0.2), torch.tensor(1.5), is_shaded=True, is_solid=True)
    (poses.matrices.sum() + poses.shifts.sum() + poses.lighting.sum()).backward()


def verify_operations():
    verified_operations = set()
    replacement = partial(compare_backends, verified_operations)
    torch.manual_seed(0)
    with (
        patch.object(render.dispatch, "run_operation", replacement),
        patch.object(render.rasterization, "run_operation", replacement),
        patch.object(render.mesh_collection, "run_operation", replacement),
        patch.object(render.depth_map, "run_operation", replacement),
    ):
        run_renderer_operations()
        run_probe_operations()
        with patch.object(cuda_backend, "MAX_SCRATCH_BYTES", 1):  # one view in each chunk
            run_renderer_operations()
    return sorted(verified_operations)


if __name__ == "__main__":
    print(json.dumps(verify_operations()))
