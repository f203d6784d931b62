"""The findings of `identify`, and each photo beside its best template."""

import base64
import io

import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from marrscope.report.formatting import join_with_and
from marrscope.report.section import ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.report.templating import render_template
from marrscope.runs.condition_results import ConditionResults

MAX_LISTED_COUNT = 10
JPEG_QUALITY = 85


def build_identification_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, methods and matches of one `condition` of an `identify` run."""
    predictions = condition.get_table("predictions")
    return ReportSection(
        findings=[_describe_predictions(condition, predictions), _describe_calibration(condition)],
        methods=[_describe_method(condition)],
        html_blocks=[_render_matches(condition, predictions)],
    )


def _describe_predictions(condition: ConditionResults, predictions: pd.DataFrame) -> str:
    counts = predictions["object"].value_counts()
    labels = [f"{name} ({count:,})" for name, count in counts.items()]
    listing = f": {join_with_and(labels, MAX_LISTED_COUNT)}" if labels else ""
    return (
        f"{condition.model_names[0]} names the object in {counts.sum():,} of {len(predictions):,} photos{listing}. "
        f"Unknown: {len(predictions) - counts.sum():,}. predictions.csv lists every photo."
    )


def _describe_calibration(condition: ConditionResults) -> str:
    row = condition.get_table("confidence").iloc[0]
    text = (
        f"In {row['scenes']:.0f} simulated scenes, the best template shows the right object {row['accuracy']:.0%} of "
        f"the time. The calibrated minimum confidence of {row['min_confidence']:.2f} accepts "
        f"{row['known_accepted']:.0%} of them, and rejects {row['unknown_rejected']:.0%} of simulated unknown scenes. "
        "Photos that differ from the simulation may do worse."
    )
    if pd.notna(condition.settings["min_confidence"]):
        text += f" This run used --min-confidence {condition.settings['min_confidence']:g} instead."
    return text


def _describe_method(condition: ConditionResults) -> str:
    settings = condition.settings
    features = "whole-image embeddings"
    if settings["matching"] == "patches":
        features = f"whitened foreground patches of the layer {settings['layer']}"
    return (
        f"Each photo was matched against {settings['views']:.3g} templates per object, by {features}. Confidence is a "
        "logistic function of the best similarity and of its margin over other objects, fitted to simulated scenes "
        "of which half show no known object."
    )


def _encode_jpeg(image: np.ndarray) -> str:
    """Return uint8 `image` `[3, S, S]` as a base64 JPEG file."""
    buffer = io.BytesIO()
    Image.fromarray(image.transpose(1, 2, 0)).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return base64.b64encode(buffer.getvalue()).decode()


def _get_sheet_array(condition: ConditionResults, name: str) -> np.ndarray:
    values = condition.get_array("sheets", "identify", name)
    assert values is not None
    return values


def _render_matches(condition: ConditionResults, predictions: pd.DataFrame) -> Markup:
    templates = [_encode_jpeg(image) for image in _get_sheet_array(condition, "templates")]
    rows = predictions.iloc[_get_sheet_array(condition, "photo_indices")]
    rows = rows.assign(
        is_unknown=rows["object"].isna(),
        photo=[_encode_jpeg(image) for image in _get_sheet_array(condition, "photos")],
        template=[templates[row] for row in _get_sheet_array(condition, "template_rows")],
    )
    return render_template(
        "marrscope.tasks.identification", "matches.html", rows=list(rows.itertuples()), photo_count=len(predictions)
    )


class IdentificationReport(TaskReport):
    """The report of the task `identify`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_identification_section(condition)
