"""CUDA kernels: one thread per vertex, triangle or pixel, over the primitives that the CPU uses.

`cuda_launcher.launch_kernel` compiles them. Every array except `faces`, `uv_coordinates` and a mesh's `textures` has
one row per view; `cpu_backend` documents the shapes.
"""

from numba import cuda

from marrscope.render.kernels.capsule_intersection import (
    find_nearby_segments,
    trace_wire_pixel,
    trace_wire_surface_pixel,
)
from marrscope.render.kernels.depth_map_shading import (
    backpropagate_depth_map_pixel,
    compute_hit_derivatives,
    intersect_pixel_ray,
    shade_depth_map_pixel,
)
from marrscope.render.kernels.jit import Array, Real, compile_primitive
from marrscope.render.kernels.mesh_shading import resolve_gray_pixel, resolve_surface_pixel, shade_color_pixel
from marrscope.render.kernels.textured_shading import TextureArrays, shade_textured_pixel
from marrscope.render.kernels.triangle_rasterization import (
    GRAY_PAYLOAD,
    is_clipped,
    load_face_cells,
    load_triangle,
    may_cover_samples,
    project_vertex,
    rasterize_clipped_triangle,
    scan_triangle,
    set_up_triangle,
    transform_triangle,
)
from marrscope.render.kernels.view_params import NEAR_PLANE_OFFSET, get_intrinsics, project_to_screen


@compile_primitive
def _unravel_pixel_index(thread_index: int, size: int) -> tuple[int, int, int]:
    """Return the view, row and column of a flat pixel index."""
    return thread_index // (size * size), thread_index // size % size, thread_index % size


def project_vertices(
    thread_count: int, vertices: Array, view_params: Array, resolution: int, screen_vertices: Array, vertex_cells: Array
) -> None:
    """Fill `screen_vertices` and `vertex_cells`, one vertex per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view = thread_index // vertex_cells.shape[1]
        vertex_index = thread_index % vertex_cells.shape[1]
        project_vertex(
            vertex_index, vertices[view], view_params[view], resolution, screen_vertices[view], vertex_cells[view]
        )


def rasterize_triangles(
    thread_count: int,
    vertices: Array,
    faces: Array,
    view_params: Array,
    resolution: int,
    store_gray: bool,
    screen_vertices: Array,
    vertex_cells: Array,
    z_buffers: Array,
) -> None:
    """Fill `z_buffers`, one face per thread, with gray levels if `store_gray` is true and otherwise face indices."""
    thread_index = cuda.grid(1)
    if thread_index >= thread_count:
        return
    face_count = len(faces) // 3
    view = thread_index // face_count
    face_index = thread_index % face_count
    payload = GRAY_PAYLOAD if store_gray else face_index
    cells = load_face_cells(face_index, faces, vertex_cells[view])
    if is_clipped(cells):
        rasterize_clipped_triangle(
            face_index, payload, vertices[view], faces, view_params[view], resolution, z_buffers[view]
        )
    elif may_cover_samples(cells):
        a, b, c = load_triangle(face_index, faces, screen_vertices[view])
        setup = set_up_triangle(a, b, c, view_params[view], resolution)
        scan_triangle(setup, payload, resolution, z_buffers[view])


def rasterize_face_ranges(
    thread_count: int,
    vertices: Array,
    faces: Array,
    face_ranges: Array,
    max_face_count: int,
    view_params: Array,
    resolution: int,
    z_buffers: Array,
) -> None:
    """Fill `z_buffers` with gray levels, from each view's range of the faces of the shared, flat `vertices`."""
    thread_index = cuda.grid(1)
    if thread_index >= thread_count:
        return
    view = thread_index // max_face_count
    face_index = face_ranges[view, 0] + thread_index % max_face_count
    if face_index >= face_ranges[view, 1]:
        return
    params = view_params[view]
    a, b, c = transform_triangle(face_index, vertices, faces, params)
    if -max(a[2], max(b[2], c[2])) < params[NEAR_PLANE_OFFSET]:
        rasterize_clipped_triangle(face_index, GRAY_PAYLOAD, vertices, faces, params, resolution, z_buffers[view])
        return
    focal_length, center = get_intrinsics(params, resolution)
    screen_a = project_to_screen(a, focal_length, center)
    screen_b = project_to_screen(b, focal_length, center)
    screen_c = project_to_screen(c, focal_length, center)
    setup = set_up_triangle(screen_a, screen_b, screen_c, params, resolution)
    scan_triangle(setup, GRAY_PAYLOAD, resolution, z_buffers[view])


