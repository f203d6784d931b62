"""The scores of the yes/no experiment."""

from marrscope.metrics.spec import MetricSpec

HUMAN_NAME = "human"
TEST_ANGLES = (0, 15, 30, 45, 60, 75, 90)
DIRECTION_TITLES = {"inter": "Interpolation", "extra": "Extrapolation", "ortho": "Orthogonal axis"}
MISS_RATES = {
    direction: MetricSpec(f"{direction}_miss_rate", f"Misses: {title.lower()}", "fraction", (0, 1), False)
    for direction, title in DIRECTION_TITLES.items()
}
FALSE_ALARM_RATE = MetricSpec("false_alarm_rate", "False alarms", "fraction", (0, 1), False)
CURVE_CORRELATION = MetricSpec("human_curve_correlation", "Correlation with people's curves", bounds=(-1, 1))
CURVE_DISTANCE = MetricSpec(
    "human_curve_distance", "RMS distance from people's curves", "fraction", (0, 1), False, is_headline=True
)
METRIC_SPECS = (CURVE_DISTANCE, CURVE_CORRELATION, *MISS_RATES.values(), FALSE_ALARM_RATE)
