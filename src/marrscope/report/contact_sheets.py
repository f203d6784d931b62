"""The figure of the sample of a stimulus set that `engine.sample_sheets` stores with a run."""

from collections.abc import Iterator

from marrscope.report.section import ReportFigure
from marrscope.report.style import create_wide_panel, show_image_grid
from marrscope.runs.condition_results import ConditionResults


def build_sample_sheet(condition: ConditionResults, title: str = "Stimuli") -> Iterator[ReportFigure]:
    """Yield the figure of what `add_sample_sheet` stored for `condition`, if anything, under `title`."""
    images = condition.get_array("sheets", "images")
    if images is None:
        return
    figure, panel = create_wide_panel(1.3)
    show_image_grid(panel, images.reshape(2, -1, *images.shape[1:]))
    yield ReportFigure("images", title, "An evenly spaced sample of the images.", figure)
