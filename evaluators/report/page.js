"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"];
const filtered = []; // {node, labels}: what the filters show and hide

// Strings among the children become text nodes, so nothing from a run is ever parsed as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Plotly reads a little HTML in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const note = (text) => element("p", { className: "note" }, text);

function section(id, title, ...children) {
  document.querySelector("nav").append(element("a", { href: `#${id}` }, title), " ");
  document.querySelector("main").append(element("section", { id }, element("h2", {}, title), ...children));
}

function cell(text) {
  const parts = /^(-?[\d.]+) (\[-?[\d.]+, -?[\d.]+\])( ≈)?$/.exec(text);
  return parts ? element("td", {}, parts[1], " ", element("small", {}, parts[2]), parts[3] ?? "") : element("td", {}, text);
}

function table(sheet) {
  const rows = sheet.rows.map((row, index) => ({
    node: element("tr", {}, ...row.map(cell)),
    order: sheet.order?.[index] ?? row.map((text) => (text === "" ? null : isNaN(text) ? text : Number(text))),
  }));
  const body = element("tbody", {}, ...rows.map((row) => row.node));
  const heads = sheet.header.map((title, column) => element("th", {}, element("button", { onclick: () => sort(column) }, title)));
  function sort(column) {
    const sign = heads[column].ariaSort === "ascending" ? -1 : 1;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort(({ order: { [column]: a } }, { order: { [column]: b } }) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : `${a}`.localeCompare(b, "en", { numeric: true }));
    });
    body.append(...rows.map((row) => row.node));
  }
  return element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body));
}

function card(title, labels, ...children) {
  const node = element("article", {}, element("h3", {}, title), ...children);
  if (labels) filtered.push({ node, labels });
  return node;
}

// A chart is drawn when it first comes near the screen: a large sweep has hundreds.
const waiting = new Map();
const watcher = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    watcher.unobserve(target);
    Plotly.newPlot(target, ...waiting.get(target), { responsive: true, displaylogo: false, toImageButtonOptions: { format: "svg" } });
  }
}, { rootMargin: "300px" });

function plot(traces, x, y, axes = {}) {
  const node = element("div", { className: "plot" });
  const axis = (text, more) => ({ title: { text: plain(text) }, automargin: true, zeroline: false, ...more });
  const legend = { font: { size: 10 } };
  waiting.set(node, [traces, { margin: { t: 24, r: 10 }, showlegend: true, legend, xaxis: axis(x, axes.x), yaxis: axis(y, axes.y) }]);
  watcher.observe(node);
  return node;
}

function lineChart(chart) {
  const traces = chart.series.map(({ name, x, y, low, high, style }) => ({
    name: plain(name), x, y, type: "scatter", mode: low ? "lines+markers" : "lines",
    line: { color: COLOURS[style % 10], dash: ["solid", "dash", "dot"][Math.floor(style / 10) % 3] },
    hoverlabel: { namelength: -1 },
    error_y: low && { array: high.map((v, i) => v - y[i]), arrayminus: low.map((v, i) => y[i] - v), thickness: 0.7, width: 2 },
  }));
  return card(chart.title, chart.labels, plot(traces, chart.x, chart.y));
}

function matrixChart({ kind, title, values, names }) {
  if (kind === "heatmap") {
    const trace = { type: "heatmap", z: values, zmid: 0, colorscale: "RdBu" };
    return card(title, null, plot([trace], "position", "step", { y: { autorange: "reversed" } }));
  }
  const trace = { type: "heatmap", z: values, zmin: 0, zmax: 1, colorscale: [[0, "#f7fbff"], [1, "#08519c"]], texttemplate: "%{z:.2f}" };
  const ticks = { tickvals: names.map((_, index) => index), ticktext: names.map(plain) };
  return card(title, null, plot([trace], "attributed to", "written by", { x: ticks, y: { ...ticks, autorange: "reversed" } }));
}

