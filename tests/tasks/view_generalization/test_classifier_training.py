import numpy as np
import pytest
import torch
from view_helpers import create_view_dataset

from marrscope import api
from marrscope.data.augmentation import Augmentation
from marrscope.models.factory import load_feature_extractor
from marrscope.tasks.view_generalization.classifier_training import TrainingRecipe, train_classifier
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_generalization.evaluation import run_trials

TRAINING_OPTIONS = {"workers": 1, "train": True, "classes": 40, "batch": 48, "step": 30, "pair_step": 0}
IMAGE_SIZE = 24


@pytest.fixture(scope="module")
def paper_config():
    return ViewsConfig(model="small-cnn", recipe="paper", train=True).resolve_defaults()


def test_paper_recipe_has_the_published_schedule(paper_config):
    extractor = load_feature_extractor("small-cnn", None, pretrained=False)
    recipe = TrainingRecipe.from_config(paper_config).resolve_learning_rate(extractor, "small-cnn")
    actual = recipe.create_optimizer_config(120_000)
    assert (actual.step_count, actual.learning_rate, actual.optimizer) == (281_400, 0.1, "sgd")


def test_paper_recipe_has_the_published_augmentation(paper_config):
    assert paper_config.flips is True
    assert Augmentation(paper_config.crop).get_canvas_size(224) == 256


@pytest.fixture(scope="module")
def trained_run(device, tmp_path_factory):
    options = TRAINING_OPTIONS | {"step": 15, "out": tmp_path_factory.mktemp("trained") / "run"}
    return api.views("small-cnn", views=12, steps=120, size=IMAGE_SIZE, baseline=False, device=device, **options)


@pytest.mark.slow
def test_trained_network_recognizes_unseen_views(trained_run):
    assert trained_run.summary["unseen_accuracy"] > 0.8


@pytest.mark.slow
def test_protocol_states_that_test_images_are_blurred(trained_run):
    assert trained_run.scores["protocol"].str.contains("test images blurred as in training").all()


def test_trained_network_has_a_view_based_baseline():
    run = api.views("small-cnn", views=12, steps=2, size=16, **TRAINING_OPTIONS | {"classes": 3, "step": 15})
    assert run.accuracy.query("model == 'small-cnn' and axis == 'y'")["baseline"].notna().all()


def test_observer_is_scored_beside_a_network_without_a_baseline():
    options = TRAINING_OPTIONS | {"classes": 3, "step": 15, "batch": 4}
    run = api.views("nearest-view", "small-cnn", steps=2, size=16, baseline=False, **options)
    models_with_gain = set(run.scores.query("score == 'between_gain'")["model"])
    assert {"nearest-view", "small-cnn"} <= set(run.scores["model"])
    assert "nearest-view" in models_with_gain
    assert "small-cnn" not in models_with_gain
    assert "signatures" in run.figures


@pytest.mark.slow
def test_trained_network_can_be_loaded_from_its_run_directory(trained_run, device):
    scores = api.score(trained_run.path, tasks="views", classes=40, step=15, views=12, device=device)
    assert scores["unseen_accuracy"] > 0.8


@pytest.mark.slow
def test_bf16_learns_like_fp32_inside_the_callers_autocast(tiny_model_spec):
    options = {"steps": 100, "batch": 16, "classes": 6, "size": 32, "step": 30, "views": 2, "baseline": False}
    with torch.autocast("cpu"):
        run = api.views(tiny_model_spec, train=True, precision=["fp32", "bf16"], workers=1, device="cpu", **options)
    initial_losses = run.training.query("step < 5").groupby("condition")["loss"].mean()
    fp32_loss, bf16_loss = run.training.query("step > 90").groupby("condition")["loss"].mean()
    assert abs(bf16_loss - fp32_loss) < 0.15 * (initial_losses[0] - fp32_loss)


@pytest.mark.slow
def test_flips_leak_the_180_degree_view():
    extractor = load_feature_extractor("small-cnn", IMAGE_SIZE, pretrained=False)
    recipe = TrainingRecipe(name="default", from_scratch=True, batch_size=40, step_count=60)
    recipe = recipe.resolve_learning_rate(extractor, "small-cnn")
    accuracies = {}
    for flips in (True, False):
        dataset = create_view_dataset(IMAGE_SIZE, train=True, classes=40, views=1, step=90, flips=flips)
        trials = run_trials(train_classifier(extractor, dataset, recipe, "").recognizer, dataset.split, "")
        is_rear_view = dataset.split.is_on_train_axis & (dataset.split.angles == 180)
        accuracies[flips] = trials.outcomes[:, is_rear_view].mean()
    assert accuracies[True] > accuracies[False] + 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "mlp"},
        {"model": "small-vgg", "representation": "coordinate-image", "axis": "x", "views": 2},
        {"model": "resnet18", "size": 32, "roll": 30, "views": 3, "span": 30, "steps": 20},
        {"model": "small-cnn", "objects": "heads", "backgrounds": "procedural", "views": 2},
    ],
    ids=lambda options: options["model"],
)
def test_training_halves_the_loss_of_guessing(options):
    run = api.views(**TRAINING_OPTIONS | {"steps": 80, "batch": 16, "classes": 4, "baseline": False} | options)
    assert run.training["loss"].tail(5).mean() < np.log(4) / 2
