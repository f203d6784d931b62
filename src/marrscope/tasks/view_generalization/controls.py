"""The controls of `views`: shortcuts without 3D, and the visual hull, which shows what 3D from pixels achieves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marrscope.config.names import SHORTCUT_NAME
from marrscope.data.stimulus_set import StimulusSet
from marrscope.subjects.base import Capability, Subject
from marrscope.subjects.classical_observers import ClassicalObserver
from marrscope.subjects.controls import create_pixel_subject
from marrscope.subjects.nearest_neighbor import build_nearest_neighbor_recognizer
from marrscope.subjects.recognition import RecognitionProblem, Recognizer
from marrscope.subjects.visual_hull.subject import VisualHullSubject
from marrscope.tasks.view_generalization.jobs import evaluate_frozen_subject
from marrscope.tasks.view_generalization.metrics import select_signature_views, select_verdict_views
from marrscope.tasks.view_generalization.results import RecognitionResults
from marrscope.tasks.view_generalization.theory_classification import results_generalize_in_3d
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.utils.devices import resolve_device

BINS_PER_CHANNEL = 8
MAX_HULL_CONTROL_OBJECTS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class ColorHistogramSubject(Subject):
    """Embeds an image of side length `image_size` as the square root of its joint RGB histogram, without black."""

    name: str = "colour histogram"
    image_size: int

    @property
    def capabilities(self) -> frozenset[Capability]:
        return frozenset({Capability.EMBEDDINGS, Capability.RECOGNIZER})

    @property
    def fingerprint(self) -> str:
        return f"color histogram at {self.image_size} px"

    def extract_embeddings(self, stimuli: StimulusSet, indices: np.ndarray) -> Tensor:
        images = stimuli.load_images(indices, self.image_size)
        red, green, blue = (images.flatten(2) // (256 // BINS_PER_CHANNEL)).long().unbind(1)
        bins = (red * BINS_PER_CHANNEL + green) * BINS_PER_CHANNEL + blue
        counts = torch.zeros(len(bins), BINS_PER_CHANNEL**3, device=bins.device)
        counts.scatter_add_(1, bins, torch.ones_like(bins, dtype=torch.float32))
        return counts[:, 1:].sqrt()

    def fit_recognizer(self, problem: RecognitionProblem) -> Recognizer:
        return build_nearest_neighbor_recognizer(self, problem)


def shortcuts_generalize(dataset: ViewDataset, device: str) -> bool:
    """Return whether raw pixels, on `device`, or their histogram may pass the test for full 3D on `dataset`."""
    pixels = create_pixel_subject(dataset.image_size, resolve_device(device))
    view_mask = select_verdict_views(dataset.split)
    for subject in (ColorHistogramSubject(image_size=dataset.image_size), pixels):
        trials = evaluate_frozen_subject(subject, dataset, f"{subject.name}: views", view_mask=view_mask)
        if results_generalize_in_3d([RecognitionResults(dataset.split, trials)]) is not False:
            return True
    return False


def is_hull_control(subject: Subject) -> bool:
    """Return whether `subject` is the visual hull as a control, which is tested on the signature views only."""
    return subject.role == "control" and Capability.RECONSTRUCTIONS in subject.capabilities


def _supports_hull_control(dataset: ViewDataset) -> bool:
    split = dataset.split
    shows_silhouettes = dataset.camera is not None and dataset.backgrounds is None and dataset.representation == "image"
    if not shows_silhouettes or split.object_count > MAX_HULL_CONTROL_OBJECTS or len(split.train_angles) < 2:
        return False
    return bool(select_signature_views(split)["new_axis"].any())


def select_controls(subjects: Sequence[Subject], dataset: ViewDataset, *, with_hull: bool) -> list[Subject]:
    """Return the controls to add to `subjects`.

    Args:
        subjects: The models. A control that is one of them is omitted.
        dataset: The stimuli. Sorted heights apply to paperclips about y; the hull, to renders on black.
        with_hull: Whether the run gives verdicts, whose figure shows the visual hull beside any network.
    """
    capabilities = frozenset().union(*(subject.capabilities for subject in subjects))
    controls: list[Subject] = []
    shortcut_applies = "vertices" in dataset.objects.fields and dataset.split.train_axis == "y"
    if shortcut_applies and Capability.EMBEDDINGS in capabilities:
        controls.append(ClassicalObserver(name=SHORTCUT_NAME, role="control"))
    if with_hull and Capability.WEIGHTS in capabilities and _supports_hull_control(dataset):
        controls.append(VisualHullSubject(role="control"))
    names = {subject.name for subject in subjects}
    return [control for control in controls if control.name not in names]
