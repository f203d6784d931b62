"""Plain PyTorch references for the compiled kernels: brute-force ray casting in float64, with autograd gradients.

The renderers draw one view. They share no code with `marrscope.render`.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from marrscope.geometry import Camera, Light, turn
from marrscope.tasks.graphics_probe import pose_decoding
from marrscope.utils.devices import get_constant

CAMERA = Camera()
LIGHT = Light()
MISS_DEPTH = 1e9
GRAZING_COSINE = 0.05


@dataclass(frozen=True)
class RayHits:
    """The nearest triangle of each of R rays. Values are arbitrary where `mask` is false."""

    face_indices: Tensor  # [R]
    weights: Tensor  # [R, 3], barycentric
    depth: Tensor  # [R]
    normals: Tensor  # [R, 3], facing the camera
    mask: Tensor  # [R]


@dataclass(frozen=True)
class RenderedView:
    image: Tensor  # [C, size, size], from 0 to 255, not rounded
    depth: Tensor  # [size * samples, size * samples]
    normals: Tensor  # [3, size * samples, size * samples]


def compute_ray_directions(resolution, camera):
    """Return `[resolution², 3]` directions through the sample centers, in row-major order, with z = -1."""
    coordinates = (torch.arange(resolution, dtype=torch.float64) + 0.5) / resolution * 2 - 1
    down, right = torch.meshgrid(coordinates, coordinates, indexing="ij")
    directions = torch.stack([right / camera.focal_length, -down / camera.focal_length, -torch.ones_like(down)], -1)
    return directions.view(-1, 3)


def transform_to_camera(points, rotation, camera, shift=0):
    return points.double() @ rotation.double().T + shift - torch.tensor([0, 0, camera.distance])


def intersect_planes(triangles, directions):
    """Return the barycentric weights and depth of rays `[..., 3]` on the planes of `triangles` `[..., 3, 3]`."""
    a, b, c = triangles.unbind(-2)
    matrices = torch.stack(torch.broadcast_tensors(b - a, c - a, -directions), -1)
    right_hand_sides = -a.expand(matrices.shape[:-1])[..., None]
    s, t, depth = torch.linalg.solve_ex(matrices, right_hand_sides).result[..., 0].unbind(-1)
    return torch.stack([1 - s - t, s, t], -1), depth


def cast_rays(triangles, resolution, camera):
    """Intersect every ray with every camera-frame triangle of `triangles` `[F, 3, 3]`."""
    directions = compute_ray_directions(resolution, camera)
    with torch.no_grad():
        weights, depth = intersect_planes(triangles, directions[:, None])
        is_hit = (weights >= -1e-9).all(-1) & (depth >= camera.near_plane)
        nearest_depth, face_indices = depth.where(is_hit, torch.inf).min(1)
    weights, depth = intersect_planes(triangles[face_indices], directions)
    a, b, c = triangles[face_indices].unbind(1)
    normals = F.normalize(torch.linalg.cross(b - a, c - a), dim=-1)
    normals = -normals * (normals * directions).sum(-1, keepdim=True).sign()
    return RayHits(face_indices, weights, depth, normals, nearest_depth.isfinite())


def interpolate_attribute(vertex_values, faces, face_indices, weights):
    return (vertex_values[faces[face_indices]] * weights[..., None]).sum(1)


def compute_lambert_intensity(normals):
    light_direction = F.normalize(torch.tensor(LIGHT.direction).double(), dim=0)
    return LIGHT.ambient + LIGHT.diffuse * (normals @ light_direction).clamp(min=0)[:, None]


def resolve_samples(colors, depth, normals, mask, size, samples):
    resolution = size * samples
    sample_colors = (colors.clamp(0, 1) * mask[:, None]).T.reshape(-1, resolution, resolution)
    surface = torch.cat([depth[:, None], normals], 1).nan_to_num() * mask[:, None]
    surface = surface.T.reshape(4, resolution, resolution)
    return RenderedView(F.avg_pool2d(sample_colors, samples) * 255, surface[0], surface[1:])


def compute_shading_normals(hits, faces, rotation, vertex_normals):
    if vertex_normals is None:
        return hits.normals
    smooth_normals = interpolate_attribute(vertex_normals, faces, hits.face_indices, hits.weights)
    smooth_normals = F.normalize(smooth_normals @ rotation.double().T, dim=-1)
    return smooth_normals * (smooth_normals * hits.normals).sum(-1, keepdim=True).sign()


def render_mesh(vertices, faces, rotation, size, samples=1, colors=None, vertex_normals=None):
    """The reference for `draw_mesh` and `mesh_surface`."""
    hits = cast_rays(transform_to_camera(vertices, rotation, CAMERA)[faces], size * samples, CAMERA)
    normals = compute_shading_normals(hits, faces, rotation, vertex_normals)
    albedo = 1 if colors is None else interpolate_attribute(colors, faces, hits.face_indices, hits.weights)
    return resolve_samples(albedo * compute_lambert_intensity(normals), hits.depth, normals, hits.mask, size, samples)


def decode_srgb(values):
    return torch.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def encode_srgb(values):
    return torch.where(values <= 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)


def sample_trilinear(image, uv, level_of_detail):
    """Return `[R, 3]` from the repeating `image` `[3, H, W]`, whose sides are powers of two."""
    level_count = max(image.shape[1:]).bit_length()
    level_of_detail = level_of_detail.clamp(0, level_count - 1)
    grid = ((uv % 1 + 1) * 2 / 3 - 1)[None, None]  # the middle of 3 × 3 copies
    colors = 0
    for level in range(level_count):
        mipmap = F.adaptive_avg_pool2d(image, [max(side >> level, 1) for side in image.shape[1:]])
        samples = F.grid_sample(mipmap.repeat(1, 3, 3)[None], grid, align_corners=False)[0, :, 0].T
        colors = colors + samples * (1 - (level_of_detail - level).abs()).clamp(min=0)[:, None]
    return colors


def render_textured_mesh(vertices, faces, rotation, size, image, vertex_uv, colors, vertex_normals):
    """The reference for `draw_mesh` with one sample per pixel and the texture `image` `[3, H, W]`, from 0 to 255."""
    triangles = transform_to_camera(vertices, rotation, CAMERA)[faces]
    hits = cast_rays(triangles, size, CAMERA)
    uv = interpolate_attribute(vertex_uv, faces, hits.face_indices, hits.weights)
    pixel_fraction = 1e-4  # the step of the finite differences
    footprints = []
    for step in torch.eye(3)[:2] * pixel_fraction * 2 / (size * CAMERA.focal_length):
        weights, _ = intersect_planes(triangles[hits.face_indices], compute_ray_directions(size, CAMERA) + step)
        uv_change = interpolate_attribute(vertex_uv, faces, hits.face_indices, weights) - uv
        footprints.append((uv_change * torch.tensor(image.shape[:0:-1])).norm(dim=1) / pixel_fraction)
    albedo = sample_trilinear(decode_srgb(image.double() / 255), uv, torch.maximum(*footprints).log2())
    albedo = albedo * interpolate_attribute(decode_srgb(colors), faces, hits.face_indices, hits.weights)
    normals = compute_shading_normals(hits, faces, rotation, vertex_normals)
    shaded = (encode_srgb(albedo) * compute_lambert_intensity(normals)).nan_to_num()
    return resolve_samples(shaded, hits.depth, normals, hits.mask, size, 1).image


def intersect_spheres(directions, centers, radius):
    """Return the depth at which each ray enters each sphere, or NaN for a miss."""
    a = directions.square().sum(-1)
    half_b = (directions * centers).sum(-1)
    c = centers.square().sum(-1) - radius**2
    return (half_b - (half_b * half_b - a * c).sqrt()) / a


def project_across_axes(vectors, axes):
    return vectors - (vectors * axes).sum(-1, keepdim=True) * axes


def render_wire(points, rotation, size, samples=1, radius=0.25):
    """The reference for `draw_wires` and `wire_surface`: a union of cylinders and spheres."""
    points = transform_to_camera(points, rotation, CAMERA)
    directions = compute_ray_directions(size * samples, CAMERA)[:, None]
    ray_count = len(directions)
    starts = points[:-1]
    segments = points.diff(dim=0)
    axes = F.normalize(segments, dim=-1)
    cylinder_depth = intersect_spheres(project_across_axes(directions, axes), project_across_axes(starts, axes), radius)
    axial_positions = ((cylinder_depth[..., None] * directions - starts) * axes).sum(-1)
    is_within_segment = (axial_positions > 0) & (axial_positions < segments.norm(dim=-1))
    cylinder_depth = cylinder_depth.where(is_within_segment, torch.nan)
    sphere_depth = intersect_spheres(directions, points, radius)
    depth, nearest_indices = torch.cat([cylinder_depth, sphere_depth], 1).nan_to_num(MISS_DEPTH).min(1)
    centers = torch.cat([starts + axial_positions[..., None] * axes, points.expand(ray_count, -1, -1)], 1)
    nearest_centers = centers[torch.arange(ray_count), nearest_indices]
    normals = ((depth[:, None] * directions[:, 0] - nearest_centers) / radius).nan_to_num()
    return resolve_samples(compute_lambert_intensity(normals), depth, normals, depth < MISS_DEPTH, size, samples)


def render_depth_map(depth, texture, rotation, shift, size, camera, extent):
    """The reference for `draw_depth_map`. Returns the image and its depth."""
    height, width = depth.shape
    down, right = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    half_extent = extent / camera.focal_length
    vertices = torch.stack([right * half_extent * depth, -down * half_extent * depth, camera.distance - depth], -1)
    top_left_indices = [row * width + column for row in range(height - 1) for column in range(width - 1)]
    face_pairs = [[[i, i + width, i + 1], [i + 1, i + width, i + width + 1]] for i in top_left_indices]
    faces = torch.tensor(face_pairs).view(-1, 3)
    hits = cast_rays(transform_to_camera(vertices.view(-1, 3), rotation, camera, shift)[faces], size, camera)
    cosines = (hits.normals * F.normalize(compute_ray_directions(size, camera), dim=-1)).sum(-1)
    has_gradient = cosines.abs() > GRAZING_COSINE
    weights = hits.weights.where(has_gradient[:, None], hits.weights.detach())
    rendered_depth = hits.depth.where(has_gradient, hits.depth.detach())
    grid = interpolate_attribute(torch.stack([right, down], -1).view(-1, 2), faces, hits.face_indices, weights)
    image = F.grid_sample(texture[None].double(), grid.view(1, size, size, 2), align_corners=True)[0]
    return image * hits.mask.view(size, size), (rendered_depth * hits.mask).view(size, size)


def shade_cylinder(longitude_slopes, height_slopes, albedo, lighting, longitude_sin_cos):
    """The reference for the graphics probe's `shade_surface`, which documents the shapes."""
    sin, cos = longitude_sin_cos
    normals = torch.stack([sin - longitude_slopes * cos, height_slopes, cos + longitude_slopes * sin], 1)
    normals = normals * (1 + longitude_slopes * longitude_slopes + height_slopes * height_slopes).rsqrt()[:, None]
    cosines = (lighting[:, :6].view(-1, 2, 3) @ normals.flatten(2)).unflatten(2, longitude_slopes.shape[1:])
    light_cosines, camera_cosines = cosines.split(1, 1)
    ambient, diffuse = lighting[:, 6:, None, None].split(1, 1)
    coverage = F.hardtanh(2 * camera_cosines, 0, 1)
    return torch.cat([albedo * (coverage * (ambient + diffuse * light_cosines.relu())), coverage], 1)


