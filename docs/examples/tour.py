"""Mark, attack, detect and attribute. Run `python tour.py`, or give it two other models: `tiny tiny_deep`."""

import sys

import tracemark

names = sys.argv[1:] or ["modernbert", "distilroberta"]
models = {name: tracemark.load_model(name) for name in names}
model, watermark = models[names[0]], tracemark.load_watermark("listmark", key="a secret")
prompts = [f"On day {day} of the journey, we" for day in range(1, 21)]

sampling = {"tokens": 64, "block": 32, "temperature": 1.0, "top_k": 50, "repeat_penalty": 1.0, "eos": "ban"}
watermarked = tracemark.generate(model, prompts[:4], watermark=watermark, **sampling)
unwatermarked = tracemark.generate(model, prompts[:4], **sampling)
attacked = tracemark.attack(watermarked, "delete", model, rate=0.2)
for kind, texts in {"marked": watermarked, "attacked": attacked, "unmarked": unwatermarked}.items():
    found = tracemark.detect(texts, watermark, model, fpr=0.01)
    print(f"{kind}: {sum(bool(each.watermarked) for each in found)} of {len(found)} flagged")

references = {name: tracemark.generate(models[name], prompts[4:], tokens=8, trajectories=True) for name in names}
for name in names:
    observed = tracemark.generate(models[name], prompts[:4], tokens=8, trajectories=True)
    print(f"written by {name}, attributed to", [each.model for each in tracemark.attribute(observed, references)])
