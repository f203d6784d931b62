from unittest.mock import patch

import numpy as np
import pytest
import torch
from data_file_helpers import CPU, DATASET_DIRECTORY, open_images, write_file, write_meshes, write_photos

from marrscope.data.single_view_rendered import HeadStimuli, PoseSamplingConfig
from marrscope.errors import InputError


def get_split_identities(stimuli):
    split = stimuli.split_by_identity(0)
    return set(stimuli.identities[split.train_indices]), set(stimuli.identities[split.test_indices])


def write_directory_per_identity():
    write_photos(f"person{index // 2}/{index % 2}.jpg" for index in range(120))


def write_celeba_layout():
    paths = write_photos(f"{index:06d}.jpg" for index in range(120))
    lines = [f"{path.name} {index // 2}\n" for index, path in enumerate(paths)]
    write_file(DATASET_DIRECTORY / "identity_CelebA.txt", "".join(lines))


@pytest.mark.parametrize("write_dataset", [write_directory_per_identity, write_celeba_layout])
def test_photo_identities_are_split_90_to_10(write_dataset):
    write_dataset()
    train_identities, test_identities = get_split_identities(open_images())
    assert (len(train_identities), len(test_identities)) == (54, 6)
    assert train_identities.isdisjoint(test_identities)


def test_rendered_identities_are_split_80_to_20():
    train_identities, test_identities = get_split_identities(open_images("heads", count=100))
    assert (len(train_identities), len(test_identities)) == (80, 20)


def test_too_few_identities_cannot_be_split():
    write_meshes(2)
    with pytest.raises(InputError, match="100 images of 2 identities"):
        open_images(count=100).split_by_identity(0)


def test_scans_are_split_separately_from_the_main_source():
    write_meshes(6, "scans")
    _, test_identities = get_split_identities(open_images("heads", scans="scans", count=100))
    scan_identities = {identity for identity in test_identities if identity >= 100}
    assert (len(test_identities), len(scan_identities)) == (12, 2)


def test_batch_can_mix_the_main_source_and_scans():
    write_meshes(1, "scans")
    stimuli = open_images("heads", scans="scans", count=100)
    actual = stimuli.load_images(np.array([101, 5]), 16)
    assert torch.equal(actual[:1], stimuli.load_images(np.array([101]), 16))
    assert torch.equal(actual[1:], open_images("heads", count=100).load_images(np.array([5]), 16))


def test_yaw_covers_the_configured_range():
    actual = HeadStimuli(500, PoseSamplingConfig(max_yaw=20.0, center_yaw=30.0), 0, CPU).yaw
    assert 10 <= actual.min() < 11
    assert 49 < actual.max() <= 50


def test_frontal_fields_depend_only_on_the_identity():
    write_meshes(2)
    batch = open_images(count=100).load_batch(np.array([0, 1, 99]), 32, ("depth", "frontal_depth"))
    assert not torch.equal(batch["depth"][0], batch["depth"][1])
    assert torch.equal(batch["frontal_depth"][0], batch["frontal_depth"][1])
    assert not torch.equal(batch["frontal_depth"][0], batch["frontal_depth"][2])


def test_prints_have_no_light_direction():
    assert open_images("heads").light.shape == (2000, 3)
    assert open_images("heads", printed=True).light is None


def test_pose_sampling_hash_text_is_stable_across_releases():
    expected = "Staging(max_yaw=60.0, centre_yaw=0.0, yaw_step=0.0, printed=False)"
    assert PoseSamplingConfig().format_for_hash() == expected


def test_cached_images_equal_fresh_renders_and_are_not_shared_with_the_caller(monkeypatch):
    stimuli = HeadStimuli(6, PoseSamplingConfig(), 0, torch.device("cpu"))
    stimuli.load_images(np.array([4, 1]), 16).zero_()
    indices = np.array([1, 5, 4, 5])
    actual = stimuli.load_images(indices, 16)
    with patch.object(stimuli, "_render_objects", side_effect=AssertionError("rendered again")):
        stimuli.load_images(indices, 16)
    monkeypatch.setattr("marrscope.data.image_cache.MAX_CACHE_BYTES", 0)
    assert torch.equal(actual, stimuli.load_images(indices, 16))
