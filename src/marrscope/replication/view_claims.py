"""The claims of Siddiqui, Krueger and Breuel. Every effect is an accuracy, or a difference of accuracies."""

from collections.abc import Callable, Iterator

import pandas as pd

from marrscope.geometry import wrap_degrees
from marrscope.replication.config import TWO_VIEW_SUFFIX
from marrscope.replication.threshold_checks import FRACTION_BOUNDS, Check, Claim, Side, Studies, Tables, check_mean

MIN_TRAIN_ACCURACY = 0.8
MAX_BASELINE_ACCURACY = 0.95  # above it, the baseline leaves no room for a gain
MAX_TWO_VIEW_GAIN = 0.05
NO_TRANSFER_THRESHOLD = 0.25
GENERALIZATION_THRESHOLD = 0.5
ROLL_GAIN_THRESHOLD = 0.1

_FAR_ANGLES = "60 <= abs(angle) <= 120"  # far from both the training view and its mirror image
_UNSEEN_Y_QUERY = "axis == 'y' and not seen"
_NEW_AXIS_QUERIES = {
    "x": f"axis == 'x' and {_FAR_ANGLES}",
    "z": f"axis == 'z' and {_FAR_ANGLES}",
    "pairs of axes": f"(axis in ('xy', 'xz') and {_FAR_ANGLES}) or (axis == 'yz' and 60 <= abs(angle2) <= 120)",
}


def build_accuracy_table(tables: Tables) -> pd.DataFrame:
    """Return the rows of the `accuracy` table in `tables` that belong to the trained network, without controls.

    Angles are wrapped to (-180, 180]. The added columns are the condition's `classes`, the `gain` over the view-based
    baseline, and `above_chance`: accuracy rescaled so that chance is 0.
    """
    rows = tables["accuracy"].merge(tables["models"].query("role == 'model'")[["model", "condition"]])
    rows = rows.merge(tables["conditions"][["condition", "classes"]])
    return rows.assign(
        angle=wrap_degrees(rows["angle"].to_numpy()),
        angle2=wrap_degrees(rows["angle2"].to_numpy()),
        gain=rows["accuracy"] - rows["baseline"],
        above_chance=(rows["accuracy"] * rows["classes"] - 1) / (rows["classes"] - 1),
    )


def compute_seed_means(tables: Tables, query: str, column: str = "accuracy") -> pd.Series:
    """Return, for each seed, the mean of `column` over the rows of `build_accuracy_table(tables)` matching `query`."""
    return build_accuracy_table(tables).query(query).groupby("seed")[column].mean()


def _check_train_accuracy(studies: Studies) -> Iterator[Check]:
    """The premise of every claim: a lack of transfer is uninformative if the network did not fit its training set."""
    for study_name, tables in studies.items():
        # At a training view, the baseline is the one-view network's accuracy on its own training view.
        rows = build_accuracy_table(tables).query("seen")
        accuracy = rows.groupby(["seed", "condition"])[["accuracy", "baseline"]].mean().min(axis=1)
        description = f"{study_name}: the worst network's accuracy on its training views"
        worst_accuracy = accuracy.groupby("seed").min()
        yield check_mean(
            description, worst_accuracy, "above", MIN_TRAIN_ACCURACY, FRACTION_BOUNDS, is_premise=True, study=study_name
        )


def _check_interpolation(studies: Studies, study_name: str = "even") -> Iterator[Check]:
    tables = studies[study_name]
    view_counts = sorted(set(tables["accuracy"]["views"]) - {1})  # the baseline is built from the one-view curve
    description = f"{study_name}: gain over the view-based baseline with {{}} views"
    for view_count in view_counts:
        query = f"views == {view_count} and {_UNSEEN_Y_QUERY}"
        is_at_ceiling = compute_seed_means(tables, query, "baseline").mean() > MAX_BASELINE_ACCURACY
        if view_count == view_counts[0] or not is_at_ceiling:
            gain = compute_seed_means(tables, query, "gain")
            yield check_mean(description.format(view_count), gain, "above", 0, study=study_name)
    two_view_name = study_name + TWO_VIEW_SUFFIX
    gain = compute_seed_means(studies[two_view_name], _UNSEEN_Y_QUERY, "gain")
    yield check_mean(description.format(2), gain, "below", MAX_TWO_VIEW_GAIN, study=two_view_name)


