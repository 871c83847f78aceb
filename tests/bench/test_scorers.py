from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from tests.stubs import synthetic
from tracemark.bench.attribution.base import Candidate, margins
from tracemark.bench.attribution.baselines import Clustering, Distance, PerplexityScorer
from tracemark.bench.attribution.conformal import calibration_needed, conformal_p_values
from tracemark.bench.attribution.features import DDM, Confidence, History
from tracemark.bench.attribution.gta import GTA, BlackBox
from tracemark.bench.attribution.learned import BagOfTokens, Boosted, Kernel, Logistic
from tracemark.bench.attribution.summaries import Summaries
from tracemark.bench.errors import TracemarkError

A, B, NEW = synthetic(40, 0), synthetic(40, 1, shift=0.5), synthetic(7, 2)
PAIR = [Candidate("a", A), Candidate("b", B)]


@pytest.mark.parametrize(("by", "axes"), [("cell", (0,)), ("row", (0, 2)), ("column", (0, 1))])
def test_gta_equals_scipys_normal_log_density(by, axes):
    scores = GTA(by=by, sigma_floor=0.3).fit(PAIR, DDM()).score(NEW)
    for column, references in enumerate((A, B)):
        cells = DDM().extract(references).astype(float)
        normal = stats.norm(cells.mean(axes, keepdims=True), cells.std(axes, keepdims=True).clip(min=0.3))
        np.testing.assert_allclose(scores[:, column], normal.logpdf(DDM().extract(NEW)).sum((1, 2)))


def test_gta_equals_gaussian_naive_bayes():
    cells = [Confidence().flat(each).astype(float) for each in (A, B, NEW)]
    bayes = GaussianNB(var_smoothing=0).fit(np.concatenate(cells[:2]), [0] * 40 + [1] * 40)
    scores = GTA(sigma_floor=1e-9).fit(PAIR, Confidence()).score(NEW)
    np.testing.assert_allclose(scores, bayes.predict_joint_log_proba(cells[2]) - np.log(0.5))


def test_black_box_gta_never_reads_a_confidence():
    blind = replace(NEW, confidence=np.zeros_like(NEW.confidence))
    np.testing.assert_array_equal(BlackBox().fit(PAIR, DDM()).score(blind), GTA().fit(PAIR, History()).score(NEW))


def test_distance_is_euclidean():
    expected = [np.linalg.norm(NEW.confidence - each.confidence.mean(0), axis=(1, 2)) for each in (A, B)]
    np.testing.assert_allclose(-Distance().fit(PAIR, Confidence()).score(NEW).T, expected, rtol=1e-5)


def test_dbscan_says_when_it_finds_no_cluster():
    fitted = Clustering().fit(PAIR, Confidence())
    assert "no cluster for a, b" in fitted.note
    assert np.isnan(fitted.score(NEW)).all()


def test_dbscan_scores_by_the_nearest_cluster():
    def blobs(*levels):
        cells = np.repeat(np.float32(levels), 20)[:, None, None] + (A.confidence[: 20 * len(levels)] - 0.5) / 100
        return replace(A[: len(cells)], confidence=cells)

    fitted = Clustering().fit([Candidate("ends", blobs(0.1, 0.9)), Candidate("middle", blobs(0.5))], Confidence())
    assert fitted.note is None
    assert fitted.score(blobs(0.85, 0.55)).argmax(1).tolist() == [0] * 20 + [1] * 20


def test_perplexity_ranks_in_the_references_direction():
    def with_loss(trajectories, losses):
        return replace(trajectories, token_logprob=-np.ones((len(trajectories), 6)) * np.reshape(losses, (-1, 1)))

    fitted = PerplexityScorer().fit([Candidate("a", with_loss(A, 1)), Candidate("b", with_loss(B, 3))], DDM())
    assert margins(fitted.score(with_loss(NEW, range(7))))[:, 0].tolist() == [8, 4, 0, -4, -8, -12, -16]
    with pytest.raises(TracemarkError, match="set2 has no 'token_logprob'"):
        fitted.score(NEW)


@pytest.mark.parametrize(
    ("scorer", "feature"),
    [(GTA(), Confidence()), (Logistic(), Summaries()), (Boosted(), Summaries()), (Kernel(landmarks=100), Summaries())],
)
@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.42, 0.58), (0.6, 0.93, 1)])
def test_scorers_find_a_real_difference_and_no_other(scorer, feature, shift, low, high):
    fitted = scorer.fit([Candidate("a", synthetic(80, 3)), Candidate("b", synthetic(80, 4, shift))], feature)
    leads = [margins(fitted.score(each))[:, 0] for each in (synthetic(300, 5), synthetic(300, 6, shift))]
    assert low < roc_auc_score([1] * 300 + [0] * 300, np.concatenate(leads)) <= high


