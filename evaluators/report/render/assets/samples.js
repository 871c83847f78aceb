// Answers with what a detector finds in them, and a replay of the order in which they were decoded.
const DETECTED_AT = 0.01, CLASSES = { "+": "for", "-": "against", 0: "idle" }, PROMPT_SHOWN = 60;
let replaying;

// The text before any attack is always offered, so that the reader can compare.
function testsOf(generation, wanted) {
  const chosen = state(), agrees = (test) => ["attack", "amount"].every((name) => !chosen.get(name) || test[name] === chosen.get(name));
  const isOf = (test) => (entry) => entry.method === test.watermark && (!chosen.get("detector") || entry.detector === test.detector);
  return generation.tests.filter((test) => wanted.asked.some(isOf(test)) && (!test.attack || agrees(test)));
}

// One that is just over the threshold is not rounded down to it.
function inShort(p, digits = 2) {
  const text = p < 0.001 ? p.toExponential(1) : p.toPrecision(digits);
  return p > DETECTED_AT && Number(text) <= DETECTED_AT ? inShort(p, digits + 1) : text;
}

function verdictOn(found, { message }, isControl) {
  if (!found) return "This answer was not tested by that detector.";
  if (!found.votes) return "This text is too short to score.";
  const count = (vote) => found.votes.split(vote).length - 1;
  const tally = `Tokens for the watermark: ${count("+")}; against it: ${count("-")}.`;
  if (found.p_value === undefined) return `${tally} This run kept no p-value for its samples.`;
  const isDetected = found.p_value <= DETECTED_AT, said = [
    `${isDetected ? "Detected" : "Not detected"}: p = ${inShort(found.p_value)}`
    + ` on ${counted(found.tokens_scored, "scored token")}, which is ${isDetected ? "at most" : "above"} ${DETECTED_AT}.`, tally,
  ];
  if (isDetected && isControl) said.push("The answer has no watermark, so this is a false positive.");
  if (isDetected && found.message !== undefined) said.push(`The detector reads the message ${found.message}.`);
  if (message !== null) said.push(`The answer was given the message ${message}.`);
  return said.join(" ");
}

// In an unwatermarked answer a span is noise, and is shown only if it makes a false positive.
const withoutNoise = (found, isControl) => (found && isControl && !(found.p_value <= DETECTED_AT) ? { ...found, span: null } : found);

function tokenKey(found, canReplay) {
  const item = (sample, text) => element("li", {}, sample, ` ${text}`), span = (className, text) => element("span", { className }, text);
  return element("ul", { className: "key" },
    item(span("prompt", "Grey text"), "is the prompt, which is not scored."),
    found?.span && item(element("mark", {}, "The boxed span"), "is where the detector finds most evidence of the watermark."),
    found?.true_span && item(span("true", "Bold text"), "is the answer itself, which the attack set among other text."),
    canReplay && item(span("masked", "\u00a0".repeat(6)), "A grey block is a token that is still masked at this step."),
    canReplay && item(span("new", "An outlined token"), "was unmasked at this step."));
}

// `done` is the number of steps taken, if the text is being replayed.
function tokenNodes(sample, found, done, last) {
  const within = (span, place) => span && span[0] <= place && place < span[1];
  const nodes = (found?.pieces ?? sample.pieces).map((piece, place) => {
    const step = found?.pieces ? -1 : sample.steps[place], isMasked = step >= done;
    const names = [isMasked ? "masked" : CLASSES[found?.votes[place] ?? 0], step === done - 1 && done < last && "new", within(found?.true_span, place) && "true"];
    return element("span", { className: names.filter(Boolean).join(" "), title: step < 0 ? "" : `unmasked at step ${step + 1}` }, piece);
  });
  const [start, end] = (done === last && found?.span) || [];
  return start === undefined ? nodes : [...nodes.slice(0, start), element("mark", {}, nodes.slice(start, end)), ...nodes.slice(end)];
}

// Returns the text, and the controls that replay it. An attacked text has none.
function answer(sample, found) {
  const last = Math.max(...sample.steps) + 1, canReplay = !found?.pieces;
  const slider = element("input", { id: "step", type: "range", autocomplete: "off", min: 0, max: last, value: (canReplay && state().get("step")) || last });
  const status = element("output"), text = element("p", { id: "answer", className: "text" });

  function draw() {
    text.replaceChildren(element("span", { className: "prompt" }, sample.prompt), ...tokenNodes(sample, found, Number(slider.value), last));
    status.value = `step ${slider.value} of ${last}`;
  }
  function replay() {
    clearInterval(replaying);
    amend({ step: "" });
    slider.value = 0;
    draw();
    replaying = setInterval(() => { slider.stepUp(); draw(); if (slider.value === slider.max) clearInterval(replaying); }, 120);
  }
  slider.oninput = () => { clearInterval(replaying); draw(); };
  slider.onchange = () => { amend({ step: slider.value }); drawNavigation(); };
  draw();
  const play = element("button", { id: "play", onclick: replay }, "Replay the decoding");
  return [text, canReplay && element("div", { className: "controls" }, play, element("label", {}, "Steps done ", slider), status)];
}

function samplesView(wanted) {
  const chosen = state(), isOffered = (each) => wanted.card(each) || (each.control && wanted.isPlaced(each) && testsOf(each, wanted).length);
  const offered = data.generations.filter(isOffered), generation = offered.find((each) => each.name === chosen.get("texts")) ?? offered[0];
  if (!generation) return [note("No samples match the filters.")];
  const tests = testsOf(generation, wanted), attack = chosen.get("attack") ?? data.leaderboards[chosen.get("leaderboard")]?.labels.attack;
  const test = tests.find((each) => each.title === chosen.get("test")) ?? tests.find((each) => each.attack && each.attack === attack) ?? tests[0];
  const which = Object.hasOwn(generation.samples, chosen.get("sample")) ? chosen.get("sample") : 0;
  const sample = generation.samples[which], found = withoutNoise(test?.found[which], generation.control), [text, replay] = answer(sample, found);
  const opening = (prompt) => ([...prompt].length > PROMPT_SHOWN ? `${[...prompt].slice(0, PROMPT_SHOWN).join("")}…` : prompt);
  const menus = element("div", { className: "controls" },
    menu("texts", "Answers", offered.map((each) => [each.name, each.title]), generation.name, { step: "" }),
    menu("sample", "Prompt", generation.samples.map((each, place) => [place, `${place + 1}. ${opening(each.prompt)}`]), which, { step: "" }),
    test && menu("test", "Tested by", tests.map((each) => [each.title, each.title]), test.title));
  const rest = data.generationsLeftOut > 0 && note(`The page has no room for ${counted(data.generationsLeftOut, "more set")} of answers or tests. Each run's samples.jsonl has its own.`);
  const verdict = test ? `Tested by ${test.title}. ${verdictOn(found, sample, generation.control)}` : "This is the answer as it was generated. No detector's result is stored for it.";
  const parts = [
    element("p", { id: "verdict" }, verdict, sample.verdict && ` As an answer to its task, it was graded: ${sample.verdict}.`), text, replay,
    element("div", { className: "note" }, found?.votes && document.getElementById("colours").content.cloneNode(true), tokenKey(found, Boolean(replay))),
    test && note("The verdict here compares the p-value with 1%. A table with a calibrated threshold can decide otherwise."),
  ];
  return [menus, element("div", { className: "tracemark" }, card(generation.title, parts, test?.terms ?? namesBehind({ leaderboards: [] }, generation.entries))), rest];
}
