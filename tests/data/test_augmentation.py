import numpy as np
import pytest
import torch

from marrscope.data.augmentation import AUGMENTATION_RANDOM_VALUE_COUNT, Augmentation
from marrscope.data.paperclips import generate_paperclips
from marrscope.render import draw_wires

RANDOM_VALUES = np.random.default_rng(0).random((6, 40))


@pytest.fixture(scope="module")
def identical_images():
    return draw_wires(generate_paperclips(1, 0)[0], torch.eye(3).repeat(40, 1, 1), 32)


def count_matches(images, expected):
    return sum(torch.allclose(image, expected.float(), atol=0.1) for image in images)


def test_flips_mirror_about_half_of_the_images_and_change_nothing_else(identical_images):
    actual = Augmentation(flips=True).transform_images(identical_images, 32, RANDOM_VALUES)
    unchanged_count = count_matches(actual, identical_images[0])
    mirrored_count = count_matches(actual, identical_images[0].flip(-1))
    assert unchanged_count + mirrored_count == 40
    assert 10 < unchanged_count < 30


def test_roll_moves_pixels_and_keeps_total_brightness(identical_images):
    actual = Augmentation(roll=180).transform_images(identical_images, 32, RANDOM_VALUES)
    brightness_ratios = actual.sum((1, 2, 3)) / identical_images[0].sum()
    assert (brightness_ratios - 1).abs().max() < 0.1
    assert (actual - identical_images).abs().mean() > 0.1


def test_default_is_the_identity(identical_images):
    assert torch.equal(Augmentation().transform_images(identical_images, 32, RANDOM_VALUES), identical_images)


def test_paper_crop_renders_224_pixels_at_256():
    assert Augmentation(crop=0.5).get_canvas_size(224) == 256


def test_hash_text_is_stable_across_releases():
    assert Augmentation(0.5, True, 10.0).format_for_hash() == "Augmentation(crop=0.5, flips=True, roll=10.0)"


def test_test_images_are_as_sharp_as_training_images():
    def measure_sharpness(images):
        return float(images.float().diff(dim=3).square().mean())

    augmentation = Augmentation(crop=0.95, roll=180)
    images = draw_wires(generate_paperclips(64, seed=0), torch.eye(3).expand(64, 3, 3), 32)
    random_values = np.random.default_rng(0).random((AUGMENTATION_RANDOM_VALUE_COUNT, 64))
    expected = measure_sharpness(augmentation.transform_images(images, 32, random_values))
    assert measure_sharpness(images) > 1.4 * expected
    assert measure_sharpness(augmentation.blur_test_images(images)) == pytest.approx(expected, rel=0.15)


def test_blur_neither_shifts_nor_dims_an_image():
    images = torch.zeros(1, 3, 5, 5, dtype=torch.uint8)
    images[..., 2, 2] = 144
    expected = torch.tensor([0.0, 1, 10, 1, 0])
    torch.testing.assert_close(Augmentation(crop=0.8).blur_test_images(images)[0, 0], expected.outer(expected))
    assert Augmentation(flips=True).blur_test_images(images) is images
