"""The training loop. Each batch depends only on the step, so a resumed run equals an uninterrupted one."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from marrscope.progress import ProgressCallback
from marrscope.training import checkpointing, distributed
from marrscope.training.batch_loss import BatchLoss
from marrscope.training.optimizer_steps import EagerStepper, GraphStepper, is_capturable
from marrscope.training.schedules import OptimizerConfig

LossFunction = Callable[[int], Tensor]


class _LossModule(nn.Module):
    """Wraps a loss function as a module, so that `DistributedDataParallel` can average its gradients."""

    def __init__(self, module: nn.Module, compute_loss: LossFunction) -> None:
        super().__init__()
        self.module = module
        self.compute_loss = compute_loss

    def forward(self, step: int) -> Tensor:
        with distributed.synchronize_batch_norms():
            return self.compute_loss(step)


def train_module(
    module: nn.Module,
    compute_loss: LossFunction,
    config: OptimizerConfig,
    advance: ProgressCallback,
    checkpoint_path: Path | None = None,
    *,
    prepare_step: Callable[[int], None] = lambda _step: None,
) -> np.ndarray:
    """Train `module` in place and leave it in evaluation mode.

    Args:
        module: Its parameters with `requires_grad` are optimized.
        compute_loss: Maps a step to the scalar loss of that step's batch. On a GPU, a `BatchLoss` is much faster.
        config: The optimizer and schedule.
        advance: Receives the number of newly completed steps.
        checkpoint_path: Training resumes from this file if it exists, and saves to it periodically. Under torchrun,
            training with a checkpoint is data-parallel: `compute_loss` must cover only `get_local_batch_slice`.
        prepare_step: Called with each step before its update, and never captured in a CUDA graph.

    Returns:
        The loss of every step, `[config.step_count]`.

    Raises:
        WorkerFinished: On ranks other than 0, after the last step.
    """
    is_data_parallel = checkpoint_path is not None and distributed.get_world_size() > 1
    is_main_process = distributed.get_rank() == 0
    optimizer = config.create_optimizer(module)
    losses = torch.zeros(config.step_count, device=next(module.parameters()).device)

    checkpoint = None
    if checkpoint_path is not None and checkpoint_path.exists():
        checkpoint = checkpoint_path.read_bytes()
    if is_data_parallel:
        checkpoint = distributed.broadcast_object(checkpoint)
        compute_loss = nn.parallel.DistributedDataParallel(
            _LossModule(module, compute_loss), broadcast_buffers=False, find_unused_parameters=True
        )
    start_step = 0
    if checkpoint is not None:
        restored_losses = checkpointing.restore_checkpoint(checkpoint, module, optimizer)
        start_step = len(restored_losses)
        losses[:start_step] = restored_losses
        advance(start_step)

    stepper = EagerStepper(compute_loss, optimizer, config)
    if isinstance(compute_loss, BatchLoss) and is_capturable(module):
        stepper = GraphStepper(module, compute_loss, optimizer, config)
    module.train()
    last_save_time = time.monotonic()
    for step in range(start_step, config.step_count):
        prepare_step(step)
        loss = stepper.run_step(step)
        losses[step] = distributed.all_reduce_mean(loss) if is_data_parallel else loss
        advance(1)
        is_save_due = time.monotonic() - last_save_time > checkpointing.CHECKPOINT_INTERVAL_SECONDS
        if checkpoint_path is not None and is_main_process and is_save_due:
            checkpointing.save_checkpoint(checkpoint_path, module, optimizer, losses[: step + 1])
            last_save_time = time.monotonic()
    if not is_main_process:
        raise distributed.WorkerFinished
    module.eval()
    return losses.cpu().numpy()
