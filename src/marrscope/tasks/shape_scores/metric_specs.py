"""The scores of the shape tasks, and the example arrays that their report shows."""

import math

from marrscope.metrics.spec import MetricSpec

_SCORE_BOUNDS = (-math.inf, 1)

SCORE_3D = MetricSpec("score_3d", "3D score", bounds=_SCORE_BOUNDS, decimals=3, is_headline=True)
SURFACE_SCORE = MetricSpec("surface_score", "Surface score", bounds=_SCORE_BOUNDS, decimals=3, is_headline=True)
CORRESPONDENCE_SCORE = MetricSpec(
    "correspondence_score", "Correspondence score", bounds=_SCORE_BOUNDS, decimals=3, is_headline=True
)
NORMAL_ERROR = MetricSpec("surface_normal_error", "Surface normal error", "degrees", (0, 180), higher_is_better=False)
CORRESPONDENCE_ACCURACY = MetricSpec("correspondence_accuracy", "Correspondence accuracy", "fraction", (0, 1))
ODDITY_ACCURACY = MetricSpec("oddity_accuracy", "Odd-one-out accuracy", "fraction", (0, 1))

EXAMPLE_FILE = "shape_examples"
EXAMPLE_SCENE_COUNT = 3
