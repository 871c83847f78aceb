"""Caches, parallel decoding and Dream's samplers, each against a loop written out for one prompt."""

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

from tests.bench.test_loop import IDS, KEY, PROMPTS, dgmark
from tests.stubs import Fixed, decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.cached_forward import cached_forward_of
from tracemark.evaluators.config.run_config import RunConfig

LENGTH = Length(tokens=12, block=4)
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4}
FAMILIES = {
    "modernbert": {"local_attention": 6, "global_attn_every_n_layers": 2, "cls_token_id": 1, "sep_token_id": 2},
    "llama": {"is_causal": False},
    "qwen2": {"is_causal": False, "num_key_value_heads": 2},
    "qwen3": {"is_causal": False, "num_key_value_heads": 1, "head_dim": 16},
}


@pytest.fixture(scope="module", params=FAMILIES)
def built(request, tiny):
    """qwen2 has Dream's shift, and modernbert a window far shorter than the text."""
    family = request.param
    tokens = {"vocab_size": tiny.codec.size, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **SIZES, **tokens, **FAMILIES[family], use_cache=False)
    masked = family == "modernbert"
    network = (transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM).from_config(config)
    for name, weight in network.named_parameters():
        if weight.ndim == 2:
            weight.data = torch.from_numpy(generator(name).normal(0, 0.3, weight.shape)).float()
    head = ["head", "decoder"] if masked else ["lm_head"]
    denoiser = Denoiser(network.eval(), head, tiny.codec, shifted=family == "qwen2")
    denoiser.cached_forward = cached_forward_of(network)
    assert denoiser.cached_forward
    return denoiser


@torch.no_grad()
def stale_loop(denoiser, prompt, cache, threshold):
    """Runs the library's whole network at every step. Hooks put back the block's first keys and values."""
    network, codec, stored, stale = denoiser.network, denoiser.codec, {}, []

    def restore(module, _, output):
        if module not in stored:
            stored[module] = output.clone()
        first = output.shape[-1] // 3 if fused else 0  # a fused projection's queries are never cached
        output[:, stale, first:] = stored[module][:, stale, first:]

    fused = network.config.model_type == "modernbert"
    names = ("Wqkv", "k_proj", "v_proj")
    hooks = [each.register_forward_hook(restore) for name, each in network.named_modules() if name.endswith(names)]
    ids, when = [*prompt, *[codec.mask_id] * 12], {}
    for start in range(len(prompt), len(ids), 4):
        stored.clear()
        stale[:] = {"none": [], "prefix": range(start), "dual": [*range(start), *range(start + 4, len(ids))]}[cache]
        while left := [j for j in range(start, start + 4) if j not in when]:
            probs = network(torch.tensor([ids])).logits[0].softmax(-1)
            probs[:, list(codec.barred_ids)] = 0
            best = {j: probs[j - denoiser.shifted].max(-1) for j in left}
            chosen = {max(left, key=lambda j: best[j].values)} | {j for j in left if best[j].values >= (threshold or 2)}
            step = max(when.values(), default=-1) + 1
            for j in chosen:
                ids[j], when[j] = int(best[j].indices), step
    for hook in hooks:
        hook.remove()
    return ids[-12:], [when[j] for j in sorted(when)]


def test_each_row_of_a_batch_equals_its_own_written_out_loop(built):
    prompts, seen = [built.codec.template(prompt) for prompt in PROMPTS], []
    for cache, threshold in (("none", None), ("prefix", None), ("dual", None), ("none", 0.12), ("dual", 0.12)):
        passes = []
        built.on_pass = passes.append
        got = decode(built, prompts, IDS, LENGTH, Decoding(cache=cache, threshold=threshold))
        tokens, when = map(list, zip(*(stale_loop(built, each, cache, threshold) for each in prompts), strict=True))
        assert (got["token_ids"].tolist(), got["commit_step"].tolist()) == (tokens, when), (cache, threshold)
        assert sum(passes) == sum(max(row) + 1 for row in when), "a finished row costs no pass"
        assert (tokens, when) not in seen, "the mode changed nothing, so this test shows nothing"
        seen.append((tokens, when))