def test_the_kernel_separates_what_no_line_can():
    def corners(seed, agree):  # the first two cells lie on one side of a half, or on opposite sides
        found = synthetic(60, seed)
        sides = np.random.default_rng(seed).choice([-0.3, 0.3], (60, 1)) * [1, agree]
        return replace(found, confidence=(0.5 + sides + 0.05 * found.confidence[:, 0, :2])[:, None])

    candidates = [Candidate(str(agree), corners(agree + 2, agree)) for agree in (1, -1)]
    kernel, line = (
        each.fit(candidates, Confidence()).score(corners(9, -1)).argmax(1) for each in (Kernel(), Logistic())
    )
    assert kernel.mean() == 1 and line.mean() < 0.85


def test_learned_scorers_take_more_than_two_candidates():
    candidates = [Candidate(str(shift), synthetic(30, shift + 5, shift)) for shift in (-2, 0, 2)]
    assert (Logistic().fit(candidates, Summaries()).score(NEW).argmax(1) == 1).all()


def test_the_bag_of_tokens_counts_words_where_tokenizers_differ():
    def wrote(word, token, tokenizer):
        text, ids = np.array([f"the {word}."] * 40), np.full((40, 6), token)
        return replace(A, text=text, token_ids=ids, settings={"tokenizer": tokenizer, "end_ids": [0]})

    for other, chosen in (("same", 1), ("other", 0)):
        candidates = [Candidate("a", wrote("cat", 1, "same")), Candidate("b", wrote("dog", 2, other))]
        assert (BagOfTokens().fit(candidates, DDM()).score(wrote("cat", 2, "same")).argmax(1) == chosen).all()


def test_too_few_references_and_unlike_sets_are_named():
    with pytest.raises(TracemarkError, match=r"set1: too few references \(1\)"):
        GTA().fit([PAIR[0], Candidate("b", B[:1])], DDM())
    with pytest.raises(TracemarkError, match="set9 has 4 steps of 4 positions, but set0 has 6"):
        GTA().fit([PAIR[0], Candidate("b", synthetic(5, 9, steps=4))], DDM())


def test_conformal_p_values_by_hand():
    own = [np.array([1.0, 2, 3]), np.array([10.0, 20, np.nan])]
    found = conformal_p_values(np.array([[0, 5], [2, 5], [0, 25], [np.nan, 1]]), own)
    np.testing.assert_array_equal(found, [2 / 4, 3 / 4, 1, np.nan])
    assert [calibration_needed(rate) for rate in (0.1, 0.05, 0.03)] == [9, 19, 33]


def test_conformal_rejection_holds_its_rate():
    rng = np.random.default_rng(0)
    p_values = [conformal_p_values(rng.normal(size=(50, 1)), [rng.normal(size=39)]) for _ in range(400)]
    assert (np.array(p_values) <= 0.05).mean() == pytest.approx(0.05, abs=0.008)


def padded(trajectories, padding, **settings):
    """Answers of three tokens and an end token, then padding that differs in its ids and probabilities."""
    answers = np.random.default_rng(0).integers(3, 9, (len(trajectories), 3))
    ids = np.pad(np.pad(answers, ((0, 0), (0, 1)), constant_values=2), ((0, 0), (0, 2)), constant_values=padding)
    text = np.array([" ".join(map(str, row)) for row in answers])
    return replace(trajectories, token_ids=ids, token_logprob=-ids / 10, text=text, settings=settings)


@pytest.mark.parametrize(
    ("scorer", "settings"),
    [(BagOfTokens(), {"end_ids": [2]}), (BagOfTokens(), {}), (PerplexityScorer(), {"end_ids": [2]})],
)
def test_what_follows_the_end_token_tells_a_scorer_of_text_nothing(scorer, settings):
    fitted = scorer.fit([Candidate(name, padded(A, pad, **settings)) for name, pad in (("a", 20), ("b", 30))], DDM())
    np.testing.assert_array_equal(fitted.score(padded(NEW, 20, **settings)), fitted.score(padded(NEW, 30, **settings)))


def test_perplexity_is_the_answers_own_and_says_when_it_cannot_be(caplog):
    def wrote(*rows, **settings):
        ids = np.array(rows)
        return replace(A[: len(rows)], token_ids=ids, token_logprob=-1.0 * ids, settings=settings)

    empty, one, three = [2, 9, 9, 9, 9, 9], [1, 2, 9, 9, 9, 9], [1, 5, 2, 9, 9, 9]
    pair = [Candidate("a", wrote(one, empty, end_ids=[2])), Candidate("b", wrote(three, three, end_ids=[2]))]
    fitted = PerplexityScorer().fit(pair, DDM())
    np.testing.assert_array_equal(fitted.score(wrote(three, empty)), [[-4, 0], [np.nan, np.nan]])
    assert not caplog.text
    fitted.score(wrote(three, tokenizer="another"))
    assert "does not say where its answers end" in caplog.text
    assert (
        "of a is empty"
        in PerplexityScorer().fit([Candidate("a", wrote(empty, empty, end_ids=[2])), pair[1]], DDM()).note
    )


def test_the_bag_of_words_needs_no_spaces():
    candidates = [Candidate(text, replace(A, text=np.array([text] * 40))) for text in ("猫在睡觉", "狗在跑步")]
    found = BagOfTokens().fit(candidates, DDM()).score(replace(NEW[:2], text=np.array(["小狗跑了", "小猫睡了"])))
    assert found.argmax(1).tolist() == [1, 0]
