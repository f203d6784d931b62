import os

import pytest
import torch
from helpers import REPOSITORY_ROOT, TINY_MODEL_SOURCE
from hypothesis import HealthCheck, settings

from marrscope.report import page
from marrscope.utils.process_tuning import tune_process

tune_process()
os.environ["MARRSCOPE_CACHE"] = "off"  # subprocesses inherit it

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data_directory():
    """Real meshes and photos, kept beside the checkout because of their licences."""
    directory = REPOSITORY_ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return directory


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def tiny_model_spec(tmp_path_factory):
    """A small network, as `--model` names it."""
    path = tmp_path_factory.mktemp("model") / "tiny.py"
    path.write_text(TINY_MODEL_SOURCE)
    return f"{path}:build"


@pytest.fixture(scope="session", autouse=True)
def all_figure_formats():
    """The formats of figures. Other tests export SVG only, since PDF takes a third of the time of a report."""
    formats = page.FIGURE_FORMAT_METADATA
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "FIGURE_FORMAT_METADATA", {"svg": formats["svg"]})
        yield formats


@pytest.fixture
def skip_figures(monkeypatch):
    """For tests that read only tables or text: figures take longer than most small runs."""
    monkeypatch.setattr(page, "_export_figures", lambda *_arguments: [])


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
