"""The generated reference is current, and leaves nothing out or unexplained."""

import re
from functools import cache
from typing import Annotated, Literal

import pytest
from omegaconf import OmegaConf
from pydantic import Field, PositiveInt

import tracemark
from docs.tools.keys import allowed, keys_of
from docs.tools.markdown import MISSING, table
from docs.tools.options import PRIMARY, groups, merged, options_of, read_option, read_yaml
from docs.tools.reference import FOLDER, PAGES
from tests.conftest import quick
from tracemark.evaluators.config.compose import Config, flatten

OPTIONS = [f"{group}={option.name}" for group in groups() if group != "metric" for option in options_of(group)]


@cache
def made(name):
    return PAGES[name]()


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_what_the_code_gives(name):
    assert (FOLDER / name).read_text(encoding="utf-8").splitlines() == made(name).splitlines(), "run `make reference`"


@pytest.mark.parametrize("name", PAGES)
def test_everything_has_a_meaning(name):
    fix = "give a class or field a docstring, an option an opening comment, and any other key a comment on its line"
    assert [line for line in made(name).splitlines() if MISSING in line] == [], fix


def test_every_public_name_has_an_entry():
    assert set(tracemark.__all__) <= set(re.findall(r"(?m)^(?:###|\|) `(\w+)`", made("python.md")))


@pytest.mark.parametrize(
    "choice", quick(OPTIONS, "model=llada21", "trainer=fsdp", "watermark=bands", "experiment=dgmark_table4")
)
def test_an_option_is_read_as_hydra_reads_it_and_all_its_keys_are_listed(choice):
    group, name = choice.split("=")
    composed = OmegaConf.to_container(Config.compose(["experiment=train", choice][group == "experiment" :]).composed)
    assert merged(read_yaml(PRIMARY).get(group, {}), read_option(group, name).node) == composed.get(group, {})

    listed = set(re.findall(r"(?m)^\| `\+?([\w.]+)` \|", made("config.md")))
    relays = {"sampling.order", "sampling.eos"}  # `generate` hands these to the `decoding` keys, which users set
    for key in flatten(composed).keys() - {"_target_", *relays}:
        parts = key.split(".")
        itself_and_its_mappings = {".".join(parts[:end]) for end in range(2, len(parts))} | {key}
        assert parts[-1] == "_target_" or itself_and_its_mappings & listed, key


def test_a_key_by_hand():
    node = {"_target_": "tracemark.Truncate"}
    (key,) = keys_of("attack", node)
    assert (key.path, key.default, key.values, key.written) == ("attack.tokens", "32", "integer > 0", False)
    assert key.meaning == "How many tokens are kept."
    unexplained, _ = keys_of("attack", node | {"new": [1, None]})
    assert (unexplained.default, unexplained.meaning) == ("[1, null]", "")


def test_types_and_cells_by_hand():
    assert allowed(PositiveInt | Literal["auto"] | None) == "integer > 0, `auto`, `null`"
    assert allowed(tuple[Annotated[float, Field(ge=0, lt=1)], ...]) == "list of number ≥ 0 and < 1"
    assert table(["a", "b"], [["`<|x|>`\ny", ""]]) == "| a |\n| --- |\n| <code>&lt;&#124;x&#124;></code> y |"
