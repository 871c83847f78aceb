"""Which edits of a user's code start a new stage."""

import ast
import sys
from functools import partial
from hashlib import sha256
from pathlib import Path

import pytest

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.plugins.loading import load_class
from tracemark.bench.store.stages import Store
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.order import Order
from tracemark.bench.watermarks.token_list import TokenList

FILES = {
    "mine.py": '''"""A rule."""
from tracemark import Rule, distinct_binomial
from near_a import shift as moved
SALT = 1
LEVEL = 0.5
TABLE = {}
TABLE["a"] = 10
def helper(x):
    return x + SALT + TABLE["a"]
def only_detection(x):
    return x * 20
class Mine(Rule):
    def shared(self, x):
        return helper(x) + moved(x) + 30
    def green(self, key, step, tokens):
        return self.shared(tokens) + 40
    def green_everywhere(self, key, step, log_probs):
        return 50
    def for_channel(self):
        return 60
    def cells(self, key, ids):
        return only_detection(self.shared(ids)) + 70
    def detectors(self):
        return [distinct_binomial(self.cells, LEVEL)]
''',
    "near_a.py": "import near_b\ndef shift(x):\n    return near_b.STEP + 80\ndef spare(x):\n    return 90\n",
    "near_b.py": "STEP = 100\n",
    "channel.py": """from tracemark import Channel, Steering
class Own(Channel):
    def steering(self, rule, key):
        self.steering and rule.for_channel() and rule.cells
        return Steering()
""",
    "other.py": "import near_c\nOther = 1\n",
    "near_c.py": "X = 1\n",
}
KEY = Key("any")
COMMON_PACKAGES = ("bench", "trainers", "evaluators")


@pytest.fixture(autouse=True)
def files(isolated):
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("near_a", "near_b", "near_c", *COMMON_PACKAGES):
            del sys.modules[name]


def edit(old, new):
    (file,) = (Path(name) for name in FILES if old in Path(name).read_text())
    file.write_text(file.read_text().replace(old, new))


def rule():
    return load_class(Path("mine.py").resolve(), "Mine")()


def identity(own_channel=False):
    channel = load_class(Path("channel.py").resolve(), "Own")() if own_channel else Order()
    return {"watermark": Watermark(name="mine", rule=rule(), channel=channel).identity(KEY)}


def stage(own_channel=False):
    return Store().stage("generate", identity(own_channel))


@pytest.mark.parametrize(
    ("old", "new", "decides"),
    [
        ("SALT = 1", "\n\nSALT = (1)  # a comment", False),
        ("A rule.", "My rule.", False),
        ("STEP = 100", "STEP = 100  # a comment", False),
        ("LEVEL = 0.5", "LEVEL = 0.4", False),
        ("* 20", "* 21", False),
        ("+ 70", "+ 71", False),
        ("return 90", "return 91", False),
        ("LEVEL)]", "LEVEL), new(Evidence)]\nfrom tracemark import Evidence\ndef new(x):\n    return x", False),
        ("SALT = 1", "SALT = 2", True),
        ("] = 10", "] = 11", True),
        ("x + SALT", "x - SALT", True),
        ("+ 30", "+ 31", True),
        ("+ 40", "+ 41", True),
        ("return 50", "return 51", True),
        ("+ 80", "+ 81", True),
        ("STEP = 100", "STEP = 101", True),
        ("shift as moved", "spare as moved", True),
    ],
)
def test_only_an_edit_that_can_change_the_texts_starts_a_new_stage(old, new, decides):
    before, row = stage().path, rule().identity()
    edit(old, new)
    assert (stage().path != before) == decides
    assert rule().identity() != row


@pytest.mark.parametrize("old", ["return 60", "+ 70", "* 20"])
def test_what_a_users_channel_calls_decides_the_texts(old):
    before = stage(own_channel=True).path
    edit(old, f"{old}0")
    assert stage(own_channel=True).path != before


@pytest.mark.parametrize("call", ["self.cells(key, tokens)", "getattr(self, 'cel' + 'ls')(key, tokens)"])
def test_detection_code_that_embedding_calls_decides_the_texts(call):
    edit("self.shared(tokens)", call)
    before = stage().path
    edit("* 20", "* 21")
    assert stage().path != before


def test_the_hash_does_not_depend_on_what_else_was_loaded(tmp_path, monkeypatch):
    alone = stage().path, rule().identity()
    (tmp_path / "copy").mkdir()
    monkeypatch.chdir("copy")
    for name, text in FILES.items():
        Path(name).write_text(text)
    load_class(Path("other.py").resolve(), "Other")
    assert (stage().path, rule().identity()) == alone


def test_an_edited_neighbour_is_run_as_it_is_hashed():
    assert rule().shared(0) == 11 + 180 + 30
    edit("STEP = 100", "STEP = 200")
    assert rule().shared(0) == 11 + 280 + 30


