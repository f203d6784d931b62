"""The surface probe, against probe3d's recipe: a small convolutional head, with features recomputed in each epoch."""

import math

import numpy as np
import torch
from benchmark_utils import time_call
from result_tables import Column, ResultTable
from torch import nn
from torch.nn import functional

from marrscope.config.shapes import ShapeConfig
from marrscope.engine.task import TaskContext
from marrscope.models.factory import load_feature_extractor
from marrscope.subjects.network import NetworkSubject
from marrscope.tasks.shape_scores.dense_evaluation import evaluate_dense_tasks
from marrscope.tasks.shape_scores.point_features import sample_point_features
from marrscope.tasks.shape_scores.protocol import open_shape_protocol

MODELS = {
    "DINOv2-S": "facebook/dinov2-small",
    "ResNet-18": "timm/resnet18.a1_in1k",
    "ViT-Ti": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
}
EPOCH_COUNT = 10
BATCH_SIZE = 8
LEARNING_RATE = 1e-3
HEAD_LAYER_COUNT = 4
HEAD_WIDTH = 128
HEAD_GRID_SIZE = 28


class MultiscaleHead(nn.Module):
    """Maps several layers' maps, with `channel_counts`, to unit normals `[N, 3, HEAD_GRID_SIZE, HEAD_GRID_SIZE]`."""

    def __init__(self, channel_counts):
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(count), nn.Conv2d(count, HEAD_WIDTH, 1)) for count in channel_counts
        )
        self.decoder = nn.Sequential(
            *(nn.ReLU(), nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 3, padding=1)),
            *(nn.ReLU(), nn.Conv2d(HEAD_WIDTH, 3, 3, padding=1)),
        )

    def forward(self, feature_maps):
        projected = [projection(maps) for projection, maps in zip(self.projections, feature_maps, strict=True)]
        hidden = sum(functional.interpolate(maps, HEAD_GRID_SIZE, mode="bilinear") for maps in projected)
        return functional.normalize(self.decoder(hidden))


def _load_rows(stimuli, image_size, fields):
    return stimuli.load_batch(np.arange(len(stimuli)), image_size, ("image", *fields))


def _run_trained_head(extractor, train, test, epoch_count):
    """Train a head on the normal maps of `train`, and return its mean error in degrees at the points of `test`."""
    torch.manual_seed(0)
    layers = extractor.select_default_layers()[-HEAD_LAYER_COUNT:]
    head = MultiscaleHead([maps.shape[1] for maps in extractor.extract_feature_maps(train["image"][:2], layers)])
    optimizer = torch.optim.AdamW(head.parameters())
    step_count = epoch_count * math.ceil(len(train["image"]) / BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count)
    targets = functional.adaptive_avg_pool2d(train["normals"], HEAD_GRID_SIZE)  # zero on the background
    for _ in range(epoch_count):
        for rows in torch.randperm(len(targets)).split(BATCH_SIZE):
            normals = head(extractor.extract_feature_maps(train["image"][rows], layers))
            weights = targets[rows].norm(dim=1)
            angles = functional.cosine_similarity(normals, targets[rows]).clamp(-0.9999, 0.9999).acos()
            optimizer.zero_grad()
            ((angles * weights).sum() / weights.sum()).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        batches = test["image"].split(BATCH_SIZE)
        maps = torch.cat([head.eval()(extractor.extract_feature_maps(images, layers)) for images in batches])
    cosines = functional.cosine_similarity(
        sample_point_features(maps, test["point_positions"]), test["point_normals"], 2
    )
    return float(cosines.clamp(-1, 1).acos().rad2deg().mean())


def _run_surface_probe(extractor, protocol):
    """Fit and test all default layers, and return the mean error in degrees of the one that validates best."""
    subject = NetworkSubject(name=extractor.name, extractor=extractor)
    options = {"measures_surface": True, "measures_correspondence": False, "advance": lambda _count: None}
    surface, _ = evaluate_dense_tasks(subject, extractor.select_default_layers(), protocol, **options)
    measurements = surface.summarize_layers(protocol)
    return float(measurements.test_values[measurements.best_layer_index, 0])


def benchmark_dense_probe(options):
    """Time both methods on the CPU, on the stimuli of `examine --quick`, which are rendered beforehand."""
    image_size = options.select_size(224, smoke=48)
    protocol = open_shape_protocol(ShapeConfig(scenes=options.select_size(32, smoke=4)), TaskContext(image_size))
    train = _load_rows(protocol.train, image_size, ("normals",))
    test = _load_rows(protocol.test, image_size, ("point_positions", "point_normals"))
    _load_rows(protocol.validation, image_size, ())
    columns = [
        Column("seconds", "marrscope", "{:.0f} s"),
        Column("error", "Its error", "{:.1f}°"),
        Column("baseline_seconds", "Trained head", "{:.0f} s"),
        Column("baseline_error", "Its error", "{:.1f}°"),
        Column("speedup", "Ratio", "{:.1f}×"),
    ]
    table = ResultTable("Surface normals", columns)
    for name, source in options.select_size(MODELS, smoke={"small-cnn": "small-cnn"}).items():
        extractor = load_feature_extractor(source, image_size, pretrained=not options.is_smoke_test)
        probe = time_call(_run_surface_probe, extractor, protocol)
        head = time_call(_run_trained_head, extractor, train, test, options.select_size(EPOCH_COUNT, smoke=2))
        table.add_row(
            name,
            seconds=probe.seconds,
            error=probe.value,
            baseline_seconds=head.seconds,
            baseline_error=head.value,
            speedup=head.seconds / probe.seconds,
        )
    return table
