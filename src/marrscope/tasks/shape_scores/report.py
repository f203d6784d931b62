"""The top of the report: which model knows more 3D, by how much, and in which layers."""

from marrscope.metrics.spec import MetricSpec
from marrscope.report.findings import describe_control_comparison, describe_method, select_reported_models
from marrscope.report.formatting import build_score_cell, format_score_with_interval, format_value, join_with_and
from marrscope.report.section import ReportSection, ReportTable, TableCell
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults, ScoreRow
from marrscope.tasks.shape_scores.figures import build_score_figures
from marrscope.tasks.shape_scores.metric_specs import CORRESPONDENCE_SCORE, ODDITY_ACCURACY, SCORE_3D, SURFACE_SCORE
from marrscope.tasks.shape_scores.scoring import CORRESPONDENCE, SURFACE

STAGES = ("2D", "2.5D", "3D")
SCORE_METRICS = (SCORE_3D, SURFACE_SCORE, CORRESPONDENCE_SCORE)
SCALE_TEXT = "0 is the best 2D baseline and 1 is perfect"
SCORE_METHOD = (
    "Objects were rendered in clutter, each image with its own lights, and features were sampled at points on the "
    "object. Surface normals were read out by ridge regression; points were matched between views 46° to 86° apart by "
    "cosine similarity with a position prior. Layers and hyperparameters were selected on validation objects. Each "
    f"score is scaled so that {SCALE_TEXT}, and the 3D score is the mean of the two"
)
ODDITY_METHOD = (
    "In odd-one-out trials, the two most similar embeddings among two views of an object and one of its foil were "
    "taken to be the same object"
)


def _rank_subjects(condition: ConditionResults, names: list[str], metric: MetricSpec) -> dict[str, ScoreRow]:
    """Return the scores in `metric` of those `names` that have one, best first."""
    scores = {name: score for name in names if (score := condition.get_score(name, metric.name)) is not None}
    return dict(sorted(scores.items(), key=lambda item: -item[1].value))


def _get_stages(condition: ConditionResults, model: str) -> dict[str, str]:
    """Return the stage of each layer of `model`; nothing if the surface task did not run."""
    rows = condition.get_table("layer_scores")
    if "stage" not in rows:
        return {}
    rows = rows[rows["model"] == model].dropna(subset="stage")
    return dict(zip(rows["layer"], rows["stage"], strict=True))


def _describe_ranking(condition: ConditionResults, metric: MetricSpec) -> str:
    (leader, score), *others = _rank_subjects(condition, condition.model_names, metric).items()
    name = metric.phrase
    score_text = format_score_with_interval(score)
    if not score.low > 0 and others:
        return f"No model beats the best 2D baseline: the highest {name}, of {leader}, is {score_text}."
    if not score.low > 0:
        return f"{leader} does not beat the best 2D baseline: its {name} is {score_text}."
    sentence = f"{leader} has a {name} of {score_text}, where {SCALE_TEXT}"
    difference = condition.get_difference(leader, others[0][0], metric.name) if others else None
    if difference is None:
        return f"{sentence}."
    relation = "ahead of" if difference.excludes_zero else "not significantly ahead of"
    return f"{sentence}: {relation} {others[0][0]}, by {format_score_with_interval(difference)}."


def _describe_model(condition: ConditionResults, model: str, metrics: list[MetricSpec]) -> str:
    scores = [score for metric in metrics if (score := condition.get_score(model, metric.name)) is not None]
    clauses = [f"{score.metric.phrase} {format_score_with_interval(score)}" for score in scores]
    finding = f"{model}: {join_with_and(clauses)}."
    layers_by_stage: dict[str, list[str]] = {}
    for layer, stage in _get_stages(condition, model).items():
        layers_by_stage.setdefault(stage, []).append(layer)
    if len(layers_by_stage) == 1:
        finding += f" Every layer is {next(iter(layers_by_stage))}."
    elif layers_by_stage:
        stage_clauses = [
            f"{stage} at {', '.join(layers_by_stage[stage])}" for stage in STAGES if stage in layers_by_stage
        ]
        finding += f" Its layers are {'; '.join(stage_clauses)}."
    return finding


def _build_summary_table(condition: ConditionResults, metrics: list[MetricSpec]) -> ReportTable:
    controls = [name for name in condition.models.index if name not in condition.model_names]
    rows: list[list[TableCell | str]] = []
    for names in (condition.model_names, controls):
        for name in _rank_subjects(condition, names, metrics[0]):
            stage = max(_get_stages(condition, name).values(), key=STAGES.index, default="")
            cells = [build_score_cell(condition.get_score(name, metric.name)) for metric in metrics]
            rows.append([name, *cells, TableCell(stage)])
    columns = ["Model", *(metric.title.removesuffix(" score") for metric in metrics), "Stage"]
    if metrics[0] is SCORE_3D:
        columns[1] = SCORE_3D.title
    caption = f"{SCALE_TEXT}. Intervals are 95%. The stage is the highest that a layer earns."
    return ReportTable("Scores", columns, rows, caption)


def build_score_section(condition: ConditionResults) -> ReportSection:
    """Return the headline, ranking, layer profile and galleries of `condition`."""
    metrics = [metric for metric in SCORE_METRICS if _rank_subjects(condition, condition.model_names, metric)]
    if not metrics:
        return ReportSection()
    ranking = _rank_subjects(condition, list(condition.models.index), metrics[0])
    models = [model for model in select_reported_models(condition) if model in ranking]
    return ReportSection(
        headline=_describe_ranking(condition, metrics[0]),
        summary_table=_build_summary_table(condition, metrics),
        findings=[_describe_model(condition, model, metrics) for model in models],
        methods=describe_method(condition, metrics[0].name, SCORE_METHOD),
        figures=build_score_figures(condition, ranking),
    )


def build_oddity_section(condition: ConditionResults) -> ReportSection:
    """Return each model's odd-one-out accuracy in `condition`, beside the best 2D baseline's."""
    controls = condition.models.index[condition.models["role"] == "control"].tolist()
    baselines = list(_rank_subjects(condition, controls, ODDITY_ACCURACY).values())
    findings = []
    for model, score in _rank_subjects(condition, select_reported_models(condition), ODDITY_ACCURACY).items():
        findings.append(
            f"{model} finds the odd one out in {format_score_with_interval(score)} of trials, where chance is 33.3% "
            f"and the best 2D baseline reaches {format_value(ODDITY_ACCURACY, baselines[0].value)}."
            + describe_control_comparison(condition, model, ODDITY_ACCURACY.name)
        )
    return ReportSection(findings=findings, methods=describe_method(condition, ODDITY_ACCURACY.name, ODDITY_METHOD))


class SurfaceReport(TaskReport):
    """The scores of the task `surface`."""

    metric_specs = (SURFACE.score_metric, SURFACE.raw_metric)


class CorrespondenceReport(TaskReport):
    """The scores of the task `correspondence`."""

    metric_specs = (CORRESPONDENCE.score_metric, CORRESPONDENCE.raw_metric)


class Score3dReport(TaskReport):
    """The scores and report of the task `score-3d`."""

    metric_specs = (SCORE_3D,)

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_score_section(condition)


class OddityReport(TaskReport):
    """The scores and report of the task `oddity`."""

    metric_specs = (ODDITY_ACCURACY,)

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_oddity_section(condition)
