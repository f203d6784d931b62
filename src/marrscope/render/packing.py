"""Validate the renderer's arguments, and pack them in the layouts that the kernels read."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from marrscope.errors import InputError
from marrscope.geometry import Camera, Light
from marrscope.geometry.lighting import PAPERCLIP_LIGHT
from marrscope.render.kernels.view_params import (
    AMBIENT_OFFSET,
    DIFFUSE_OFFSET,
    FOCAL_LENGTH_OFFSET,
    LIGHT_DIRECTION_OFFSET,
    NEAR_PLANE_OFFSET,
    TRANSLATION_OFFSET,
    VIEW_PARAMS_LENGTH,
)
from marrscope.render.textures import MeshTextures
from marrscope.utils.devices import upload_values

MAX_RESOLUTION = 16384  # samples along the frame's side: a vertex cell's row and column each have 15 bits


def allocate_zeros(shape: tuple[int, ...], device: torch.device, dtype: str = "float32") -> Tensor:
    """Return zeros of `shape` and the named `dtype` on `device`.

    NumPy fills a CPU tensor: torch's fill threads would then spin for milliseconds on the cores that render.
    """
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, dtype))
    return torch.zeros(shape, dtype=getattr(torch, dtype), device=device)


def validate_resolution(size: int, samples: int = 1) -> None:
    """Raise InputError unless the image `size` and the `samples` along a pixel's side give a valid z-buffer."""
    if size < 1 or samples < 1 or size * samples > MAX_RESOLUTION:
        raise InputError(
            f"size {size} and samples {samples} must be positive, with a product of at most {MAX_RESOLUTION}."
        )


def _pack_camera_and_light(camera: Camera, light: Light, view_count: int) -> Tensor:
    camera_params = [0.0] * VIEW_PARAMS_LENGTH
    camera_params[TRANSLATION_OFFSET + 2] = -camera.distance
    camera_params[FOCAL_LENGTH_OFFSET] = camera.focal_length
    camera_params[NEAR_PLANE_OFFSET] = camera.near_plane
    view_params = torch.tensor(camera_params, dtype=torch.float32).repeat(view_count, 1)
    light_direction = torch.as_tensor(light.direction, dtype=torch.float32)
    light_direction = light_direction / light_direction.norm(dim=-1, keepdim=True)
    view_params[:, LIGHT_DIRECTION_OFFSET : LIGHT_DIRECTION_OFFSET + 3] = light_direction
    view_params[:, AMBIENT_OFFSET] = light.ambient
    view_params[:, DIFFUSE_OFFSET] = light.diffuse
    return view_params


@lru_cache(maxsize=32)
def _get_default_view_params(camera: Camera, device: torch.device) -> Tensor:
    """Return one row for `camera` and the default light. A CUDA graph can read it, but could not upload it."""
    return _pack_camera_and_light(camera, PAPERCLIP_LIGHT, 1).to(device)


def pack_view_params(
    rotations: Tensor, shifts: Tensor | None, camera: Camera, light: Light, device: torch.device
) -> Tensor:
    """Pack each view's pose with the camera and the light.

    Args:
        rotations: `[N, 3, 3]`.
        shifts: `[N, 3]`, added after the rotation, or None.
        camera: shared by all views.
        light: each field is shared, or a tensor with one value per view.
        device: the device of the result.

    Returns:
        float32 `[N, VIEW_PARAMS_LENGTH]`, detached from autograd.
    """
    if rotations.ndim != 3 or rotations.shape[1:] != (3, 3):
        raise InputError(f"rotations must be [N, 3, 3], not {list(rotations.shape)}.")
    if light is PAPERCLIP_LIGHT:
        view_params = _get_default_view_params(camera, device).expand(len(rotations), -1).clone()
    else:
        view_params = upload_values(_pack_camera_and_light(camera, light, len(rotations)), device)
    view_params[:, :TRANSLATION_OFFSET] = upload_values(rotations.detach().flatten(1).float(), device)
    if shifts is not None:
        view_params[:, TRANSLATION_OFFSET : TRANSLATION_OFFSET + 3] += upload_values(shifts.detach(), device)
    return view_params.detach()


def pack_vectors(name: str, vectors: Tensor | None, view_params: Tensor, expected_count: int | None = None) -> Tensor:
    """Flatten per-vertex vectors to float32 rows.

    Args:
        name: the parameter's name, for the error message.
        vectors: `[V, 3]`, shared by all views, or `[N, V, 3]`, or None.
        view_params: `[N, VIEW_PARAMS_LENGTH]`, which gives the view count and the device.
        expected_count: the required V, if any.

    Returns:
        `[1, 3 * V]` or `[N, 3 * V]`; `[1, 0]` for None.
    """
    if vectors is None:
        return view_params.new_empty(1, 0)
    shape = list(vectors.shape)
    view_count = len(view_params)
    has_valid_shape = len(shape) >= 2 and shape[-1] == 3 and shape[:-2] in ([], [1], [view_count])
    if not has_valid_shape or expected_count not in (None, shape[-2]):
        count_text = expected_count or "V"
        raise InputError(f"{name} must be [{count_text}, 3] or [{view_count}, {count_text}, 3], not {shape}.")
    row_count = shape[0] if len(shape) == 3 else 1
    return upload_values(vectors.detach().float(), view_params.device).reshape(row_count, 3 * shape[-2]).contiguous()


def _are_indices_valid(faces: Tensor, vertex_count: int) -> bool:
    if faces.device.type == "cpu" and faces.dtype in (torch.int32, torch.int64):
        indices = faces.numpy()  # NumPy, for the reason given in allocate_zeros
        return bool(indices.view(f"u{indices.itemsize}").max() < vertex_count)  # a negative index becomes a large one
    min_index, max_index = torch.stack(faces.long().aminmax()).tolist()
    return min_index >= 0 and max_index < vertex_count


def pack_faces(faces: Tensor, packed_vertices: Tensor) -> Tensor:
    """Validate and flatten face indices. The kernels do no bounds checking.

    Args:
        faces: integer `[F, 3]`.
        packed_vertices: the result of `pack_vectors`, which gives the vertex count and the device.

    Returns:
        int32 `[3 * F]`.
    """
    if faces.ndim != 2 or faces.shape[1] != 3 or not len(faces) or faces.is_floating_point():
        raise InputError(f"faces must be integers, [F, 3] with F > 0, not {faces.dtype} {list(faces.shape)}.")
    vertex_count = packed_vertices.shape[1] // 3
    if not _are_indices_valid(faces, vertex_count):
        min_index, max_index = map(int, faces.long().aminmax())
        raise InputError(
            f"faces has indices from {min_index} to {max_index}, but there are {vertex_count} vertices. "
            "Indices must be non-negative and less than the vertex count."
        )
    if faces.device.type == "cpu":
        faces = torch.from_numpy(faces.numpy().astype(np.int32, copy=False))
    return upload_values(faces, packed_vertices.device).int().flatten().contiguous()


def pack_textures(textures: MeshTextures, packed_faces: Tensor) -> MeshTextures:
    """Validate the face count of `textures`, and move them to the device of `packed_faces` `[3 * F]`."""
    face_count = len(packed_faces) // 3
    if len(textures.texture_indices) != face_count:
        raise InputError(f"textures were built for {len(textures.texture_indices)} faces, but faces has {face_count}.")
    return textures.to(packed_faces.device)