def decode_poses(values, pivot_offset, magnification, *, is_shaded, is_solid):
    """The reference for the graphics probe's function of the same name, which documents the shapes."""
    device = values.device
    bounded_values = (values * get_constant(pose_decoding.PARAMETER_GAINS, device)).tanh()
    centers = get_constant(pose_decoding.PARAMETER_CENTERS, device)
    parameters = torch.addcmul(centers, bounded_values, get_constant(pose_decoding.PARAMETER_RANGES, device))
    angles, shifts, scale, height, light_xy, light_intensities = parameters.split([3, 2, 1, 1, 2, 2], 1)
    rotations = turn(*angles.unbind(1))
    scales = torch.cat([scale, scale * height, scale], 1)
    matrices = rotations * (magnification * scales[:, None])
    lighting = get_constant((0, 0, 1, 0, 0, 1, 1, 0), device).expand(len(values), -1)
    if is_solid:
        shifts = shifts - pivot_offset * matrices[:, :2, 2]
    else:
        matrices = matrices * get_constant((1, 1, float(pose_decoding.FLATTENED_DEPTH_SCALE)), device)
    if is_shaded:
        light_directions = F.normalize(F.pad(light_xy, (0, 1), value=1), dim=1)
        view_directions = rotations[:, 2] if is_solid else lighting[:, 3:6]
        lighting = torch.cat([(light_directions[:, None] @ rotations)[:, 0], view_directions, light_intensities], 1)
    return pose_decoding.Poses(matrices, F.pad(shifts, (0, 1)), lighting, angles[:, 0], rotations, scales)


def compute_prior_loss(log_radius, residuals):
    """The reference for the graphics probe's function of the same name, which documents the shapes."""
    log_radius = log_radius[:4]
    curvature = log_radius.diff(n=2, dim=1).abs().mean() + log_radius.diff(n=2, dim=2).abs().mean()
    residual_energy = residuals.square().mean((0, 2))
    return (
        0.015 * curvature
        + 0.15 * log_radius.relu().square().mean()
        + 0.3 * residual_energy[0]
        + 0.075 * residual_energy[1:].mean()
    )


def compute_photometric_loss(foreground, background, images, weights):
    """The reference for the graphics probe's function of the same name, which documents the shapes."""
    colors, coverage = foreground.split([3, 1], 1)
    errors = (colors + background * (1 - coverage) - images / 255) * weights
    return errors.abs().mean() + sum(F.avg_pool2d(errors, block_size).abs().mean() for block_size in (2, 4))
