"""Export the reconstructions of `visual-hull`: a GLB file and a row of `reconstructions.csv` for each test object."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from marrscope.data.image_cache import resize_images
from marrscope.engine.jobs import Arrays, Job
from marrscope.render import draw_mesh
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.visual_hull.carving import VisualHull
from marrscope.subjects.visual_hull.reconstruction import create_reconstructor
from marrscope.tasks.view_generalization.recording import SHEET_IMAGE_SIZE, SHEET_OBJECT_COUNT, select_sheet_test_views
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.utils.filenames import create_directory_names
from marrscope.utils.hashing import compute_hash

RECONSTRUCTIONS_DIRECTORY = "reconstructions"
MIN_COVERAGE = 0.8


def _encode_glb(vertices: Tensor, faces: Tensor) -> np.ndarray:
    import trimesh  # slow to import

    mesh = trimesh.Trimesh(vertices.numpy(), faces.numpy(), process=False)
    return np.frombuffer(mesh.export(file_type="glb"), np.uint8)


def _render_sheet_row(dataset: ViewDataset, object_index: int, hull: VisualHull) -> np.ndarray:
    """Return uint8 `[views * 2, 3, S, S]`: in each of a few test views, the stimulus and then the hull."""
    view_indices = select_sheet_test_views(dataset.split, object_index)
    stimulus_indices = dataset.stimuli.get_indices(np.array([object_index]), view_indices)
    images = resize_images(dataset.stimuli.load_images(stimulus_indices, dataset.image_size), SHEET_IMAGE_SIZE).cpu()
    renders = torch.zeros_like(images)
    if hull.occupancy.any():
        rotations = dataset.split.rotations[view_indices]
        renders = draw_mesh(*hull.extract_mesh(), rotations, SHEET_IMAGE_SIZE, camera=hull.camera)
    return torch.stack([images, renders], 1).flatten(0, 1).numpy()


def _export_reconstructions(dataset: ViewDataset) -> dict[str, np.ndarray]:
    reconstructor = create_reconstructor(dataset.problem)
    output = {}
    coverages = []
    sheet_rows: list[np.ndarray] = []
    for object_index in dataset.split.test_object_indices:
        hull = reconstructor.reconstruct_object(object_index)
        coverages.append(hull.coverage)
        if hull.occupancy.any():
            output[f"glb_{object_index}"] = _encode_glb(*hull.extract_mesh())
        if len(sheet_rows) < SHEET_OBJECT_COUNT:
            sheet_rows.append(_render_sheet_row(dataset, object_index, hull))
    return output | {"coverages": np.array(coverages), "sheet": np.stack(sheet_rows)}


def create_reconstruction_job(dataset: ViewDataset) -> Job:
    """Return the job that reconstructs the test objects of `dataset`, for `record_reconstructions`."""
    key = compute_hash("reconstructions", dataset.fingerprint, dataset.mask_fingerprint)
    return Job(key, lambda _context: _export_reconstructions(dataset), runs_on_client=True)


def record_reconstructions(results: TaskResults, dataset: ViewDataset, output: Arrays, condition_index: int) -> None:
    """Add the GLB files, the rows of `reconstructions.csv` and a contact sheet to `results`.

    Args:
        results: The condition's results.
        dataset: The objects of one seed.
        output: The output of `create_reconstruction_job(dataset)`.
        condition_index: Part of the files' directory name.
    """
    object_indices = dataset.split.test_object_indices
    names = [dataset.objects.names[index] for index in object_indices]
    directory = f"{RECONSTRUCTIONS_DIRECTORY}/condition{condition_index}-seed{dataset.seed}"
    paths = []
    for object_index, stem in zip(object_indices, create_directory_names(names), strict=True):
        glb = output.get(f"glb_{object_index}")
        paths.append(None if glb is None else f"{directory}/{stem}.glb")
        if glb is not None:
            results.files[f"{directory}/{stem}.glb"] = glb.tobytes()
    table = pd.DataFrame({"object": names, "coverage": output["coverages"], "file": paths})
    results.add_rows("reconstructions", table, seed=dataset.seed)
    results.add_array("sheets", "reconstructions", dataset.seed, values=output["sheet"])
    incomplete_count = (table["coverage"] < MIN_COVERAGE).sum()
    if incomplete_count:
        results.add_notes(
            f"{incomplete_count} of {len(table)} visual hulls reproduce less than {MIN_COVERAGE:.0%} of their training "
            "silhouettes (see reconstructions.csv). Their masks or poses disagree, or they are too thin to resolve."
        )
