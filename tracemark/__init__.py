"""The provenance of diffusion language models: which model wrote a text, and whether it carries a watermark.

    model, watermark = tracemark.load_model("modernbert"), tracemark.load_watermark("dgmark", key="a secret")
    answers = tracemark.generate(model, ["The river rose"], watermark=watermark)
    tracemark.detect(answers[0].text, watermark, model)

`__init__.pyi` lists the public names. Each is imported when it is first used, so importing this loads no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
