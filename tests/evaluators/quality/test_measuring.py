import math

import numpy as np
import pytest
import torch
from scipy import stats

from tracemark import Evidence, Metric, Sample, TracemarkError, Weighted
from tracemark.evaluators.quality.measuring import measure
from tracemark.evaluators.quality.metric_names import free_name, objection
from tracemark.evaluators.quality.recovery_metrics import BitAccuracy, ExactRecovery, SpanOverlap
from tracemark.evaluators.stats.sample_values import SampleValues, weighted_mean


def sample(id=0, text="", **more):
    return Sample(id=id, prompt="", text=text, token_ids=(), **more)


def returning(*values):
    class Given(Metric):
        higher_is_better = True
        limits = (-5, 5)

        def measure(self, sample):
            return values[sample.id]

    return measure("given", Given(), [sample(index) for index in range(len(values))], pytest.fail)


def mean_of(values, **more):
    return weighted_mean(SampleValues(range(len(values)), np.array(values, float), np.ones(len(values)), **more))


def test_numbers_of_any_library_count_and_none_is_left_out():
    found = returning(True, np.float32(0.5), None, torch.tensor(2), np.bool_(False), Weighted(3, 4))
    assert (found.ids, found.values.tolist()) == ([0, 1, 3, 4, 5], [1, 0.5, 2, 0, 3])
    assert weighted_mean(found).value == pytest.approx((3.5 + 12) / 8)


@pytest.mark.parametrize("bad", [math.nan, -math.inf, "1", [1], (1, 2), 1j, 6, 10**400, Weighted(1, -1), np.eye(2)])
def test_what_is_no_number_is_refused_with_its_sample(bad):
    with pytest.raises(TracemarkError, match=r"^the metric given returned [^\n]* id 1\. [^\n]*$"):
        returning(1, bad)


@pytest.mark.parametrize("returned", [[1], 1.0, {0: 1, 1: 1}, None])
def test_a_batch_must_give_a_value_for_each_sample(returned):
    class Batch(Metric):
        def measure_all(self, samples, means):
            return returned

    with pytest.raises(TracemarkError, match="batch must return a list with one value for each"):
        measure("batch", Batch(), [sample(0), sample(1)], lambda: None)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_an_interval_is_students_in_any_unit(unit):
    values = np.array([-1.0, 1, -1, 1, -1, 1]) + 3
    found, expected = mean_of(values * unit), stats.t.interval(0.95, 5, 3, stats.sem(values))
    assert [found.low / unit, found.high / unit] == pytest.approx(expected)


def test_yes_or_no_gets_an_exact_interval():
    assert mean_of([1] * 10).low == pytest.approx(0.025**0.1)


def test_texts_of_one_prompt_or_one_key_count_together():
    assert mean_of([2, 2, 4, 4, 2, 2, 4, 4], prompts=list("aabbccdd")) == mean_of([2, 4, 2, 4])
    by_key = mean_of([2, 3, 4] * 20, keys=np.array([0, 1, 2] * 20))
    assert (by_key.low, by_key.high) == pytest.approx(stats.t.interval(0.95, 2, 3, stats.sem([2, 3, 4])))


@pytest.mark.parametrize("read, bits, exact", [(0b1010, 1, 1), (0b1011, 0.75, 0), (0b0101, 0, 0), (None, 0.5, 0)])
def test_a_message_is_compared_bit_by_bit(read, bits, exact):
    each = sample(message=0b1010, message_bits=4, detection=Evidence(1, 0.1, 9, np.ones(9), message=read))
    assert (BitAccuracy().measure(each), ExactRecovery().measure(each)) == (bits, exact)


def test_an_unscored_text_is_a_failure():
    each = sample(text="abcdef", message=0, message_bits=4, true_span=(0, 4))
    assert [metric().measure(each) for metric in (BitAccuracy, ExactRecovery, SpanOverlap)] == [0.5, 0, 0]


@pytest.mark.parametrize("detected, overlap", [((3, 7), 1), ((5, 9), 2 / 6), ((0, 2), 0), ((4, 5), 1 / 4)])
def test_spans_overlap_by_their_characters(detected, overlap):
    assert SpanOverlap().measure(sample(text="ab cdef gh", true_span=(2, 7), detected_span=detected)) == overlap


@pytest.mark.parametrize("field", ["ppl", "n_words", "x_lo", "lo", "2", "质量", "a b", "texts", "file_auc", "at_1pct"])
def test_any_field_has_a_free_name(field):
    name = free_name(field, {"file_auc", "lo", "at_1pct"})
    assert objection(name) is None and name not in {"file_auc", "lo", "at_1pct"}
