"""Mark, attack, detect and attribute. Run `python tour.py`, or give it two other models: `tiny tiny_deep`."""

import sys

import tracemark

names = sys.argv[1:] or ["modernbert", "distilroberta"]
models = {name: tracemark.load_model(name) for name in names}
model, mark = models[names[0]], tracemark.load_watermark("listmark", key="a secret")
prompts = [f"On day {day} of the journey, we" for day in range(1, 21)]

sampling = {"tokens": 64, "block": 32, "temperature": 1.0, "top_k": 50, "repeat_penalty": 1.0, "eos": "ban"}
marked = tracemark.generate(model, prompts[:4], watermark=mark, **sampling)
unmarked = tracemark.generate(model, prompts[:4], **sampling)
attacked = tracemark.attack(marked, "delete", model, rate=0.2)
for kind, texts in {"marked": marked, "attacked": attacked, "unmarked": unmarked}.items():
    found = tracemark.detect(texts, mark, model, fpr=0.01)
    print(f"{kind}: {sum(bool(each.watermarked) for each in found)} of {len(found)} flagged")

references = {name: tracemark.generate(models[name], prompts[4:], tokens=8, trajectories=True) for name in names}
for name in names:
    observed = tracemark.generate(models[name], prompts[:4], tokens=8, trajectories=True)
    print(f"written by {name}, attributed to", [each.model for each in tracemark.attribute(observed, references)])