def _check_axis_transfer(studies: Studies, study_name: str = "even") -> Iterator[Check]:
    view_count = studies[study_name]["accuracy"]["views"].max()
    for axis_name, query in _NEW_AXIS_QUERIES.items():
        accuracy = compute_seed_means(studies[study_name], f"views == {view_count} and ({query})")
        description = f"{study_name}: accuracy at 60° to 120° about {axis_name}, from {view_count} views"
        yield check_mean(description, accuracy, "below", NO_TRANSFER_THRESHOLD, FRACTION_BOUNDS, study=study_name)


def _add_two_view_studies(*study_names: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in study_names for suffix in ("", TWO_VIEW_SUFFIX))


def _list_main_studies(studies: Studies) -> list[str]:
    return [name for name in studies if not name.endswith(TWO_VIEW_SUFFIX)]


def _check_interpolation_and_axis_transfer(studies: Studies) -> Iterator[Check]:
    for study_name in _list_main_studies(studies):
        yield from _check_interpolation(studies, study_name)
        yield from _check_axis_transfer(studies, study_name)


def _check_between_views(studies: Studies) -> Iterator[Check]:
    for condition_index, train_angle in enumerate((15, 30)):
        query = f"condition == {condition_index} and axis == 'y'"
        interpolated = compute_seed_means(studies["between"], f"{query} and angle == 0")
        extrapolated = compute_seed_means(studies["between"], f"{query} and abs(angle) == {2 * train_angle}")
        description = f"Trained at ±{train_angle}°: accuracy at 0° minus that at ±{2 * train_angle}°"
        yield check_mean(description, interpolated - extrapolated, "above", 0)


def _check_architectures(studies: Studies) -> Iterator[Check]:
    yield from _check_interpolation_and_axis_transfer(studies)
    for study_name in _list_main_studies(studies):
        tables = studies[study_name]
        view_count = tables["accuracy"]["views"].max()
        x_accuracy = compute_seed_means(tables, f"views == {view_count} and axis == 'x' and not seen")
        z_accuracy = compute_seed_means(tables, f"views == {view_count} and axis == 'z' and not seen")
        description = f"{study_name}: accuracy about x minus that about z, from {view_count} views"
        yield check_mean(description, x_accuracy - z_accuracy, "above", 0, study=study_name)


def _check_roll_augmentation(studies: Studies) -> Iterator[Check]:
    predicted_sides: dict[str, Side] = {"z": "above", "x": "below"}
    for axis, side in predicted_sides.items():
        unaugmented = compute_seed_means(studies["roll"], f"condition == 0 and {_NEW_AXIS_QUERIES[axis]}")
        augmented = compute_seed_means(studies["roll"], f"condition == 1 and {_NEW_AXIS_QUERIES[axis]}")
        description = f"Accuracy gain from roll augmentation at 60° to 120° about {axis}"
        yield check_mean(description, augmented - unaugmented, side, ROLL_GAIN_THRESHOLD)


def _check_class_count(studies: Studies) -> Iterator[Check]:
    tables = studies["classes"]
    max_count = tables["conditions"]["classes"].max()
    min_count = tables["conditions"]["classes"].min()
    query = "axis == 'y' and abs(angle) >= 100"
    for column, title in (("above_chance", "Accuracy above chance"), ("ten_way_accuracy", "Ten-way accuracy")):
        many_class_accuracy = compute_seed_means(tables, f"classes == {max_count} and {query}", column)
        few_class_accuracy = compute_seed_means(tables, f"classes == {min_count} and {query}", column)
        description = f"{title} at 100° to 260°: {max_count:,} classes minus {min_count:,}"
        yield check_mean(description, many_class_accuracy - few_class_accuracy, "above", 0)


def _compute_narrow_extrapolation(studies: Studies) -> pd.Series:
    """Return the accuracy at least 60° from both the training range and the center of its mirror image."""
    return compute_seed_means(studies["narrow"], "views == views.max() and axis == 'y' and 90 <= abs(angle) <= 120")


