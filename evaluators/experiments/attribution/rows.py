"""Rows of an attribution table: one method's metrics, the controls, and paired differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracemark.bench.attribution.base import Scorer
from tracemark.bench.attribution.features import DDM, Feature
from tracemark.bench.attribution.gta import GTA
from tracemark.bench.attribution.learned import BagOfTokens
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateScores, CandidateSet
from tracemark.evaluators.experiments.views.labels import method_name
from tracemark.evaluators.results.rows import Row, RowKey
from tracemark.evaluators.runtime.conditions import row_key, training, watermarking
from tracemark.evaluators.stats.auc import auc, auc_difference, error_ratio
from tracemark.evaluators.stats.intervals import Metrics, fields, numbered, rate
from tracemark.evaluators.stats.score_metrics import evaluate, validation


@dataclass(frozen=True)
class MethodResult:
    """One method's row on one set of candidates, with what figures need beside it."""

    row: Row
    labels: dict[str, Any]
    config: RunConfig
    scorer: Scorer
    feature: Feature
    scored: CandidateScores | None

    def __getitem__(self, name: str) -> Any:
        return self.row.values.get(name)

    @property
    def method(self) -> str:
        return method_name(self.row.values)


Results = Sequence[MethodResult]


def method_labels(config: RunConfig, scorer: Scorer, feature: Feature) -> dict[str, Any]:
    """A scorer that declares its own access level reads no feature."""
    name, effects = None if scorer.access else feature.kind, None
    if name and isinstance(feature, DDM):
        name += "_released" if feature.variant == "released" else ""
        effects = "α={alpha:g} β={beta:g} γ={gamma:g}".format(**feature.effects.model_dump())
    by = f"_{scorer.by}" if isinstance(scorer, GTA) and scorer.by != "cell" else ""
    return {
        "experiment": "attribution",
        **config.labels(),
        "model": "+".join(model.name for model in config.scenario_models),
        "scenario": config.scenario.name,
        "protocol": config.general.protocol,
        "confidence_digits": config.general.confidence_digits,
        **_perturbations(config),
        "feature": name,
        "effects": effects,
        "attribution": scorer.kind + by,
        "access": scorer.access or feature.access,
    }


def _perturbations(config: RunConfig) -> dict[str, Any]:
    return config.general.model_dump(include={"confidence_noise", "drift"}, exclude_none=True)


def _key(config: RunConfig, candidates: CandidateSet, scorer: Scorer, feature: Feature) -> RowKey:
    conditions = {
        "scenario": {"variants": "+".join(config.scenario.variants)},
        "trainer": training(config) if config.scenario.variants else {},
        "confidence_digits": config.general.confidence_digits,
        **_perturbations(config),
        **watermarking(config),
    }
    method = {"attribution": scorer.identity(), "feature": {} if scorer.access else feature.identity()}
    method["effects"] = method["feature"].pop("effects", {})
    return row_key(config, candidates.data, conditions, method, config.scenario_models)


def measure(
    config: RunConfig,
    candidates: CandidateSet,
    scorer: Scorer,
    feature: Feature,
    workspace: Workspace,
    control: str | None = None,
) -> MethodResult:
    labels = method_labels(config, scorer, feature) | {
        "control": control,
        "candidates": ", ".join(candidates.names),
        "notice": ". ".join(filter(None, candidates.notices)) or None,
    }
    key = _key(config, candidates, scorer, feature)
    labels["n_reference"] = references = min(map(len, candidates.parts.get("reference", [[]])))
    if control and (references < max(scorer.min_references, 1) or "test" not in candidates.parts):
        note = f"too few prompts for the {control} control; raise data.limit"
        row = Row(labels | fields("auc") | {"note": note}, key=key)
        return MethodResult(row, labels, config, scorer, feature, None)
    scored = candidates.score(scorer, feature, workspace)
    test, calibration = scored.binary("test"), scored.binary("calibration")
    assert test is not None
    paper = config.general.protocol == "paper"
    metrics = evaluate(test, calibration, "test_roc" if paper else "calibration", strict=paper)
    metrics |= validation(calibration, "calibration")
    if len(candidates.names) > 2 and metrics["auc"] is not None:
        metrics |= _top_choice(scored, "test", "accuracy")
        metrics |= _top_choice(scored, "calibration", "val/accuracy") if calibration else {}
    row = Row(labels | metrics | {"note": scored.note}, test, key)
    return MethodResult(row, labels, config, scorer, feature, scored)


def _top_choice(scored: CandidateScores, part: str, name: str) -> Metrics:
    return fields(name, rate(scored.correct(part), numbered(scored.prompts(part))[1]))


def controls(
    results: list[MethodResult], candidates: CandidateSet, workspace: Workspace, for_self: tuple[str, ...]
) -> list[MethodResult]:
    """The bag of tokens, and a model against itself under the first method and those in `for_self`.

    Replay and likelihood would tie every score against the same weights, so GTA stands in for them.
    """
    config = results[0].config
    chosen = [results[0], *(result for result in results[1:] if result["attribution"] in for_self)]
    methods = [(GTA(), DDM()) if e.scorer.runs_models else (e.scorer, e.feature) for e in chosen]
    found = [measure(config, candidates.against_itself(), *method, workspace, "self") for method in methods]
    if not any(isinstance(result.scorer, BagOfTokens) for result in results):
        found.append(measure(config, candidates, BagOfTokens(), DDM(), workspace, "text"))
    return found


def compare(results: list[MethodResult]) -> None:
    """Add paired comparisons with the bag of tokens, and with GTA on the DDM where it ran."""
    rivals = [result for result in results if result["control"] != "self" and result["auc"] is not None]
    aucs = [auc(result.row.scores) for result in rivals if result.row.scores]
    methods = [(result["feature"], result["attribution"]) for result in rivals]
    first_of = dict(zip(reversed(methods), reversed(aucs), strict=True))
    tokens, gta = first_of.get((None, "bag_of_tokens")), first_of.get(("ddm", "gta"))
    for result, own in zip(rivals, aucs, strict=True):
        result.row.values |= fields("auc_over_tokens", auc_difference(own, tokens) if own and tokens else None)
        result.row.values |= fields("error_over_gta", error_ratio(own, gta) if own and gta else None)
