import copy

import pytest
import torch
from torch import nn

from marrscope.training import checkpointing
from marrscope.training.muon import ADAM_BETAS, UPDATE_RMS, Muon, orthogonalize_matrices

LEARNING_RATE = 0.01


def create_convolution():
    torch.manual_seed(0)
    return nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last)


def create_muon(layer, weight_decay=0.0):
    return Muon(layer.parameters(), [layer.weight], LEARNING_RATE, weight_decay)


def run_step(layer, optimizer, seed):
    images = torch.randn(8, 4, 5, 5, generator=torch.Generator().manual_seed(seed))
    (layer(images) - 1).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalization_keeps_the_singular_vectors_and_equalizes_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(-2, 0, 6) @ right
    actual = left.T @ orthogonalize_matrices(matrix[None])[0] @ right.T
    torch.testing.assert_close(actual, actual.diag().diag(), atol=1e-4, rtol=0)
    assert actual.diag().tolist() == pytest.approx([1] * 6, abs=0.35)


def test_zero_matrix_stays_zero():
    assert orthogonalize_matrices(torch.zeros(1, 2, 3)).count_nonzero() == 0


def test_matrix_update_is_the_scaled_orthogonalized_gradient():
    layer = create_convolution()
    initial_weight = layer.weight.detach().clone()
    gradient = torch.randn_like(layer.weight)
    layer.weight.grad = gradient
    create_muon(layer).step()
    actual = (initial_weight - layer.weight).flatten(1)
    expected = LEARNING_RATE * UPDATE_RMS * 36**0.5 * orthogonalize_matrices(gradient.flatten(1)[None])[0]
    torch.testing.assert_close(actual, expected)


def test_weight_decay_shrinks_a_matrix_whose_gradient_is_zero():
    layer = create_convolution()
    initial_norm = layer.weight.norm().item()
    layer.weight.grad = torch.zeros_like(layer.weight)
    create_muon(layer, weight_decay=0.1).step()
    assert layer.weight.norm() < initial_norm


def test_other_parameters_follow_adam():
    actual = create_convolution()
    expected = copy.deepcopy(actual)
    run_step(actual, create_muon(actual), 0)
    run_step(expected, torch.optim.Adam(expected.parameters(), LEARNING_RATE, ADAM_BETAS), 0)
    torch.testing.assert_close(actual.bias, expected.bias)


def test_restored_checkpoint_takes_the_same_step(tmp_path):
    expected = create_convolution()
    expected_optimizer = create_muon(expected)
    run_step(expected, expected_optimizer, 0)
    checkpointing.save_checkpoint(tmp_path / "state", expected, expected_optimizer, torch.zeros(1))
    actual = create_convolution()
    actual_optimizer = create_muon(actual)
    checkpointing.restore_checkpoint((tmp_path / "state").read_bytes(), actual, actual_optimizer)
    run_step(expected, expected_optimizer, 1)
    run_step(actual, actual_optimizer, 1)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_matrices_of_one_shape_are_updated_as_if_alone():
    layers = [create_convolution() for _ in range(3)]
    for layer, scale in zip(layers, (1, 1, 100), strict=True):
        torch.manual_seed(scale)
        layer.weight.grad = scale * torch.randn_like(layer.weight)
    create_muon(layers[0]).step()
    weights = [layer.weight for layer in layers[1:]]
    Muon(weights, weights, LEARNING_RATE, 0.0).step()
    torch.testing.assert_close(layers[1].weight, layers[0].weight)
    assert not torch.allclose(layers[2].weight, layers[0].weight)