def _check_narrow_range(studies: Studies) -> Iterator[Check]:
    description = "Trained within ±30°: accuracy at 90° to 120°"
    accuracy = _compute_narrow_extrapolation(studies)
    yield check_mean(description, accuracy, "below", NO_TRANSFER_THRESHOLD, FRACTION_BOUNDS)


def _check_wide_range(studies: Studies) -> Iterator[Check]:
    description = "Trained within ±90°: accuracy at 120° to 240°"
    accuracy = compute_seed_means(studies["wide"], "views == views.max() and axis == 'y' and abs(angle) >= 120")
    yield check_mean(description, accuracy, "above", GENERALIZATION_THRESHOLD, FRACTION_BOUNDS)


def _check_no_classical_theory(studies: Studies) -> Iterator[Check]:
    gain = compute_seed_means(studies["even"], "views >= 3 and axis == 'y' and not seen", "gain")
    yield check_mean("Not 2D matching: mean gain over the baseline with 3 to 12 views", gain, "above", 0)

    description = "Not full 3D: accuracy at 60° to 120° about x"
    accuracy = compute_seed_means(studies["even"], f"views == 12 and {_NEW_AXIS_QUERIES['x']}")
    yield check_mean(description, accuracy, "below", GENERALIZATION_THRESHOLD, FRACTION_BOUNDS)

    description = "Not linear combination: accuracy at 90° to 120° from ±30°"
    accuracy = _compute_narrow_extrapolation(studies)
    yield check_mean(description, accuracy, "below", GENERALIZATION_THRESHOLD, FRACTION_BOUNDS)


def _define_claim(
    name: str, statement: str, study_names: tuple[str, ...], check_predictions: Callable[[Studies], Iterator[Check]]
) -> Claim:
    """Return a claim whose variants differ in how the studies are trained, and have the same checks."""

    def compute_checks(studies: Studies, _variant: str) -> list[Check]:
        return [*check_predictions(studies), *_check_train_accuracy(studies)]

    return Claim(name, "views", statement, study_names, compute_checks)


VIEW_CLAIMS = (
    _define_claim(
        "interpolation",
        "Accuracy is view-based with one or two views, and exceeds that baseline from three on (Fig. 3)",
        (*_add_two_view_studies("even"), "fewer-classes"),
        _check_interpolation,
    ),
    _define_claim(
        "new-axes", "Nothing transfers to new axes, or to pairs of axes (Fig. 3)", ("even",), _check_axis_transfer
    ),
    _define_claim(
        "between-views",
        "Accuracy is higher between two training views than equally far outside them (Fig. 4)",
        ("between",),
        _check_between_views,
    ),
    _define_claim(
        "representations",
        "The first two claims hold for coordinate images and arrays (Fig. 5)",
        _add_two_view_studies("coordinate-image", "coordinate-array"),
        _check_interpolation_and_axis_transfer,
    ),
    _define_claim(
        "chairs",
        "The first two claims hold for chairs (Fig. 6)",
        _add_two_view_studies("chairs"),
        _check_interpolation_and_axis_transfer,
    ),
    _define_claim(
        "view-architectures",
        "The first two claims hold for VGG and ViT, and x transfers better than z (Fig. 7)",
        _add_two_view_studies("vgg", "vit"),
        _check_architectures,
    ),
    _define_claim("roll", "In-plane augmentation helps z, and not x (Fig. 8)", ("roll",), _check_roll_augmentation),
    _define_claim("more-classes", "More classes generalise further (Fig. 9)", ("classes",), _check_class_count),
    _define_claim(
        "narrow-range", "Many views in a narrow range do not extrapolate (Fig. 10)", ("narrow",), _check_narrow_range
    ),
    _define_claim("wide-range", "Views in a wide range do extrapolate (Fig. 11)", ("wide",), _check_wide_range),
    _define_claim(
        "backgrounds",
        "The first two claims hold on random backgrounds (Section 4.1.5)",
        _add_two_view_studies("backgrounds"),
        _check_interpolation_and_axis_transfer,
    ),
    _define_claim(
        "no-classical-theory",
        "Networks match none of the three theories (Section 5)",
        ("even", "narrow"),
        _check_no_classical_theory,
    ),
)
