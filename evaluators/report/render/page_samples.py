"""The answers that the page shows, each with what every detector found in it, before an attack and after."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.spans import pieces_in
from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.report.rank.names import told_apart
from tracemark.evaluators.report.rank.titles import detector_words, label_word, setting, situation
from tracemark.evaluators.report.render.glossary import named
from tracemark.evaluators.report.render.page_index import Json, PageIndex, Placed
from tracemark.evaluators.results.tables import grouped

MOST_TOKENS = 200_000  # of all answers, and again of all attacked ones; the runs' folders have the rest
VOTES_IN_A_TOKEN = 8  # take about as much of the page
VOTES = {1: "+", -1: "-", 0: "0"}
TESTED = ("watermark", "detector", "attack", "amount")
AS_STORED = ("p_value", "tokens_scored", "message", "pieces")
SETTING = ("model", "data", "task", "length", "temperature", "mode")


def generations(index: PageIndex) -> Json:
    by_name = defaultdict(list)
    for placed in index.placed:
        for result in placed.result.strengths or [placed.result]:
            if any("pieces" in line for line in result.samples):
                by_name[result.values["generation"]].append(placed._replace(result=result))
    titles = _titles([own[0] for own in by_name.values()])
    shown, left_out, tokens, tested_tokens = [], 0, 0, 0
    for (name, own), title in zip(by_name.items(), titles, strict=True):
        lines = [line for line in own[0].result.samples if "pieces" in line]
        tokens += sum(len(line["commit_step"]) + len(line["prompt"]) // 10 for line in lines)
        if tokens > MOST_TOKENS:
            left_out += 1
            continue
        tests = list[Json]()
        for test in _tests(name, lines, own, index):
            tested_tokens += sum(map(_size, filter(None, test["found"])))
            if tested_tokens <= MOST_TOKENS or not tests:
                tests.append(test)
            else:
                left_out += 1
        card = index.card(title, (each.leaderboard for each in own), (each.entry for each in own))
        about = {"name": name, "control": not any(each.entry.competes for each in own)}
        shown.append(card | about | {"samples": list(map(_sample, lines)), "tests": tests})
    return {"generations": sorted(shown, key=lambda each: each["control"]), "generationsLeftOut": left_out}


def _titles(firsts: Sequence[Placed]) -> list[str]:
    """Seeds and a method's settings are named only where they tell two sets of answers apart."""
    titles, settings = [], []
    for result, entry, _ in firsts:
        values = result.values
        strength = "" if values.get("strength") is None else f" at strength {values['strength']:g}"
        kind = "forged " if values["experiment"] == "forged" else ""
        labels = {name: values[name] for name in SETTING if values.get(name) is not None}
        titles.append(f"{kind}{entry.method_name}{strength}: {setting(labels)}".removesuffix(": "))
        how = {name: values.get(name) for name in ("decoding", "top_k", "n_seen")}
        settings.append(how | result.arm["method"] | result.arm["seeds"])
    return told_apart(titles, settings)


def _sample(line: Values) -> Json:
    return {"steps": line["commit_step"]} | {key: line.get(key) for key in ("prompt", "pieces", "verdict", "message")}


def _tests(name: str, lines: Sequence[Values], own: Sequence[Placed], index: PageIndex) -> list[Json]:
    """Of all the runs that have these answers. A sweep's jobs share one control, and each tests it in its own way."""
    entries = dict.fromkeys(each.entry for each in own)
    reruns = (each for entry in entries for result in entry.every_result for each in result.strengths or [result])
    by_run = {each.run.name: each for each in reruns if each.values.get("generation") == name}
    distinct: dict[str, tuple[Json, Values]] = {}
    for result in by_run.values():
        for tested, by_id in grouped(_detections(result), lambda pair: tuple(map(pair[1].get, TESTED))).items():
            found = {id_: _found(detection, pieces) for id_, detection, pieces in by_id}
            test = dict(zip(TESTED, tested, strict=True)) | {"found": [found.get(line["id"]) for line in lines]}
            settings = {"strength": by_id[0][1].get("strength"), "key": _key(result), "run": result.run.name}
            distinct.setdefault(digest(test), (test, settings))
    tests = sorted(distinct.values(), key=lambda pair: pair[0]["attack"] is not None)
    titles = [_test_title(test) for test, _ in tests]
    for key in ("strength", "key", "run"):
        titles = told_apart(titles, [{key: settings[key]} for _, settings in tests])
    return [_described(test, title, index) for (test, _), title in zip(tests, titles, strict=True)]


def _key(result: Result) -> str | None:
    return result.run.results["provenance"].get("key_fingerprint")


def _detections(result: Result) -> Iterator[tuple[str | int, Values, list[str]]]:
    """Each with the id and the pieces of its text.

    An early run kept only its tokens' colours. They are of its first detector, and are shown if it had one watermark.
    """
    rows = [row for row in result.run.results["rows"] if row.get("watermark") not in (None, "none")]
    rows = [row for row in rows if row.get("generation") == result.values["generation"]] or rows
    for line in result.samples:
        if "detections" in line:
            yield from ((line["id"], each, each.get("pieces", line["pieces"])) for each in line["detections"])
        elif line.get("marks") and len({row["watermark"] for row in rows}) == 1:
            found = {"watermark": rows[0]["watermark"], "detector": rows[0].get("detector"), "marks": line["marks"]}
            yield line["id"], found, line["pieces"]


def _found(detection: Values, pieces: list[str]) -> Json:
    found = {name: value for name, value in detection.items() if name in AS_STORED}
    found |= {name: pieces_in(detection[name], pieces) for name in ("span", "true_span") if detection.get(name)}
    return found | {"votes": "".join(VOTES[each] for each in detection["marks"] or ())}


def _size(found: Json) -> int:
    return len(found.get("pieces", ())) + len(found["votes"]) // VOTES_IN_A_TOKEN


def _test_title(test: Json) -> str:
    detector = detector_words(test["detector"]) if test["detector"] else "detector"
    when = situation({"attack": test["attack"] or "none", "amount": test["amount"]})
    return f"{test['watermark']}'s {detector}, {when}"


def _described(test: Json, title: str, index: PageIndex) -> Json:
    terms = (
        named("watermark", test["watermark"]) | named("detector", test["detector"]) | named("attack", test["attack"])
    )
    amount = None if test["amount"] is None else label_word("amount", test["amount"])
    detector = label_word("detector", test["detector"])
    return test | {"title": title, "detector": detector, "amount": amount, "terms": index.terms(terms)}