@pytest.mark.parametrize(
    "preset", ["dgmark watermark.lookahead=3", "pairmark", "eth", "dmark", "tango", "gumbel", "racemark"]
)
def test_marked_guided_and_sampled_rows_do_not_depend_on_their_batch(denoiser, preset):
    steering = RunConfig.compose(["sampling=top3", *f"watermark={preset}".split()]).watermark.steering(KEY)
    prompts = [denoiser.codec.template(prompt) for prompt in PROMPTS]
    modes = [{"cache": "prefix"}, {"cache": "dual"}]
    if steering.lookahead == 1:
        modes += [{"cache": "dual", "threshold": 0.1}, {"sampler": "dream", "order": "random"}]
    for mode in modes:
        how = LENGTH, Decoding(temperature=1, top_k=5, guidance=0.5, repeat_penalty=1, **mode), 0, steering
        together = decode(denoiser, prompts, IDS, *how)
        for row in (0, 1, 4):
            alone = decode(denoiser, [prompts[row]], [IDS[row]], *how)
            for name in ("token_ids", "commit_step"):
                assert alone[name][0].tolist() == together[name][row].tolist(), mode


def test_modes_refuse_what_they_cannot_supply(denoiser, tiny):
    with pytest.raises(TracemarkError, match="trajectory needs"):
        decode(denoiser, [[1]], ["a"], LENGTH, Decoding(cache="dual"), record=True)
    with pytest.raises(TracemarkError, match="one token per step"):
        decode(denoiser, [[1]], ["a"], LENGTH, Decoding(threshold=0.9), steering=dgmark(lookahead=2))
    with pytest.raises(TracemarkError, match="works with LLaDA"):
        decode(Fixed(tiny.codec, np.zeros((12, tiny.codec.size))), [[1]], ["a"], LENGTH, Decoding(cache="prefix"))


@torch.no_grad()
def dream_loop(denoiser, prompt, name, steps, decoding):
    """Dream's sampler as its authors describe it, on twelve tokens, with our stream of random numbers."""
    codec, stream = denoiser.codec, generator("decode", 0, name)
    answer, when, times = [codec.mask_id] * 12, {}, np.linspace(1, 0.001, steps + 1)
    for step in range(steps):
        logits = denoiser.network(torch.tensor([prompt + answer])).logits[0, -12:].double().numpy()
        logits[:, list(codec.barred_ids)] = -np.inf
        uniform, options = stream.random((2, 12)), []
        share = 1 - times[step + 1] / times[step] if step < steps - 1 else 1
        for j in (j for j in range(12) if j not in when):
            order = np.argsort(-logits[j])
            probs = np.exp((logits[j, order] - logits[j].max()) / decoding.temperature)
            probs = (probs * (np.cumsum(probs) - probs < decoding.top_p * probs.sum()))[: decoding.top_k]
            probs /= probs.sum()
            drawn = np.searchsorted(np.cumsum(probs), uniform[0, j])
            scores = {"confidence": probs[drawn], "margin": probs[0] - probs[1], "entropy": -stats.entropy(probs)}
            options.append((scores.get(decoding.order, uniform[1, j]), j, int(order[drawn])))
        options.sort(key=lambda option: -option[0])
        count = sum(o[0] >= 1 - share for o in options) if decoding.order == "random" else int(len(options) * share)
        for _, j, token in options[:count]:
            answer[j], when[j] = token, step
    return answer, [when[j] for j in range(12)]


@pytest.mark.parametrize("steps", [5, 12])
@pytest.mark.parametrize("name", ["origin", "maskgit_plus", "topk_margin", "entropy"])
def test_dreams_samplers_equal_their_description(denoiser, name, steps):
    sampling = "decoding.temperature=0.8", "decoding.top_p=0.5", "decoding.top_k=6"
    decoding = RunConfig.compose([f"decoding=dream_{name}", "sampling=greedy", *sampling]).decoding
    prompts = [denoiser.codec.template(prompt) for prompt in PROMPTS]
    got = decode(denoiser, prompts, IDS, Length(tokens=12, steps=steps), decoding, record=True)
    tokens, when = zip(
        *(dream_loop(denoiser, *each, steps, decoding) for each in zip(prompts, IDS, strict=True)), strict=True
    )
    assert (got["token_ids"].tolist(), got["commit_step"].tolist()) == (list(tokens), list(when))
    assert got["confidence"].shape == (5, steps, 12)


def test_an_order_temperature_draws_positions_from_a_softmax_of_their_scores(tiny):
    table, sure = np.full((3, tiny.codec.size), -50.0), np.array([0.9, 0.7, 0.55])
    table[:, 40], table[:, 41] = np.log(sure), np.log(1 - sure)
    names = [str(number) for number in range(3000)]
    got = decode(Fixed(tiny.codec, table), [[1]] * 3000, names, Length(tokens=3), Decoding(order_temperature=0.2))
    np.testing.assert_allclose(
        (got["commit_step"] == 0).mean(0), np.exp(sure / 0.2) / np.exp(sure / 0.2).sum(), atol=0.03
    )
