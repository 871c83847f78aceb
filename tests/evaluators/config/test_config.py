import pytest
from omegaconf import OmegaConf

from tracemark.evaluators.config.general import General
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF

SWEEPING = ("sweeps", "multirun", "launcher")  # tested where they run
FILES = [file for file in CONF.glob("*/[!_]*.yaml") if file.parent.name not in SWEEPING]
OPTIONS = sorted(f"{file.parent.name}={file.stem}" for file in FILES if file.parent.name != "metric")  # it is no group
NEEDS = {
    "attack=file": ["attack.path=r.csv"],
    "experiment=corpus": ["data.path=p.csv"],
    "data=file": ["data.path=p.csv"],
    "watermark=bestof": ["sampling=top3"],
    "watermark=gumbel": ["sampling=top3"],
    "watermark=racemark": ["sampling=top3"],
    "watermark=synthid": ["sampling=top3"],
    "scenario=custom": ["scenario.models=[tiny,tiny_deep]"],
}


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_composes_and_builds(option):
    config = RunConfig.compose([option, *NEEDS.get(option, [])])
    config.check()
    group, _, name = option.partition("=")
    built = config.group("experiment").name if group == "experiment" else config.values[group].get("name", name)
    assert built == name or group == "logger"


@pytest.mark.parametrize("file", sorted(CONF.glob("experiment/*.yaml")), ids=lambda file: file.stem)
def test_experiments_choose_groups_but_set_no_key_inside_one(file):
    """Such a key would beat the group that the user chose on the command line."""
    keys = set(OmegaConf.load(file))
    assert keys <= {"defaults", "experiment", *General.model_fields} or "_target_" in keys


def test_the_command_line_beats_experiments_and_their_arms():
    config = RunConfig.compose(["experiment=watermark", "model=tiny", "length=t32_b16", "decoding=margin"])
    assert (config.model.name, config.length.label, config.decoding.order) == ("tiny", "t32_b16", "margin")
    arm = PointComposer(config).point(["model=modernbert", "length.tokens=8", "seed=4"])
    assert (arm.model.name, arm.length.tokens, arm.general.seed) == ("tiny", 32, 4)


