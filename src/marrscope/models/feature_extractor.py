"""A vision network with its preprocessing, behind one interface."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from marrscope.errors import InputError, format_suggestions
from marrscope.models import initialization
from marrscope.models.fingerprints import compute_model_fingerprint
from marrscope.models.layer_capture import capture_layers
from marrscope.models.layer_discovery import CLASSIFIER_INPUT, OUTPUT_LAYER, LayerGraph, discover_layers
from marrscope.models.module_copying import copy_module, has_hooks, use_evaluation_mode
from marrscope.models.winograd import WinogradMode, benefits_from_winograd
from marrscope.utils.devices import get_constant
from marrscope.utils.precision import precision_context
from marrscope.utils.seeding import seed_torch

DEFAULT_IMAGE_SIZE = 224
PIXELS_PER_BATCH = {"cpu": 8 * 224**2, "mps": 64 * 224**2, "cuda": 256 * 224**2}
MAX_BATCH_SIZE = 1024
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in Pillow and torchvision

ColorMode = Literal["rgb", "bgr", "gray"]


def compute_batch_size(image_size: int, device: torch.device) -> int:
    """Return the number of images of side length `image_size` in one inference batch on `device`."""
    return max(1, min(MAX_BATCH_SIZE, PIXELS_PER_BATCH[device.type] // image_size**2))


def _call_module(module: nn.Module, inputs: Tensor) -> Any:
    return module(inputs)


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """A network in evaluation mode. It owns `module`, and moves it to `device` on construction.

    Attributes:
        image_size: Input side length in pixels.
        mean: Subtracted from RGB values in [0, 1]; one value, or one for each channel.
        std: Divides the result; one value, or one for each channel.
        forward: Calls the module on a preprocessed batch.
        create_untrained_module: Constructs the architecture with its own initialization, if that is known.
        is_headless: Whether the module's output is the embedding, even if it ends in a linear layer.
        layer: The submodule whose output is the embedding (`--layer`).
        pool: `mean`, `max` or `none`: how a feature map becomes the embedding (`--pool`).
        named_levels: The layers to read, if the architecture defines them.
        input_vector_length: Set if the inputs are `[N, input_vector_length]` coordinate arrays, not images.
        color_mode: The channels that the module takes.
        preprocessing: Whether `mean` and `std` are the model's own, assumed, or exist but could not be read.
        fixed_batch_size: The only batch size that the module accepts, if it has one.
        is_optimized: Whether to use channels-last memory and faster kernels, and to stop after the last layer read.
    """

    name: str
    module: nn.Module
    image_size: int
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    forward: Callable[[Any, Tensor], Any] = _call_module
    create_untrained_module: Callable[[], nn.Module] | None = None
    is_headless: bool = False
    layer: str | None = None
    pool: str | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    use_bf16: bool = False
    named_levels: tuple[str, ...] = ()
    input_vector_length: int | None = None
    color_mode: ColorMode = "rgb"
    preprocessing: Literal["declared", "assumed", "unavailable"] = "declared"
    fixed_batch_size: int | None = None
    is_optimized: bool = True

    def __post_init__(self) -> None:
        self.module.eval().to(self.device)
        self.set_optimized(self.is_optimized)

    def set_optimized(self, is_optimized: bool) -> None:
        """Change `is_optimized` in place, which affects the speed and the rounding errors only."""
        object.__setattr__(self, "is_optimized", is_optimized)
        for submodule in self.module.modules():
            if isinstance(submodule, nn.Conv2d):
                for parameter in submodule.parameters(recurse=False):
                    if parameter.ndim == 4 and is_optimized:
                        parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
                    elif parameter.ndim == 4:
                        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)

    @property
    def batch_size(self) -> int:
        """Number of images in one inference batch."""
        return self.fixed_batch_size or compute_batch_size(self.image_size, self.device)

    @cached_property
    def fingerprint(self) -> str:
        """Hash of the function that the network computes, and of its preprocessing."""
        options = (self.image_size, self.mean, self.std, self.color_mode, self.layer, self.pool, self.use_bf16)
        # Tracing the layers first also fills any cache that the network keeps between calls.
        embedding_layer = (self.is_headless, self.layer_graph.classifier)
        run_forward = partial(self.forward, self.module)
        with use_evaluation_mode(self.module), seed_torch(0, "check"):
            return compute_model_fingerprint(
                self.module, run_forward, self._create_trace_inputs(), (*options, *embedding_layer)
            )

    @cached_property
    def layer_graph(self) -> LayerGraph:
        """The layers found by tracing one forward pass."""
        full_precision = torch.autocast(self.device.type, enabled=False)
        with torch.inference_mode(False), full_precision, use_evaluation_mode(self.module):
            return discover_layers(self.module, partial(self.forward, self.module), self._create_trace_inputs())

    @cached_property
    def has_untrained_copy(self) -> bool:
        """Whether the network has weights that `create_untrained_copy` can redraw."""
        return initialization.can_reinitialize(self.module)

    @cached_property
    def _normalization(self) -> tuple[Tensor, Tensor]:
        """Scale and offset, each `[3, 1, 1]`, that map pixel values in [0, 255] to the network's input."""
        mean = torch.tensor(self.mean, device=self.device).view(-1, 1, 1)
        std = torch.tensor(self.std, device=self.device).view(-1, 1, 1)
        return (1 / (255 * std)).expand(3, 1, 1), (-mean / std).expand(3, 1, 1)

    @cached_property
    def _has_hooks(self) -> bool:
        return has_hooks(self.module)

    @cached_property
    def _uses_winograd(self) -> bool:
        # Layers that are identified by counting operator calls would be miscounted.
        return not self.layer_graph.operator_calls and benefits_from_winograd(self.module)

    def create_test_inputs(self, count: int = 2) -> Tensor:
        """Return a fixed random batch: uint8 `[count, 3, S, S]`, or float `[count, input_vector_length]`."""
        generator = torch.Generator().manual_seed(0)
        if self.input_vector_length is not None:
            return torch.rand(count, self.input_vector_length, generator=generator)
        shape = (count, 3, self.image_size, self.image_size)
        return torch.randint(256, shape, dtype=torch.uint8, generator=generator)

    def _create_trace_inputs(self) -> Tensor:
        return self.preprocess_images(self.create_test_inputs(self.fixed_batch_size or 2))

    def preprocess_images(self, images: Tensor) -> Tensor:
        """Normalize `images` `[N, 3, S, S]` in [0, 255], on the device. Coordinate arrays `[N, D]` are only moved."""
        images = images.to(self.device, non_blocking=True)
        if images.ndim != 4:
            return images
        scale, offset = self._normalization
        inputs = torch.addcmul(offset, images.float(), scale)
        if self.color_mode == "bgr":
            inputs = inputs.flip(1)
        elif self.color_mode == "gray":
            inputs = (inputs * get_constant(LUMA_WEIGHTS, inputs.device).view(3, 1, 1)).sum(1, keepdim=True)
        return inputs.contiguous(memory_format=torch.channels_last if self.is_optimized else torch.contiguous_format)

    def compute_embeddings(self, inputs: Tensor) -> Tensor:
        """Return differentiable float32 `[N, D]` embeddings of `inputs`, a result of `preprocess_images`."""
        return self._read_layers(inputs, [self.select_embedding_layer()], self._to_embedding)[0]

    @torch.no_grad()
    def extract_embeddings(self, images: Tensor) -> Tensor:
        """Return float32 `[N, D]` embeddings of `images` `[N, 3, S, S]` in [0, 255]."""
        return self.compute_embeddings(self.preprocess_images(images))

    @torch.no_grad()
    def extract_feature_maps(self, images: Tensor, layers: Sequence[str], grid_size: int | None = None) -> list[Tensor]:
        """Return float32 `[N, C, H, W]` for each layer, from one forward pass.

        Args:
            images: `[N, 3, S, S]` in [0, 255].
            layers: Names of submodules that run once per forward pass.
            grid_size: Average-pool each map to this side length; None keeps its resolution. A layer with no
                spatial axes is always `[N, C, 1, 1]`.
        """
        return self._read_layers(self.preprocess_images(images), layers, partial(self._to_grid, grid_size))

    @torch.no_grad()
    def extract_embeddings_and_maps(
        self, images: Tensor, layers: Sequence[str], grid_size: int | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the results of `extract_embeddings` and of `extract_feature_maps`, whose arguments these are.

        One forward pass gives both, unless the embedding's layer is one of `layers`.
        """
        embedding_layer = self.select_embedding_layer()
        if embedding_layer in layers:
            return self.extract_embeddings(images), self.extract_feature_maps(images, layers, grid_size)

        def convert_output(layer: str, output: Tensor) -> Tensor:
            if layer == embedding_layer:
                return self._to_embedding(layer, output)
            return self._to_grid(grid_size, layer, output)

        *maps, embeddings = self._read_layers(
            self.preprocess_images(images), [*layers, embedding_layer], convert_output
        )
        return embeddings, maps

    def select_embedding_layer(self) -> str:
        """Return the layer whose pooled output is the embedding."""
        graph = self.layer_graph
        if self.layer:
            return self.layer
        if self.pool and graph.feature_map_depths:
            return graph.select_evenly_spaced_layers()[-1]
        return OUTPUT_LAYER if self.is_headless or graph.classifier is None else CLASSIFIER_INPUT

    def select_default_layers(self) -> list[str]:
        """Return the architecture's named levels, or else evenly spaced layers, from low to high."""
        layers = list(self.named_levels) or self.layer_graph.select_evenly_spaced_layers()
        if not layers:
            raise InputError(f"No spatial layers were found in {self.name}. Name them with --layers.")
        return layers

    def get_layer_depth(self, layer: str) -> float:
        """Return the fraction of weight layers that have run when the submodule `layer` returns."""
        depths = self.layer_graph.module_depths
        if layer not in depths:
            examples = ", ".join(self.layer_graph.select_evenly_spaced_layers() or list(depths)[:6])
            hint = format_suggestions(layer, depths) or f" Its layers include {examples}."
            raise InputError(f"{self.name} has no layer {layer!r} that runs once on each image.{hint}")
        return depths[layer]

    def create_untrained_copy(self, seed: int) -> "FeatureExtractor":
        """Return the same network and preprocessing with weights drawn, from `seed`, by its own initialization.

        A scale that the initialization sets to zero, and that is not zero in this network, is made non-zero.
        """
        if not self.has_untrained_copy:
            raise InputError(f"{self.name} has no weights that can be reinitialized. Use its floating-point version.")
        module = copy_module(self.module).cpu().train()  # timm's models drop their cached attention biases
        with seed_torch(seed, "untrained"):
            create_module = self.create_untrained_module
            if create_module is None or not initialization.copy_initial_weights(create_module(), module):
                initialization.reinitialize_weights(module)
            zero_scales = frozenset(initialization.find_zero_scales(self.module))
            initialization.reset_zero_initialized_scales(module, zero_scales)
        return replace(self, name=f"{self.name} (untrained)", module=module)

    def _to_embedding(self, layer: str, output: Tensor) -> Tensor:
        layout = self.layer_graph.layouts.get(layer)
        if layout is None or self.pool == "none":
            return self._to_vectors(output)
        if self.pool == "max":
            return layout.to_feature_map(output).amax((2, 3)).float()
        return layout.to_feature_map(output).float().mean((2, 3))

    def _to_vectors(self, output: Tensor) -> Tensor:
        # A network may squeeze the batch axis of a single image, or the feature axis of a single feature.
        row_count = 1 if self.fixed_batch_size == 1 else len(output)
        return output.reshape(row_count, -1).float().clone()

    def _to_grid(self, grid_size: int | None, layer: str, output: Tensor) -> Tensor:
        layout = self.layer_graph.layouts.get(layer)
        if layout is None:
            return self._to_vectors(output)[..., None, None]
        feature_map = layout.to_feature_map(output).float()
        if grid_size is None:
            return feature_map.clone()
        if self.device.type == "mps":  # its adaptive pooling requires divisible sizes
            feature_map = feature_map.cpu()
        return functional.adaptive_avg_pool2d(feature_map, grid_size)

    def _create_forward_context(self) -> AbstractContextManager[Any]:
        if self.device.type == "cpu" and not self.use_bf16:
            if not self.is_optimized:
                return nullcontext()
            if not torch.is_grad_enabled() and self._uses_winograd:
                return WinogradMode()
        return precision_context(self.device, self.use_bf16)

    def _read_layers(
        self, inputs: Tensor, layers: Sequence[str], convert: Callable[[str, Tensor], Tensor]
    ) -> list[Tensor]:
        """Return `convert(layer, output)` for each layer, running `inputs` in batches that the module accepts."""
        graph = self.layer_graph
        # A hook may rely on the pass being completed, and training draws dropout masks after the layer too.
        stops_early = self.is_optimized and not self._has_hooks and not torch.is_grad_enabled()
        batch_outputs = []
        for batch in inputs.split(self.fixed_batch_size or len(inputs)):
            row_count = len(batch)
            padded_count = self.fixed_batch_size or max(row_count, 2)  # Tensor.squeeze would drop a batch axis of 1
            if padded_count > row_count:
                batch = batch[torch.arange(padded_count, device=batch.device) % row_count]
            with self._create_forward_context():
                run_forward = partial(self.forward, self.module, batch)
                outputs = capture_layers(self.module, run_forward, graph, layers, convert, stops_early=stops_early)
            for layer, output in zip(layers, outputs, strict=True):
                if len(output) != padded_count:
                    raise ValueError(f"layer {layer} has {len(output)} rows for a batch of {padded_count}")
            batch_outputs.append([output[:row_count] for output in outputs])
        if len(batch_outputs) == 1:
            return batch_outputs[0]
        return [torch.cat(outputs) for outputs in zip(*batch_outputs, strict=True)]