function viewer() {
  const options = (texts) => texts.map((text, index) => element("option", { value: index }, text));
  const generation = element("select", { id: "generation", ariaLabel: "Texts" }, ...options(data.generations.map((each) => each.title)));
  const which = element("select", { id: "which", ariaLabel: "Sample" });
  const step = element("input", { id: "step", type: "range", min: 0, ariaLabel: "Steps done" });
  const play = element("button", { id: "play" }, "Replay");
  const status = element("span"), text = element("p", { id: "sample" });
  const sample = () => data.generations[generation.value].samples[which.value];
  let timer;
  function draw() {
    const { prompt, pieces, marks, commit_step: steps, verdict } = sample(), done = Number(step.value);
    const tokens = pieces.map((piece, index) => {
      const colour = steps[index] >= done ? "masked" : ["against", "idle", "for"][(marks?.[index] ?? 0) + 1];
      const fresh = steps[index] === done - 1 && done < step.max ? " new" : "";
      return element("span", { className: colour + fresh, title: `step ${steps[index] + 1}` }, piece);
    });
    text.replaceChildren(element("span", { className: "prompt" }, prompt), ...tokens);
    status.textContent = `step ${done} of ${step.max}` + (verdict ? `; verdict: ${verdict}` : "");
  }
  which.onchange = () => {
    clearInterval(timer);
    step.max = Math.max(...sample().commit_step) + 1;
    step.value = step.max;
    draw();
  };
  generation.onchange = () => {
    const kept = which.value || 0, samples = data.generations[generation.value].samples;
    which.replaceChildren(...options(samples.map((each) => `${each.id}`)));
    which.value = Math.min(kept, samples.length - 1);
    which.onchange();
  };
  step.oninput = () => { clearInterval(timer); draw(); };
  play.onclick = () => {
    clearInterval(timer);
    step.value = 0;
    draw();
    timer = setInterval(() => { step.stepUp(); draw(); if (step.value === step.max) clearInterval(timer); }, 120);
  };
  generation.onchange();
  const about = "Green tokens count for the mark and red ones against it, as generated, before any attack. The grey prompt is not scored.";
  return [note(about), element("div", { className: "controls" }, generation, which, play, step, status), text];
}

function filters() {
  const search = element("input", { id: "search", type: "search", placeholder: "Filter methods", ariaLabel: "Filter methods" });
  const menus = [...new Set(filtered.flatMap(({ labels }) => Object.keys(labels)))].flatMap((name) => {
    const values = [...new Set(filtered.filter(({ labels }) => name in labels).map(({ labels }) => `${labels[name]}`))];
    const choices = values.map((value) => element("option", { value }, value));
    return values.length > 1 ? [element("select", { name }, element("option", { value: "" }, "all"), ...choices)] : [];
  });
  const bar = document.getElementById("filters");
  bar.append(search, ...menus.map((menu) => element("label", {}, `${menu.name} `, menu)));
  bar.oninput = () => {
    const words = search.value.toLowerCase();
    for (const { node, labels } of filtered) {
      const rows = [...node.querySelectorAll("tbody tr")];
      rows.forEach((row) => { row.hidden = !row.textContent.toLowerCase().includes(words); });
      const other = menus.some((menu) => menu.value && `${labels[menu.name]}` !== menu.value);
      node.hidden = other || (rows.length > 0 && rows.every((row) => row.hidden));
    }
  };
}

const { boards, problems, published } = data.sheets;
if (problems.length) section("problems", `Failed or missing jobs (${problems[0].rows.length})`, table(problems[0]));
section("boards", "Leaderboards", note(`From ${data.runs} runs. Only rows with the same conditions share a table. ${data.legend}`),
  ...boards.map((sheet) => card(sheet.title, sheet.labels, note(sheet.note), table(sheet))));
const grid = (cards) => element("div", { className: "grid" }, ...cards);
for (const [id, title] of Object.entries({ quality: "TPR and quality", attacks: "Attack strength", ablations: "Ablations", roc: "ROC" })) {
  const own = data.charts.filter((chart) => chart.section === id);
  if (own.length) section(id, title, grid(own.map(lineChart)));
}
for (const [id, title] of Object.entries({ heatmap: "Heat maps", confusion: "Confusion" })) {
  const own = data.matrices.filter((matrix) => matrix.kind === id);
  if (own.length) section(id, title, grid(own.map(matrixChart)));
}
if (data.generations.length) section("samples", "Samples", ...viewer());
if (published.length) {
  section("published", "Published figures", note("The papers' own, on 8B models. They were not measured here, and are never ranked with the rows above."),
    ...published.map((sheet) => element("details", {}, element("summary", {}, sheet.title), table(sheet))));
}
filters();
