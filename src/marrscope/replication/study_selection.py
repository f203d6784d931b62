"""Which studies a replication runs, and which of them `--fail-fast` skips."""

from collections.abc import Mapping
from typing import NamedTuple

from marrscope.replication.claims import CLAIMS
from marrscope.replication.config import ReplicateConfig
from marrscope.replication.recipe_ablation import ABLATED_CLAIM, ABLATION_STUDIES
from marrscope.replication.threshold_checks import Claim, Studies, Tables, decide_outcome

SHARED_VARIANT = "both"  # one probe study serves both variants of a claim


class StudyKey(NamedTuple):
    """Identifies one run among those of a replication."""

    command: str
    name: str
    variant: str


def _list_claim_keys(claim: Claim, variant: str) -> list[StudyKey]:
    study_variant = variant if claim.command == "views" else SHARED_VARIANT
    return [StudyKey(claim.command, name, study_variant) for name in claim.study_names]


def select_claim_studies(claim: Claim, variant: str, tables: Mapping[StudyKey, Tables]) -> Studies:
    """Return those of `tables` that `variant` of `claim` reads, by study name."""
    return {key.name: tables[key] for key in _list_claim_keys(claim, variant) if key in tables}


def list_variants(claim: Claim, config: ReplicateConfig) -> list[str]:
    """Return the variants of `claim` that `config` selects."""
    return ["published"] if config.published_only else list(claim.variants)


def list_ablation_keys(config: ReplicateConfig) -> list[StudyKey]:
    """Return the studies of the recipe ablation, if `config` selects it."""
    if ABLATED_CLAIM not in config.claim_names or config.quick or config.published_only:
        return []
    return [StudyKey("views", name, "published") for name in ABLATION_STUDIES]


def list_study_keys(config: ReplicateConfig) -> list[StudyKey]:
    """Return the distinct studies of the claims of `config`, in the order in which they run."""
    keys = [
        key
        for claim in (CLAIMS[claim_name] for claim_name in config.claim_names)
        for variant_keys in zip(
            *(_list_claim_keys(claim, variant) for variant in list_variants(claim, config)), strict=True
        )
        for key in variant_keys
    ]
    return list(dict.fromkeys(keys + list_ablation_keys(config)))


def _list_dependent_claims(key: StudyKey, config: ReplicateConfig) -> list[Claim]:
    claims = (CLAIMS[claim_name] for claim_name in config.claim_names)
    return [claim for claim in claims if claim.command == key.command and key.name in claim.study_names]


def list_preceding_keys(key: StudyKey, config: ReplicateConfig) -> list[StudyKey]:
    """Return the studies whose results decide whether the study `key` is skipped; none if it always runs.

    Only probe studies are skipped, since each check of a probe claim reads one study.
    """
    if not config.fail_fast or key.command != "probe":
        return []
    return [
        key._replace(name=name)
        for claim in _list_dependent_claims(key, config)
        for name in claim.study_names[: claim.study_names.index(key.name)]
    ]


def is_study_redundant(key: StudyKey, config: ReplicateConfig, tables: Mapping[StudyKey, Tables]) -> bool:
    """Return whether each selected variant of each claim that reads the study `key` already fails on `tables`."""
    return bool(tables) and all(
        (studies := select_claim_studies(claim, variant, tables))
        and decide_outcome(claim.compute_checks(studies, variant)).outcome == "fails"
        for claim in _list_dependent_claims(key, config)
        for variant in list_variants(claim, config)
    )
