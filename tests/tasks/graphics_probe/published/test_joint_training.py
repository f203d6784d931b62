import numpy as np
import pytest
import torch

from marrscope.data.face_crops import RenderedFaceStimuli
from marrscope.data.single_view_rendered import HeadStimuli, PoseSamplingConfig
from marrscope.models.architectures.probe_backbones import ARCHITECTURES
from marrscope.models.factory import create_probe_backbone_extractor
from marrscope.tasks.graphics_probe.published.elements import reconstruct_image
from marrscope.tasks.graphics_probe.published.joint_training import create_optimizer_config, train_joint_model
from marrscope.tasks.graphics_probe.published.probe_models import JointProbeModel, SeparateEncoderModel
from marrscope.tasks.graphics_probe.published.recipes import RECIPES

TRAIN_INDICES = np.array([1, 4, 6, 7])


@pytest.fixture(scope="module")
def stimuli():
    return HeadStimuli(9, PoseSamplingConfig(), 0, torch.device("cpu"))


def create_joint_model(architecture="wint", scale="small"):
    torch.manual_seed(0)
    return JointProbeModel(create_probe_backbone_extractor(architecture, scale), RECIPES[scale])


def train_model(model, stimuli, step_count, batch_size):
    config = create_optimizer_config(step_count, 6e-3, model.recipe)
    return train_joint_model(
        model, stimuli, TRAIN_INDICES, config, batch_size=batch_size, seed=0, advance=lambda _: None
    )


@torch.no_grad()
def compute_level_errors(model, images):
    """Return each level's L1 reconstruction error. Batch norm uses the batch's statistics, as in training."""
    elements, targets = model.train()(images)
    return np.array([(reconstruct_image(level)[0] - targets).abs().mean() for level in elements.values()])


def test_paper_scale_has_the_papers_shapes():
    model = create_joint_model(scale="paper")
    images = torch.randint(255, (1, 3, 224, 224), dtype=torch.uint8)
    with torch.no_grad():
        tokens = model.backbone.extract_probe_tokens(images / 255)
        elements, targets = model(images)
    assert [tuple(level.shape[1:]) for level in tokens.values()] == [(64, 96), (16, 192), (4, 384), (1, 768)]
    assert [head.probe_count for head in model.heads.values()] == [16, 4, 6]
    assert [head.projection.out_features for head in model.heads.values()] == [864, 864, 864]
    assert elements["high"].albedo.shape == targets.shape == (1, 3, 64, 64)
    assert elements["low"].view.shape == (1, 6)
    assert model.confidence_network(targets).shape == (1, 2, 64, 64)


def test_preloading_images_does_not_change_the_losses(stimuli, monkeypatch):
    actual = train_model(create_joint_model(), stimuli, step_count=4, batch_size=2)
    monkeypatch.setattr("marrscope.data.image_cache.MAX_CACHE_BYTES", 0)
    expected = train_model(create_joint_model(), stimuli, step_count=4, batch_size=2)
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture", [pytest.param(name, marks=() if name == "wint" else pytest.mark.extended) for name in ARCHITECTURES]
)
def test_every_level_learns_to_reconstruct_from_its_input(architecture, stimuli):
    model = create_joint_model(architecture)
    images = stimuli.load_images(TRAIN_INDICES, model.extractor.image_size)
    train_model(model, stimuli, step_count=40, batch_size=4)
    actual = compute_level_errors(model, images)
    # The per-pixel median minimizes the L1 error among all outputs that ignore the input.
    _, targets = model(images)
    constant_output_error = (targets - targets.median(0).values).abs().mean().item()
    assert (actual < constant_output_error).all()


@pytest.mark.slow
@pytest.mark.extended
def test_positive_control_recovers_yaw_with_the_right_sign():
    faces = RenderedFaceStimuli(HeadStimuli(300, PoseSamplingConfig(), 0, torch.device("cpu")))
    train_indices, test_indices = faces.split_by_identity(0)
    torch.manual_seed(0)
    model = SeparateEncoderModel(RECIPES["small"], 32, torch.device("cpu"))
    config = create_optimizer_config(250, 6e-3, model.recipe)
    train_joint_model(model, faces, train_indices, config, batch_size=8, seed=0, advance=lambda _: None)
    elements, _ = model(faces.load_images(test_indices, 32))
    yaw = elements["input"].yaw.detach().numpy()
    assert np.corrcoef(yaw, faces.yaw[test_indices])[0, 1] > 0.8
