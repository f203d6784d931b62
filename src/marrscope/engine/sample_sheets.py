"""Store a sample of a stimulus set with the run, for `report.contact_sheets`."""

import numpy as np

from marrscope.data.image_cache import resize_images
from marrscope.data.stimulus_set import StimulusSet
from marrscope.runs.task_results import TaskResults

SAMPLE_COUNT = 24
THUMBNAIL_SIZE = 96


def add_sample_sheet(results: TaskResults, stimuli: StimulusSet, image_size: int) -> None:
    """Add to `results` the notes of `stimuli`, and thumbnails of evenly spaced images rendered at `image_size`."""
    results.add_notes(*stimuli.notes)
    images = stimuli.load_images(np.linspace(0, len(stimuli) - 1, SAMPLE_COUNT).astype(int), image_size)
    results.add_array("sheets", "images", values=resize_images(images, THUMBNAIL_SIZE).cpu().numpy())
