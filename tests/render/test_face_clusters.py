from unittest.mock import patch

import numpy as np
import pytest
import torch
import trimesh

from marrscope.geometry import turn
from marrscope.render import draw_mesh, mesh_surface
from marrscope.render.kernels import cluster_cache, cpu_backend
from marrscope.render.kernels.cluster_cache import MIN_VIEW_COUNT, ClusterCache
from marrscope.render.kernels.face_clusters import build_face_clusters

SIZE = 16


@pytest.fixture
def cache(monkeypatch):
    """An empty cache, used by the renderer, that accepts meshes of any face count."""
    cache = ClusterCache()
    monkeypatch.setattr(cpu_backend, "_cluster_cache", cache)
    monkeypatch.setattr(cluster_cache, "MIN_FACE_COUNT", 0)
    monkeypatch.setattr(cluster_cache, "MIN_FACES_PER_SAMPLE", 0)
    return cache


def create_mesh(seed=0):
    """Return a noisy sphere, with thin, repeated and degenerate faces through it."""
    torch.manual_seed(seed)
    sphere = trimesh.creation.icosphere(5, 4)
    sphere_vertices = torch.tensor(sphere.vertices).float() + 0.02 * torch.randn(len(sphere.vertices), 3)
    ends = 3 * torch.randn(50, 2, 3)
    thin_vertices = torch.cat([ends, ends[:, :1] + 0.1 * torch.randn(50, 1, 3)], 1).view(-1, 3)
    thin_faces = len(sphere_vertices) + torch.arange(150).view(-1, 3)
    faces = torch.cat([torch.tensor(sphere.faces), thin_faces, thin_faces, torch.zeros(40, 3, dtype=torch.int64)])
    return torch.cat([sphere_vertices, thin_vertices]), faces.int()


def create_rotations(view_count=MIN_VIEW_COUNT):
    return turn(*(360 * torch.rand(3, view_count)))


def find_clusters(cache, vertices, faces, view_count):
    return cache.find_clusters(vertices.numpy().ravel(), faces.numpy().ravel(), view_count, SIZE)


def render_without_clusters(render, *arguments, **keywords):
    with patch.object(ClusterCache, "find_clusters", return_value=None):
        return render(*arguments, **keywords)


@pytest.mark.parametrize(
    ("offset", "shift_scale"), [(0, 0), (0, 6), (2000, 0)], ids=["centered", "clipped", "far-from-origin"]
)
def test_clusters_do_not_change_images_or_surfaces(cache, offset, shift_scale):
    vertices, faces = create_mesh()
    matrices = create_rotations() * (0.5 + 0.5 * torch.rand(MIN_VIEW_COUNT, 1, 3))
    shifts = shift_scale * torch.randn(MIN_VIEW_COUNT, 3) - offset * matrices.sum(2)
    arguments = (vertices + offset, faces, matrices, SIZE)
    actual_images = draw_mesh(*arguments, shifts=shifts)
    actual_surface = mesh_surface(*arguments, shifts=shifts)
    expected_images = render_without_clusters(draw_mesh, *arguments, shifts=shifts)
    expected_surface = render_without_clusters(mesh_surface, *arguments, shifts=shifts)
    assert find_clusters(cache, vertices + offset, faces, 0) is not None
    assert expected_surface.mask.any()
    assert torch.equal(actual_images, expected_images)
    assert torch.equal(actual_surface.stack_channels(), expected_surface.stack_channels())


@pytest.mark.parametrize("modified_array", ["vertices", "faces"])
def test_mesh_modified_in_place_is_rendered_as_modified(cache, modified_array):
    vertices, faces = create_mesh()
    rotations = create_rotations()
    original = draw_mesh(vertices, faces, rotations, SIZE)
    if modified_array == "vertices":
        vertices.numpy()[1] *= 2  # through NumPy, which torch's version counter does not detect
    else:
        faces.numpy()[100:2000] = 0
    actual = draw_mesh(vertices, faces, rotations[:16], SIZE)
    expected = render_without_clusters(draw_mesh, vertices, faces, rotations[:16], SIZE)
    assert not torch.equal(expected, original[:16])
    assert torch.equal(actual, expected)


def test_clusters_are_built_once_after_enough_views(cache):
    vertices, faces = create_mesh()
    assert find_clusters(cache, vertices, faces, MIN_VIEW_COUNT - 1) is None
    expected = find_clusters(cache, vertices, faces, 1)
    actual = find_clusters(cache, vertices.clone(), faces.clone(), 1)
    assert expected is not None
    assert actual is expected


def test_full_cache_evicts_only_meshes_that_are_no_longer_used(cache, monkeypatch):
    first_mesh = create_mesh(0)
    second_mesh = create_mesh(1)
    monkeypatch.setattr(cluster_cache, "MAX_CACHED_BYTES", 1.5 * cluster_cache.BYTES_PER_FACE * len(first_mesh[1]))
    assert find_clusters(cache, *second_mesh, 1) is None
    assert find_clusters(cache, *first_mesh, MIN_VIEW_COUNT) is not None
    assert find_clusters(cache, *second_mesh, MIN_VIEW_COUNT) is None
    assert find_clusters(cache, *second_mesh, MIN_VIEW_COUNT) is not None
    assert find_clusters(cache, *first_mesh, 1) is None


@pytest.mark.parametrize("coordinate", [np.nan, np.inf, 1e30])
def test_mesh_with_extreme_coordinate_gets_no_clusters(cache, coordinate):
    vertices, faces = create_mesh()
    vertices[5, 0] = coordinate
    assert find_clusters(cache, vertices, faces, MIN_VIEW_COUNT) is None


@pytest.mark.parametrize("face_count", [1, 16, 17, 1024, 5000])
def test_clusters_hold_every_face(face_count):
    vertices, faces = create_mesh()
    clusters = build_face_clusters(vertices.numpy().ravel(), faces[-face_count:].numpy().ravel())
    actual = np.sort(clusters.face_indices.ravel()[:face_count])
    assert np.array_equal(actual, np.arange(face_count))
