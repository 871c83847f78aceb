"""Prompts that are empty, too long or hold the mask token."""

import json
from pathlib import Path


def test_a_users_awkward_prompts_are_handled_and_counted(run):
    Path("p.csv").write_text("Prompt;note\nfine;a\n ;b\n" + "x" * 1020 + ";c\nthe [MASK] box;d\n", encoding="utf-16")
    result = run("experiment=generate", "data=file", "data.path=p.csv", "data.limit=null")
    assert [sample["prompt"] for sample in result.jsonl("samples")] == ["fine", "the [MASK] box"]
    counted = result.results["provenance"]["data"]["file"]
    assert [counted[name] for name in ("rows", "empty", "too_long", "with_mask_token")] == [4, 1, 1, 1]
    pairs = [{"prompt": "x" * 1020 if n == 3 else f"q {n}", "answer": f"a {n}"} for n in range(12)]
    Path("pairs.json").write_text(json.dumps(pairs))
    tuned = run("experiment=train", "data=file", "data.path=pairs.json", "data.shares=[1,0,0,0]", "trainer.max_steps=1")
    assert (tuned.results["provenance"]["data"]["file"]["too_long"], tuned.rows[0]["n_examples"]) == (1, 11 - 2)
