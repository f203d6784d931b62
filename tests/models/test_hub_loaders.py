import os
from pathlib import Path

import pytest
import timm
import torch
import transformers
from extractor_contract import assert_extractor_contract
from huggingface_hub.utils import are_progress_bars_disabled
from model_families import TRANSFORMERS_FAMILIES

from marrscope.errors import InputError
from marrscope.models.factory import load_feature_extractor

PRETRAINED_MODELS = [
    "timm/resnet18.a1_in1k",
    pytest.param("timm/resnet50.a1_in1k", marks=pytest.mark.extended),
    "microsoft/resnet-50",
    pytest.param("google/vit-base-patch16-224", marks=pytest.mark.extended),
    "facebook/dinov2-small",
]


@pytest.fixture(scope="module", params=PRETRAINED_MODELS)
def pretrained_extractor(request):
    try:
        return load_feature_extractor(request.param, None)
    except InputError as error:
        if "cannot be reached" in str(error) and not os.environ.get("CI"):
            pytest.skip("no model hub")
        raise


@torch.no_grad()
def compute_library_embeddings(source, images):
    if source.startswith("timm"):
        model = timm.create_model(f"hf-hub:{source}", pretrained=True, num_classes=0).eval()
        normalize = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms[-1]
        return model(normalize(images / 255))
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    inputs = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(source)(**inputs)
    if "vit" in source:
        return output.last_hidden_state[:, 0]
    return output.pooler_output.flatten(1)


def test_timm_name_takes_precedence_over_a_directory():
    TRANSFORMERS_FAMILIES["vit"].create_model().save_pretrained("test_resnet")
    assert type(load_feature_extractor("test_resnet", None, pretrained=False).module).__name__ == "ResNet"
    assert type(load_feature_extractor("./test_resnet", None).module).__name__ == "ViTModel"


def test_loading_leaves_the_callers_logging_alone():
    TRANSFORMERS_FAMILIES["vit"].create_model().save_pretrained("model")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_info()
    expected = (transformers.logging.is_progress_bar_enabled(), are_progress_bars_disabled(), transformers.logging.INFO)
    load_feature_extractor("model", None)
    actual_verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(verbosity)
    assert (transformers.logging.is_progress_bar_enabled(), are_progress_bars_disabled(), actual_verbosity) == expected


def test_custom_model_code_is_never_run():
    Path("model").mkdir()
    Path("model/config.json").write_text('{"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}')
    Path("model/custom.py").write_text("import os; os.mkdir('executed')")
    with pytest.raises(InputError, match="never runs"):
        load_feature_extractor("model", None)
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [("resnet81", "resnet18"), ("timm/resnet18.a1_in1", "resnet18.a1_in1k"), ("pixel", "pixels")],
)
def test_misspelled_name_gets_a_suggestion(source, expected):
    with pytest.raises(InputError, match=f"Did you mean .*{expected}"):
        load_feature_extractor(source, None)


@pytest.mark.network
def test_pretrained_model_meets_the_contract(pretrained_extractor):
    assert_extractor_contract(pretrained_extractor)


@pytest.mark.network
def test_pretrained_embedding_equals_that_of_its_library(pretrained_extractor):
    images = pretrained_extractor.create_test_inputs()
    actual = pretrained_extractor.extract_embeddings(images)
    expected = compute_library_embeddings(pretrained_extractor.name, images)
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=1e-2)


@pytest.mark.network
def test_untrained_copy_differs_from_the_pretrained_model(pretrained_extractor):
    assert pretrained_extractor.create_untrained_copy(seed=0).fingerprint != pretrained_extractor.fingerprint


def test_correct_name_that_cannot_be_downloaded_gets_no_suggestion(monkeypatch):
    def fail_download(*_arguments, **_options):
        raise ConnectionError

    monkeypatch.setattr("timm.create_model", fail_download)
    with pytest.raises(InputError, match=r"cannot be reached\.$"):
        load_feature_extractor("timm/resnet18.a1_in1k", None)
