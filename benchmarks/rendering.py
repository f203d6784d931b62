"""The renderer's throughput: against other renderers, and on two threads."""

from functools import partial

import numpy as np
import torch
import trimesh
from benchmark_utils import measure_best_seconds, use_thread_count
from reference_renderers import MESH_RENDERERS, prepare_mitsuba_depth_maps
from result_tables import Column, ResultTable

from marrscope.data.paperclips import generate_paperclips
from marrscope.data.readers.meshes import find_meshes, read_mesh
from marrscope.geometry import Camera, build_axis_rotation, turn
from marrscope.render import WIRE_RADIUS, build_grid_mesh, depth_map_points, draw_depth_map, draw_mesh, draw_wires
from marrscope.render.kernels.cluster_cache import MIN_VIEW_COUNT

MAX_RELATIVE_DIFFERENCE = 0.12  # a tessellated wire is slightly thinner than a capsule
SMALL_IMAGE_SIZE = 64
LARGE_IMAGE_SIZE = 224
RATE_KEYS = {name: f"{name.lower()}_images_per_second" for name in ("marrscope", *MESH_RENDERERS)}


def tessellate_wires(wires):
    """Convert `wires` `[N, P, 3]` to vertices `[N, V, 3]` and shared faces: about 1,500 triangles for 8 points."""
    sphere = trimesh.creation.icosphere(1, WIRE_RADIUS)
    cylinder = trimesh.creation.cylinder(WIRE_RADIUS, 1, sections=30)
    wire_vertices = []
    for points in wires:
        part_vertices = [sphere.vertices + point for point in points]
        for start, segment in zip(points[:-1], np.diff(points, axis=0), strict=True):
            rotation = trimesh.geometry.align_vectors([0, 0, 1], segment)[:3, :3]
            stretched_vertices = cylinder.vertices * [1, 1, np.linalg.norm(segment)]
            part_vertices.append(stretched_vertices @ rotation.T + start + segment / 2)
        wire_vertices.append(np.concatenate(part_vertices))
    point_count = wires.shape[1]
    parts = [sphere] * point_count + [cylinder] * (point_count - 1)
    index_offsets = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    faces = [part.faces + offset for part, offset in zip(parts, index_offsets, strict=True)]
    return np.float32(wire_vertices), np.concatenate(faces)


def make_perturbed_sphere(subdivision_count):
    """Return the vertices and the 20 × 4 ** `subdivision_count` faces of a shape that fills about 60% of the frame."""
    sphere = trimesh.creation.icosphere(subdivision_count)
    radii = 6.75 + 0.3 * np.sin(4 * sphere.vertices).sum(1, keepdims=True)
    return np.float32(sphere.vertices * radii), np.int32(sphere.faces)  # the types that `read_mesh` returns


def _compare_renderers(table, name, render_images, references, options):
    """Check that each of `references` matches `render_images`, and add a row with all their rates."""
    if not references:
        return
    expected = render_images().float().cpu().numpy()
    for renderer, render_reference in references.items():
        difference = np.abs(render_reference() - expected).mean() / expected.mean()
        if not difference <= MAX_RELATIVE_DIFFERENCE:
            raise RuntimeError(
                f"{name}: {renderer}'s images differ from marrscope's by {difference:.0%}, "
                f"more than the limit of {MAX_RELATIVE_DIFFERENCE:.0%}."
            )
    seconds = measure_best_seconds({"marrscope": render_images} | references, options)
    rates = {RATE_KEYS[renderer]: len(expected) / seconds[renderer] for renderer in seconds}
    table.add_row(name, **rates, speedup=min(seconds[renderer] for renderer in references) / seconds["marrscope"])


def _select_reference_renderers(size, samples, options):
    # On large anti-aliased images the ray tracers are several times slower than OpenGL, and would dominate the run.
    if options.device == "cpu" and (samples == 1 or size == SMALL_IMAGE_SIZE):
        return options.reference_renderers
    return [renderer for renderer in options.reference_renderers if renderer == "OpenGL"]


def _render_gray_images(draw_views, rotations, size, samples):
    return draw_views(rotations, size, samples)[:, 0].cpu()


def _compare_image_formats(table, name, draw_views, vertices, faces, rotations, options):
    for samples in (1, 2):
        for size in options.select_size((SMALL_IMAGE_SIZE, LARGE_IMAGE_SIZE), smoke=(SMALL_IMAGE_SIZE,)):
            references = {
                renderer: MESH_RENDERERS[renderer](vertices, faces, rotations.numpy(), size, samples)
                for renderer in _select_reference_renderers(size, samples, options)
            }
            row_name = f"{name}, {size} px, anti-aliased" if samples > 1 else f"{name}, {size} px"
            render_images = partial(_render_gray_images, draw_views, rotations.to(options.device), size, samples)
            _compare_renderers(table, row_name, render_images, references, options)