@pytest.mark.parametrize("has_init", [True, False], ids=["package", "bare folder"])
@pytest.mark.parametrize("package", COMMON_PACKAGES)
def test_a_package_of_the_users_with_one_of_our_folders_names_is_run_and_hashed(package, has_init, monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if not Path(each, package).is_dir()])  # our checkout
    Path(package).mkdir()
    if has_init:
        Path(package, "__init__.py").touch()
    Path(package, "steps.py").write_text("STEP = 300\n")
    edit("import near_b\n", f"from {package} import steps as near_b\n")
    before = stage().path
    assert rule().shared(0) == 11 + 380 + 30
    Path(package, "steps.py").write_text("STEP = 400\n")
    assert stage().path != before and rule().shared(0) == 11 + 480 + 30


@pytest.mark.parametrize("on_the_path", [False, True])
def test_loading_a_file_leaves_the_import_path_as_it_was(on_the_path, monkeypatch):
    if on_the_path:
        monkeypatch.syspath_prepend(Path.cwd().resolve())
    before = list(sys.path)
    rule()
    assert sys.path == before


def import_by_a_computed_name():
    edit("import near_b\n", "import importlib\nnear_b = importlib.import_module('near_' + 'b')\n")


@pytest.mark.parametrize("in_a_package", [False, True])
def test_a_module_that_is_imported_by_a_computed_name_counts(in_a_package):
    if in_a_package:
        Path("__init__.py").touch()
    import_by_a_computed_name()
    before = stage().path
    edit("STEP = 100", "STEP = 101")
    assert stage().path != before


def test_a_large_project_is_not_parsed_again_for_an_edit_to_one_file(monkeypatch):
    import_by_a_computed_name()
    for number in range(300):
        Path(f"module_{number}.py").write_text(f"def link_{number}():\n    return link_{number + 1}()\n")
    before, parsed = stage().path, []
    monkeypatch.setattr(ast, "parse", lambda code, *_, real=ast.parse, **__: parsed.append(code) or real(code))
    Path("module_7.py").write_text("ONLY_THIS = 7\n")
    assert stage().path != before and set(parsed) == {b"ONLY_THIS = 7\n"}


@pytest.mark.parametrize("others", [[], ["near_c.py"]], ids=["alone", "in a sweep"])
def test_a_stage_of_the_first_release_is_adopted_and_outlives_a_comment(others):
    if others:
        load_class(Path("other.py").resolve(), "Other")
    own, *beside = (sha256(FILES[name].encode()).hexdigest() for name in ("mine.py", "near_a.py", "near_b.py", *others))
    then = identity()
    then["watermark"]["rule"]["source"] = digest([["Mine", [f"tracemark_user_{own[:32]}", *beside]]])
    with (old := Store().stage("generate", then)).locked():
        assert old.path.name == digest(then) == stage().path.name
    edit("SALT = 1", "SALT = 1  # a comment")
    assert stage().path == old.path
    edit("SALT = 1", "SALT = 2")
    assert stage().path != old.path


def test_a_notebooks_class_covers_the_cells_that_it_uses():
    def source(code):
        cells = {"__name__": "a_notebook"}
        exec(code.replace("from near_a import shift as moved", "moved = abs"), cells)
        return cells["Mine"]().identity()["source"]

    code = FILES["mine.py"]
    versions = [code, code.replace("SALT = 1", "SALT = 2"), code.replace("x + SALT", "x - SALT")]
    assert source(code) == source(code) and len({source(each).forms[0] for each in versions}) == 3


def test_a_rule_that_wraps_another_covers_its_settings():
    edit("class Mine(Rule):", "class Mine(Rule):\n    inner: Rule")
    wrapper = load_class(Path("mine.py").resolve(), "Mine")
    assert wrapper(inner=TokenList(gamma=0.5)).identity() != wrapper(inner=TokenList(gamma=0.25)).identity()


def test_a_notebooks_steering_enters_the_store_by_its_code():
    def marked(line):
        cell = {"__name__": "a_notebook"}
        mine = f"class Mine(Steering):\n    def favour(self, step, candidates, shortfall):\n        {line}\n"
        exec(FILES["channel.py"].replace("return Steering()", "return made()") + mine, cell)
        cell["made"] = partial(cell["Mine"])  # hides the steering from the channel's own digest
        return Watermark(name="own", rule=rule(), channel=cell["Own"]()).identity(KEY)

    assert marked("return candidates % 2") == marked("return candidates % 2") != marked("return candidates % 3")


def test_detectors_that_ask_for_the_codec_get_it_and_keep_their_stage(tiny):
    before = stage().path
    edit("def detectors(self):", "def detectors(self, codec):")
    edit("[distinct_binomial(self.cells, LEVEL)]", "[Detector(f'of {codec.size}', None, None)]")
    edit("import Rule,", "import Detector, Rule,")
    watermark = Watermark(name="mine", rule=rule(), channel=Order())
    assert watermark.detector(codec=tiny.codec).name == f"of {tiny.codec.size}" and stage().path == before
    with pytest.raises(TracemarkError, match="mine's detectors need the tokenizer"):
        watermark.detector()


def test_a_rule_with_a_second_list_of_detectors_is_told_the_upgrade_step():
    edit("    def detectors(self):", "    def detectors_for(self, codec):\n        return []\n    def detectors(self):")
    with pytest.raises(TracemarkError, match=r"mine.py, line \d+: .* Rename it to detectors\(self, codec\)"):
        rule()
