"""Write trials, training runs and stimuli into `TaskResults`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from marrscope.config.names import AXIS_PAIRS
from marrscope.data.image_cache import resize_images
from marrscope.engine.jobs import Arrays
from marrscope.models.serialization import MODELS_DIRECTORY
from marrscope.runs.task_results import TaskResults
from marrscope.tasks.view_generalization.classifier_training import TrainingRecipe
from marrscope.tasks.view_generalization.results import RecognitionResults
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.tasks.view_generalization.view_split import ViewSplit
from marrscope.utils.filenames import slugify_text
from marrscope.utils.hashing import compute_hash

SHEET_OBJECT_COUNT = 6
SHEET_VIEW_COUNT = 6  # at most this many training views, and this many test views
SHEET_IMAGE_SIZE = 96
MAX_LOSS_ROWS = 100
MAX_PROTOCOL_ANGLES = 12
SIGNATURE_BASELINE_PROTOCOL = "; gain over the best single training view"
FLIP_NOTE = "Training with flips leaks the 180° view: a flipped paperclip is nearly the same one rotated by 180°."
PHOTO_NOTE = "Rotation about x and z is omitted: with photos, only the views that were photographed can be tested."


def format_protocol(datasets: Sequence[ViewDataset], recipe: TrainingRecipe | None, vertex_noise: float) -> str:
    """Return the `protocol` column. Its wording is fixed, since scores of different runs are paired by it.

    Args:
        datasets: One for each seed.
        recipe: How networks are trained; None if they are frozen.
        vertex_noise: The value of `--noise`.
    """
    dataset = datasets[0]
    split = dataset.split
    parts = [dataset.objects.description]
    if split.train_angles:
        angles = [f"{angle:.4g}" for angle in split.train_angles]
        if len(angles) > MAX_PROTOCOL_ANGLES:
            angles = [*angles[:MAX_PROTOCOL_ANGLES], "..."]
        parts.append(f"known views {', '.join(angles)} about {split.train_axis}")
        parts.append(f"test views every {split.step:.3g} degrees")
    else:
        parts.append("known views from a plan")
    parts.append(f"{dataset.image_size} px")
    if recipe is not None:
        parts.append(recipe.format_protocol())
        if dataset.blurs_test_images:
            parts.append("test images blurred as in training")
    elif vertex_noise:
        parts.append(f"no training; vertex noise {vertex_noise:g}")
    else:
        parts.append("no training")
    stimulus_hash = compute_hash([seed_dataset.fingerprint for seed_dataset in datasets])
    return "; ".join([*parts, f"stimuli {stimulus_hash[:8]}"])


def record_view_tables(results: TaskResults, model: str, recognition: RecognitionResults, dataset: ViewDataset) -> None:
    """Add to `results` the `accuracy`, `tuning` and `objects` rows of `model`, from `recognition` on `dataset`."""
    key_columns = {"model": model, "seed": dataset.seed}
    view_count = dataset.split.mean_train_view_count
    results.add_rows("accuracy", recognition.build_accuracy_table(), **key_columns, views=view_count)
    results.add_rows("tuning", recognition.build_tuning_table(), **key_columns)
    results.add_rows("objects", recognition.build_object_table(dataset.objects.names), **key_columns)


def record_training(results: TaskResults, model: str, output: Arrays, condition_index: int, seed: int) -> None:
    """Add a trained network's file and loss curve to `results`.

    Args:
        results: The condition's results.
        model: The subject's name.
        output: The output of its training job.
        condition_index: Part of the file name.
        seed: The seed of the training run.
    """
    file_name = f"{slugify_text(model)}-{compute_hash(model)[:4]}-condition{condition_index}-seed{seed}.safetensors"
    results.files[f"{MODELS_DIRECTORY}/{file_name}"] = output["model"].tobytes()
    losses = output["losses"]
    step_blocks = np.array_split(np.arange(len(losses)), min(MAX_LOSS_ROWS, len(losses)))
    rows = [(steps[-1] + 1, losses[steps].mean()) for steps in step_blocks]
    results.add_rows("training", pd.DataFrame(rows, columns=["step", "loss"]), model=model, seed=seed)


def select_sheet_test_views(split: ViewSplit, object_index: int) -> np.ndarray:
    """Return `SHEET_VIEW_COUNT` test views of `object_index` in `split`, evenly spaced, about one axis."""
    canonical_indices = split.canonical_view_indices
    is_train_view = np.isin(canonical_indices, canonical_indices[split.train_view_indices[object_index]])
    is_pair_view = split.views["axis"].isin(AXIS_PAIRS).to_numpy()
    candidates = np.flatnonzero(split.get_trial_mask()[object_index] & ~is_train_view & ~is_pair_view)
    positions = np.linspace(0, len(candidates), SHEET_VIEW_COUNT + 2)[1:-1]
    return candidates[positions.astype(int)]


def record_stimuli(results: TaskResults, dataset: ViewDataset) -> None:
    """Add the contact sheet of `dataset` to `results`, with notes on what its source assumed or cannot test."""
    split = dataset.split
    results.add_notes(*dataset.objects.notes, *split.notes)
    if dataset.objects.photo_table is not None:
        results.add_notes(PHOTO_NOTE)
    if dataset.representation == "coordinate-array":
        dataset = replace(dataset, representation="coordinate-image")
    image_rows = []
    labels = []
    for object_index in split.test_object_indices[:SHEET_OBJECT_COUNT]:
        train_views = split.train_view_indices[object_index, :SHEET_VIEW_COUNT]
        view_indices = np.concatenate([train_views, select_sheet_test_views(split, object_index)])
        stimulus_indices = dataset.stimuli.get_indices(np.full(len(view_indices), object_index), view_indices)
        images = dataset.stimuli.load_images(stimulus_indices, dataset.image_size)
        image_rows.append(resize_images(images, SHEET_IMAGE_SIZE).cpu().numpy())
        for column, view in enumerate(split.views.iloc[view_indices].itertuples()):
            labels.append((dataset.objects.names[object_index], view.axis, view.angle, column < len(train_views)))
    results.add_rows("sheet", pd.DataFrame(labels, columns=["object", "axis", "angle", "seen"]))
    results.add_array("sheets", "objects", values=np.stack(image_rows))