def resolve_gray_pixels(thread_count: int, z_buffers: Array, samples: int, images: Array) -> None:
    """Average the gray levels in `z_buffers` into `images`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, images.shape[2])
        resolve_gray_pixel(row, column, samples, z_buffers[view], images[view])


def shade_color_pixels(
    thread_count: int,
    z_buffers: Array,
    faces: Array,
    samples: int,
    vertices: Array,
    normals: Array,
    colors: Array,
    view_params: Array,
    images: Array,
) -> None:
    """Shade the faces in `z_buffers` into `images`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, images.shape[2])
        shade_color_pixel(
            row,
            column,
            samples,
            vertices[view],
            faces,
            normals[view],
            colors[view],
            view_params[view],
            z_buffers[view],
            images[view],
        )


def shade_textured_pixels(
    thread_count: int,
    z_buffers: Array,
    faces: Array,
    textures: TextureArrays,
    samples: int,
    vertices: Array,
    normals: Array,
    colors: Array,
    view_params: Array,
    images: Array,
) -> None:
    """Shade the textured faces in `z_buffers` into `images`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, images.shape[2])
        mesh = (vertices[view], faces, normals[view], colors[view])
        shade_textured_pixel(row, column, samples, mesh, textures, view_params[view], z_buffers[view], images[view])


def resolve_surface_pixels(
    thread_count: int,
    z_buffers: Array,
    faces: Array,
    vertices: Array,
    normals: Array,
    view_params: Array,
    surfaces: Array,
) -> None:
    """Write the depth and normal of the faces in `z_buffers` to `surfaces`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, surfaces.shape[2])
        resolve_surface_pixel(
            row, column, vertices[view], faces, normals[view], view_params[view], z_buffers[view], surfaces[view]
        )


def trace_wire_pixels(
    thread_count: int, points: Array, radius: Real, view_params: Array, samples: int, images: Array
) -> None:
    """Ray-cast wires into `images`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, images.shape[2])
        start, stop = find_nearby_segments(row, column, images.shape[2], points[view], radius, view_params[view])
        if start < stop:
            trace_wire_pixel(row, column, samples, points[view, start:stop], radius, view_params[view], images[view])


def trace_wire_surface_pixels(
    thread_count: int, points: Array, radius: Real, view_params: Array, surfaces: Array
) -> None:
    """Ray-cast the depth and normals of wires into `surfaces`, one pixel per thread."""
    thread_index = cuda.grid(1)
    if thread_index < thread_count:
        view, row, column = _unravel_pixel_index(thread_index, surfaces.shape[2])
        trace_wire_surface_pixel(row, column, points[view], radius, view_params[view], surfaces[view])


def shade_depth_map_pixels(
    thread_count: int,
    vertices: Array,
    faces: Array,
    uv_coordinates: Array,
    textures: Array,
    texture_height: int,
    texture_width: int,
    view_params: Array,
    face_indices: Array,
    depths: Array,
    images: Array,
) -> None:
    """Write the faces in `face_indices` to `depths` and `images`, one pixel per thread."""
    thread_index = cuda.grid(1)
    size = face_indices.shape[1]
    view, row, column = _unravel_pixel_index(thread_index, size)
    if thread_index < thread_count and face_indices[view, row, column] >= 0:
        face_index = face_indices[view, row, column]
        triangle = load_triangle(face_index, faces, vertices[view])
        depth, weights = intersect_pixel_ray(triangle, row, column, view_params[view], size)
        surface = (faces, uv_coordinates, textures[view], texture_height, texture_width)
        shade_depth_map_pixel(row * size + column, face_index, depth, weights, surface, depths[view], images[view])


def backpropagate_depth_map_pixels(
    thread_count: int,
    vertices: Array,
    faces: Array,
    uv_coordinates: Array,
    textures: Array,
    texture_height: int,
    texture_width: int,
    view_params: Array,
    face_indices: Array,
    grad_depths: Array,
    grad_images: Array,
    grad_vertices: Array,
    grad_textures: Array,
) -> None:
    """Add `grad_depths` and `grad_images` to `grad_vertices` and `grad_textures`, one pixel per thread."""
    thread_index = cuda.grid(1)
    size = face_indices.shape[1]
    view, row, column = _unravel_pixel_index(thread_index, size)
    if thread_index < thread_count and face_indices[view, row, column] >= 0:
        face_index = face_indices[view, row, column]
        triangle = load_triangle(face_index, faces, vertices[view])
        derivatives = compute_hit_derivatives(triangle, row, column, view_params[view], size)
        surface = (faces, uv_coordinates, textures[view], texture_height, texture_width)
        gradients = (grad_depths[view], grad_images[view], grad_vertices[view], grad_textures[view])
        backpropagate_depth_map_pixel(row * size + column, face_index, derivatives, surface, gradients)
