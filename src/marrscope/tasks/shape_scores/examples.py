"""Predicted normals and matched points on the first test scenes, for the report's gallery."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from marrscope.data.image_cache import resize_images
from marrscope.data.shape_stimuli import POINT_FIELDS, build_pixel_positions
from marrscope.data.shape_views import MAX_VIEW_COUNT
from marrscope.subjects.base import Subject
from marrscope.tasks.shape_scores.correspondence import SceneGeometry
from marrscope.tasks.shape_scores.metric_specs import EXAMPLE_SCENE_COUNT
from marrscope.tasks.shape_scores.point_features import sample_point_features
from marrscope.tasks.shape_scores.protocol import ShapeProtocol
from marrscope.tasks.shape_scores.surface_probe import SurfaceProbe

EXAMPLE_IMAGE_SIZE = 112
NORMAL_MAP_SIZE = 56
EXAMPLE_MATCH_COUNT = 10


def _get_example_indices(view: int) -> np.ndarray:
    return np.arange(EXAMPLE_SCENE_COUNT) * MAX_VIEW_COUNT + view


def _encode_normals(normals: Tensor, mask: Tensor) -> np.ndarray:
    """Return uint8 colors for `normals` `[N, 3, S, S]`, white outside `mask` `[N, 1, S, S]`."""
    return torch.where(mask, (normals + 1) * 127.5, 255).round().to(torch.uint8).numpy()


def _load_true_normals(protocol: ShapeProtocol) -> tuple[Tensor, Tensor]:
    normals = protocol.test.load_batch(_get_example_indices(0), NORMAL_MAP_SIZE, ("normals",))["normals"]
    return normals, normals.ne(0).any(1, keepdim=True)


def load_example_stimuli(protocol: ShapeProtocol) -> dict[str, np.ndarray]:
    """Return uint8 `[scenes, 3, S, S]` images of two views of the example scenes of `protocol`, and true normals."""
    arrays = {"normals": _encode_normals(*_load_true_normals(protocol))}
    for view, name in enumerate(("first_view", "second_view")):
        images = protocol.test.load_images(_get_example_indices(view), protocol.image_size)
        arrays[name] = resize_images(images, EXAMPLE_IMAGE_SIZE).numpy()
    return arrays


def predict_example_normals(subject: Subject, layer: str, probe: SurfaceProbe, protocol: ShapeProtocol) -> np.ndarray:
    """Return the normals that `probe` reads from `layer` of `subject` in the example scenes of `protocol`."""
    feature_maps = subject.extract_feature_maps(protocol.test, _get_example_indices(0), [layer])[0]
    positions = build_pixel_positions(NORMAL_MAP_SIZE).expand(EXAMPLE_SCENE_COUNT, -1, -1)
    features = sample_point_features(feature_maps, positions)
    normals = probe.predict_normals(features, positions.to(features.device))[:, :, 0].cpu()
    return _encode_normals(normals.mT.unflatten(2, (NORMAL_MAP_SIZE, -1)), _load_true_normals(protocol)[1])


def match_example_points(subject: Subject, layer: str, position_weight: float, protocol: ShapeProtocol) -> np.ndarray:
    """Match evenly spread queries from the first view to the second in the example scenes of `protocol`.

    Args:
        subject: Gives the features.
        layer: The layer to match with.
        position_weight: From POSITION_WEIGHTS.
        protocol: The stimuli.

    Returns:
        `[matches, 6]`: the scene, the query's x and y, the match's x and y, and whether the match is correct.
    """
    rows: list[Sequence[float]] = []
    for scene, first_index in enumerate(_get_example_indices(0)):
        indices = first_index + np.arange(2)
        ground_truth = protocol.test.load_batch(indices, protocol.image_size, POINT_FIELDS)
        ground_truth["point_visibility"] = ground_truth["point_visibility"][:, :2]
        geometry = SceneGeometry.from_ground_truth(ground_truth, slice(None))
        positions = ground_truth["point_positions"]
        features = sample_point_features(subject.extract_feature_maps(protocol.test, indices, [layer])[0], positions)
        matches = geometry.match_points(features.cpu(), [position_weight])
        is_correct = geometry.check_matches(matches)[0, 0, :, 1]
        queries = geometry.is_query[0, :, 1].nonzero()[:, 0]
        for query in queries[:: max(1, len(queries) // EXAMPLE_MATCH_COUNT)]:
            match_position = positions[1, matches[0, 0, query, 1]]
            rows.append([scene, *positions[0, query].tolist(), *match_position.tolist(), float(is_correct[query])])
    return np.array(rows, np.float32).reshape(-1, 6)
