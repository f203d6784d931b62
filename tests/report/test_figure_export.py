import io
import re
import zlib

import matplotlib
import pytest
from fontTools.subset import Options
from fontTools.ttLib import TTFont

from marrscope.report.figure_export import FONT_LAYOUT_TABLES, apply_layout, encode_figure
from marrscope.report.style import STYLE, create_panels


@pytest.fixture(autouse=True)
def use_report_style():
    with matplotlib.rc_context(STYLE):
        yield


def create_figure():
    figure, axes = create_panels(1, 2, 2)
    axes[0, 0].set(title="Fitted yaw", xlabel="Angle (°)")
    return figure


def test_layout_equals_that_of_savefig():
    expected = create_figure()
    expected.savefig(io.BytesIO(), format="svg")
    actual = create_figure()
    apply_layout(actual)
    for actual_panel, expected_panel in zip(actual.axes, expected.axes, strict=True):
        assert actual_panel.get_position().bounds == pytest.approx(expected_panel.get_position().bounds)


def test_figure_is_drawn_once_for_each_format():
    figure = create_figure()
    draw_events = []
    figure.canvas.mpl_connect("draw_event", draw_events.append)
    apply_layout(figure)
    for file_format in ("svg", "pdf"):
        encode_figure(figure, file_format, {})
    assert len(draw_events) == 2


def test_pdf_embeds_a_truetype_font_without_layout_tables():
    content = encode_figure(create_figure(), "pdf", {})
    stream = re.search(rb"/Length1.*?stream\n(.*?)endstream", content, re.DOTALL)[1]
    font = TTFont(io.BytesIO(zlib.decompress(stream)))
    assert "degree" in font.getGlyphOrder()
    assert not any(table in font for table in FONT_LAYOUT_TABLES)


def test_font_subsetting_defaults_are_restored():
    expected = Options().drop_tables
    encode_figure(create_figure(), "pdf", {})
    assert Options().drop_tables == expected