def _compare_wires(table, options):
    wire_count = options.select_size(128, smoke=8)
    wires = generate_paperclips(wire_count, seed=0)
    rotations = turn(*(torch.rand(3, wire_count) * 360))
    draw_views = partial(draw_wires, wires.to(options.device))
    _compare_image_formats(table, "Wires", draw_views, *tessellate_wires(wires.numpy()), rotations, options)


def _compare_mesh(table, name, vertices, faces, view_count, options):
    rotations = turn(torch.arange(view_count) * 360 / view_count, 20.0, 0.0)
    draw_views = partial(draw_mesh, *(torch.as_tensor(array, device=options.device) for array in (vertices, faces)))
    # This builds a dense mesh's clusters beforehand, as the ray tracers build their hierarchies.
    draw_views(rotations[:1].expand(MIN_VIEW_COUNT, 3, 3), SMALL_IMAGE_SIZE, 1)
    _compare_image_formats(table, name, draw_views, vertices, faces, rotations, options)


def _compare_mesh_files(table, options):
    """Compare the meshes with the lowest, the median and the highest face count."""
    meshes = [read_mesh(path).scale_to_diagonal() for path in find_meshes(options.mesh_directory).values()]
    meshes.sort(key=lambda mesh: len(mesh.faces))
    view_count = options.select_size(72, smoke=8)
    for mesh in (meshes[0], meshes[len(meshes) // 2], meshes[-1]):
        name = f"File of {len(mesh.faces):,} triangles"
        _compare_mesh(table, name, mesh.vertices.numpy(), mesh.faces.numpy(), view_count, options)


def _compare_depth_maps(table, options):
    view_count = options.select_size(32, smoke=2)
    size = SMALL_IMAGE_SIZE
    camera = Camera(1, 10)
    coordinates = torch.linspace(-1, 1, size)
    paraboloid = 0.95 + 0.05 * (coordinates**2 + coordinates[:, None] ** 2)
    depth = (paraboloid + 2e-4 * torch.randn(view_count, size, size)).requires_grad_()
    rotations = build_axis_rotation("y", torch.linspace(-45, 45, view_count))
    empty_texture = torch.zeros(view_count, 0, 2, 2)
    shifts = torch.zeros(view_count, 3)

    def render_and_backpropagate():
        _, rendered_depth = draw_depth_map(depth, empty_texture, rotations, shifts, size, camera)
        rendered_depth.sum().backward()
        return rendered_depth.detach()

    vertices = depth_map_points(depth.detach(), camera).flatten(1, 2) @ rotations.mT
    _, faces = build_grid_mesh(size, size, depth.device)
    references = {}
    if "Mitsuba" in options.reference_renderers:
        references["Mitsuba"] = prepare_mitsuba_depth_maps(vertices.numpy(), faces.numpy(), size, camera)
    _compare_renderers(table, "Depth map, forward and backward", render_and_backpropagate, references, options)


def benchmark_renderer(options):
    """Measure images per second on one thread, for marrscope and for `options.reference_renderers`."""
    torch.manual_seed(0)
    rate_columns = [Column(key, renderer, "{:,.0f}") for renderer, key in RATE_KEYS.items()]
    table = ResultTable("Images per second", [*rate_columns, Column("speedup", "Ratio", "{:.1f}×")])
    with use_thread_count(1):
        _compare_wires(table, options)
        for subdivision_count, view_count in options.select_size([(5, 360), (1, 72), (8, 8)], smoke=[(1, 8)]):
            vertices, faces = make_perturbed_sphere(subdivision_count)
            _compare_mesh(table, f"{len(faces):,} triangles", vertices, faces, view_count, options)
        if options.mesh_directory:
            _compare_mesh_files(table, options)
        if options.device == "cpu":
            _compare_depth_maps(table, options)
    return table


def benchmark_thread_scaling(options):
    """Measure the speedup from a second thread. A matrix product shows the speedup that the machine allows."""
    view_count = options.select_size(128, smoke=2)
    matrix_size = options.select_size(1024, smoke=16)
    rotations = turn(*(torch.rand(3, view_count) * 360))
    wires = generate_paperclips(view_count, seed=0)
    matrix = torch.rand(matrix_size, matrix_size)
    vertices, faces = map(torch.as_tensor, make_perturbed_sphere(options.select_size(5, smoke=1)))
    size = LARGE_IMAGE_SIZE
    workloads = {
        f"Wires, {size} px": partial(draw_wires, wires, rotations, size),
        f"{len(faces):,} triangles, {size} px": partial(draw_mesh, vertices, faces, rotations, size),
        "Matrix product in torch": partial(torch.matmul, matrix, matrix),
    }
    table = ResultTable("Workload", [Column("speedup", "Speedup on two threads", "{:.2f}×")])
    for name, workload in workloads.items():
        functions = {thread_count: use_thread_count(thread_count)(workload) for thread_count in (1, 2)}
        seconds = measure_best_seconds(functions, options, round_count=10)
        table.add_row(name, speedup=seconds[1] / seconds[2])
    return table
