// Answers with each token's evidence, and a replay of the order in which they were decoded.
let replaying;

function samplesView(wanted) {
  const offered = data.generations.filter((each) => wanted.card(each) || each.name === state().get("texts"));
  const generation = offered.find((each) => each.name === state().get("texts")) ?? offered[0];
  if (!generation) return [note("No samples match the filters.")];
  const which = state().get("sample") in generation.samples ? state().get("sample") : 0;
  const { prompt, pieces, marks, commit_step: steps, verdict } = generation.samples[which], last = Math.max(...steps) + 1;
  const slider = element("input", { id: "step", type: "range", min: 0, max: last, value: state().get("step") ?? last });
  const status = element("output"), text = element("p", { id: "answer", className: "text" });

  function draw() {
    const done = Number(slider.value);
    const tokens = pieces.map((piece, place) => {
      const evidence = steps[place] >= done ? "masked" : ["against", "idle", "for"][(marks?.[place] ?? 0) + 1];
      const fresh = steps[place] === done - 1 && done < last ? " new" : "";
      return element("span", { className: evidence + fresh, title: `step ${steps[place] + 1}` }, piece);
    });
    text.replaceChildren(element("span", { className: "prompt" }, prompt), ...tokens);
    status.value = `step ${done} of ${last}${verdict ? `; verdict: ${verdict}` : ""}`;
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

  const controls = element("div", { className: "controls" },
    menu("texts", "Texts", offered.map((each) => [each.name, each.title]), generation.name, { step: "" }),
    menu("sample", "Prompt", generation.samples.map((each, place) => [place, `${each.id}`]), which, { step: "" }),
    element("button", { id: "play", onclick: replay }, "Replay"), element("label", {}, "Steps done ", slider), status);
  const colours = marks && document.getElementById("colours").content.cloneNode(true);
  const rest = data.generationsLeftOut ? ` The page has no room for ${data.generationsLeftOut} more sets; each run's samples.jsonl has its own.` : "";
  const about = note(`Answers as generated, before any attack. The grey prompt is not scored.${rest}`);
  return [about, controls, element("div", { className: "tracemark" }, colours, element("h3", {}, generation.title), text)];
}