def test_a_study_is_at_the_papers_scale_unless_one_override_says_otherwise():
    paper, cpu = (RunConfig.compose(["experiment=attribution_confusion", *extra]) for extra in ([], ["scale=cpu"]))
    assert (paper.scenario.models, paper.data.limit, paper.recipe.epochs) == (("llada", "dream"), 2242, 20)
    assert (cpu.scenario.models, cpu.data.limit, cpu.data.prompt_tokens) == (("distilroberta", "modernbert"), 128, 32)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=lada", "Could not find 'model/lada'"),
        ("strength=2", "did you mean watermark.strength"),
        ("decoding.temprature=1", "decoding.temprature'. There is no such key"),
        ("+decoding.heat=1", "decoding.heat is not a setting"),
        ("decoding.temperature=-1", "decoding.temperature=-1: Input should be greater than or equal to 0"),
        ("decoding.temperature=nan", "finite"),
        ("length.tokens=many", "length.tokens=many: Input should be a valid integer"),
        ("length.steps=1", "3 blocks need at least 3 steps"),
        ("effects.alpha=high", "effects.alpha=high"),
        ("batch_size=0", "batch_size=0"),
        ("protocol=best", "'disjoint' or 'paper'"),
        ("data=file", "data.path has no default"),
        ("data.shares=[1,1,1,1]", "add up to 1"),
        ("scenario=cma scenario.models=[tiny]", "two candidates or more"),
        ("scenario=cma scenario.models=[tiny,tinny]", "'tinny' is not a folder"),
        ("experiment=watermark detector=best", "Choose from per_key, z"),
        ("watermark=dgmark watermark.lookahead=3 length.steps=4", "one token per step"),
        ("feature=summaries attribution=gta_row", "no rows or columns"),
        ("experiment=attribution_pooling scenario=multi", "two candidates"),
        ("experiment=watermark watermark=gumbel decoding.temperature=0", "greedy decoding has none"),
        ("experiment=watermark watermark=gumbel decoding.top_k=1", "greedy decoding has none"),
        ("experiment=watermark watermark=kgw watermark.strength=null", "strength=None"),
        ("experiment=attribution attack=delete", "applies no attack"),
        ("experiment=tasks data=gsm8k", "Leave out data="),
        ("experiment=generate task=gsm8k", "Leave out task="),
        ("model._target_=os.system", "must name a subclass"),
        ("experiment=attribution mode=dual", "a trajectory needs"),
        ("experiment=watermark mode=parallel watermark.lookahead=3", "one token per step"),
        ("experiment=generate mode=parallel length.steps=8", "decides the number of steps"),
        ("attack._target_=tracemark.DDM", "subclass of Attack"),
        ("experiment=speed experiment.only=[fast]", "experiment.only names fast"),
        ("device=abacus", "device=abacus is not usable"),
        ("seed=1,2", "multirun"),
        ("seed=[", "no viable alternative"),
        ("-m --cfg job", "Only one of"),
    ],
)
def test_bad_settings_get_one_line_before_any_weights_load(command, monkeypatch, overrides, message):
    monkeypatch.setattr("tracemark.bench.models.hub.locate", lambda *_: pytest.fail("a model was looked up"))
    reply = command("run", "logger=none", *overrides.split())
    assert message in reply.error
    assert reply.err.splitlines() == [reply.error]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.limit=99999", "Lower data.limit"),
        ("data.reference_limit=1", "needs 2 references"),
        ("scenario=cca trainer.max_steps=1", "two checkpoints"),
        ("data.subset=prose data.limit=4", "needs answers"),
        ("length.tokens=1024", "leave no room"),
        ("protocol=paper data.limit=100", "fine-tuned on 64"),
        ("model.path=/no/such/folder", "is not a folder"),
    ],
)
def test_what_the_data_cannot_support_stops_the_job_before_training(command, tmp_path, overrides, message):
    assert message in command("run", "experiment=attribution", "model=tiny", "logger=none", *overrides.split()).error
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("override", ["length.block=1", "length.steps=2", "watermark.strength=0", "length.steps=3"])
def test_a_setting_that_turns_the_mark_off_gets_a_warning(override, caplog):
    RunConfig.compose(["experiment=watermark", override]).check()
    assert ("will leave no watermark" in caplog.text) == (override != "length.steps=3")


def test_one_list_of_models_serves_every_scenario():
    listed = RunConfig.compose(["experiment=attribution", "scenario.models=[tiny_deep,tiny]"])
    names = [
        [model.name for model in PointComposer(listed).point([f"scenario={name}"]).scenario_models]
        for name in ("ira", "cma")
    ]
    assert names == [["tiny_deep"], ["tiny_deep", "tiny"]]


def test_an_unknown_command_lists_the_known_ones(command):
    assert "attribute, check, detect, device, download, leaderboard, report, run, store" in command("train").error


def test_help_lists_the_users_options_and_nothing_that_is_no_option(command, tmp_path):
    (tmp_path / "mode").mkdir()
    for name in ("mine", "_shared"):
        (tmp_path / "mode" / f"{name}.yaml").touch()
    said = command("run", "--config-dir", tmp_path, "--help").out
    assert "\nmode: dual, dual_parallel, exact, mine, parallel, prefix\n" in said
    assert "_stand_in" not in said
    assert "sweeps:" not in said


def test_dmarks_rule_still_takes_another_channel():
    swapped = RunConfig.compose(
        ["watermark=dmark", "watermark.channel._target_=tracemark.Order", "~watermark.channel.order_by"]
    )
    assert swapped.watermark.channel.kind == "order"
