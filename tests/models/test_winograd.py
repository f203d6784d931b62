from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from marrscope.models import winograd
from marrscope.models.feature_extractor import FeatureExtractor


def assert_close_in_norm(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).norm() <= 1e-5 * expected.norm()


@pytest.fixture
def convolution_spy():
    with patch.object(winograd, "convolve_3x3", side_effect=winograd.convolve_3x3) as spy:
        yield spy


@given(st.tuples(*[st.integers(1, size) for size in (4, 9, 40, 40, 9)]), st.booleans())
def test_result_equals_direct_convolution(sizes, has_bias):
    torch.manual_seed(0)
    inputs = torch.randn(sizes[:4])
    weight = torch.randn(sizes[4], sizes[1], 3, 3)
    bias = torch.randn(sizes[4]) if has_bias else None
    assert_close_in_norm(
        winograd.convolve_3x3(inputs, weight, bias), functional.conv2d(inputs, weight, bias, padding=1)
    )


def test_weights_changed_in_place_are_transformed_again():
    inputs = torch.randn(2, 3, 8, 8)
    weight = torch.randn(4, 3, 3, 3)
    expected = -winograd.convolve_3x3(inputs, weight, None)
    weight.numpy()[:] *= -1  # torch does not record this change
    assert_close_in_norm(winograd.convolve_3x3(inputs, weight, None), expected)


def test_weights_larger_than_the_cache_are_used_but_not_kept(monkeypatch):
    monkeypatch.setattr(winograd, "MAX_CACHED_BYTES", 100)
    cache = winograd._WeightCache()
    assert cache.transform_weight(torch.ones(4, 3, 3, 3)).shape == (36, 3, 4)
    assert not cache._entries


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ({}, 1),
        ({"stride": 2}, 0),
        ({"dilation": 2}, 0),
        ({"groups": 2}, 0),
        ({"padding": 0}, 0),
        ({"padding_mode": "circular"}, 0),
        ({"dtype": torch.float64}, 0),
    ],
)
def test_mode_replaces_only_plain_convolutions(options, expected_count, convolution_spy):
    layer = nn.Conv2d(128, 64, 3, **{"padding": 1} | options)
    inputs = torch.randn(2, 128, 9, 9, dtype=layer.weight.dtype)
    with torch.no_grad(), winograd.WinogradMode():
        actual = layer(inputs)
    assert_close_in_norm(actual, layer(inputs))
    assert convolution_spy.call_count == expected_count


def test_extractor_uses_it_for_inference_only(monkeypatch, convolution_spy):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    module = nn.Sequential(nn.Conv2d(3, 64, 1), nn.Conv2d(64, 64, 3, padding=1), nn.Flatten())
    extractor = FeatureExtractor("network", module, 8, is_headless=True)
    images = extractor.create_test_inputs()
    expected = extractor.compute_embeddings(extractor.preprocess_images(images))
    assert (expected.requires_grad, convolution_spy.call_count) == (True, 0)
    assert_close_in_norm(extractor.extract_embeddings(images), expected)
    assert convolution_spy.call_count == 1
