"""Optimizer settings and the learning-rate schedule."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

SGD_MOMENTUM = 0.9


@dataclass(frozen=True)
class OptimizerConfig:
    """The optimizer and schedule of one training run.

    Attributes:
        step_count: Number of optimizer steps.
        learning_rate: Peak learning rate.
        optimizer: Name of the algorithm.
        weight_decay: Applied to all trainable parameters.
        warmup_fraction: Fraction of the steps over which the learning rate rises linearly.
        use_cosine_decay: After warmup, decay the learning rate to zero instead of holding it constant.
        max_grad_norm: Threshold for gradient clipping; None disables it.
    """

    step_count: int
    learning_rate: float
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    weight_decay: float = 0.0
    warmup_fraction: float = 0.1
    use_cosine_decay: bool = True
    max_grad_norm: float | None = None

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate at the zero-based `step`."""
        warmup_steps = self.warmup_fraction * self.step_count
        if step < warmup_steps:
            return self.learning_rate * min(1, (step + 1) / warmup_steps)
        if not self.use_cosine_decay:
            return self.learning_rate
        phase = math.pi * (step - warmup_steps) / (self.step_count - warmup_steps)
        return self.learning_rate * ((1 + math.cos(phase)) / 2)

    def create_optimizer(self, module: nn.Module) -> torch.optim.Optimizer:
        """Return an optimizer with one parameter group: the trainable parameters of `module`."""
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if self.optimizer == "sgd":
            return torch.optim.SGD(
                parameters, self.learning_rate, momentum=SGD_MOMENTUM, weight_decay=self.weight_decay, fused=True
            )
        optimizer_type = torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam
        return optimizer_type(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True)
