// Charts are drawn as they come near the screen, or before printing: a large sweep has hundreds.
const CAN_ZOOM = !matchMedia("(any-pointer: coarse)").matches; // under a finger, dragging must scroll the page
const TOOLBAR = { displaylogo: false, displayModeBar: CAN_ZOOM && "hover", modeBarButtons: [["resetScale2d"]], responsive: true };
const PLOT_HEIGHT = 340, MARGIN = { t: 22, r: 10, l: 55, b: 50 }, MARKER = 8, RING = 6, MOST_RINGS = 3;
const GUIDES = { chance: { color: "#aaa", dash: "solid" }, unwatermarked: { color: "#777", dash: "solid" }, budget: { color: "#777", dash: "dot" } };
const waiting = new Map();
const watcher = new IntersectionObserver((changes) => changes.forEach((change) => change.isIntersecting && drawPlot(change.target)), { rootMargin: "200px" });
addEventListener("beforeprint", () => [...waiting.keys()].forEach(drawPlot));

function drawPlot(node) {
  watcher.unobserve(node);
  if (waiting.has(node)) Plotly.newPlot(node, ...waiting.get(node), TOOLBAR);
  waiting.delete(node);
}

function forgetPlots() {
  watcher.disconnect();
  waiting.clear();
  document.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
}

// Plotly reads a little HTML in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const wrapped = (text, most) => text.match(new RegExp(`.{1,${most}}(\\s|$)|.{1,${most}}`, "gu")).map(plain).join("<br>");

function plot(traces, x, y, shapes = []) {
  const axis = ({ title, ...more }) => ({ title: { text: wrapped(title, 46), font: { size: 12 }, standoff: 6 }, zeroline: false, automargin: true, fixedrange: !CAN_ZOOM, ...more });
  const layout = { height: PLOT_HEIGHT, margin: MARGIN, showlegend: false, dragmode: CAN_ZOOM && "zoom", xaxis: axis(x), yaxis: axis(y), shapes };
  const node = element("div", { className: "plot", role: "figure", ariaLabel: `${y.title}, against ${x.title}`, style: `height: ${PLOT_HEIGHT}px` });
  waiting.set(node, [traces, layout]);
  watcher.observe(node);
  return node;
}

// With only the points of the entries that are wanted. A curve has one entry for all its points.
function keptPoints(series, wanted) {
  const keeps = (_, place) => wanted.entry(series.entries[place] ?? series.entries[0]);
  const columns = ["x", "y", "low", "high", "x_low", "x_high", "hollow", "covered"].filter((name) => series[name]);
  return { ...series, ...Object.fromEntries(columns.map((name) => [name, series[name].filter(keeps)])), entries: series.entries.filter(wanted.entry) };
}

const bars = (values, low, high) => ({ array: high.map((v, i) => v - values[i]), arrayminus: low.map((v, i) => values[i] - v), thickness: 0.7, width: 0 });

function marker({ x, hollow, covered, low, style: { color, symbol } }) {
  const rings = x.map((_, place) => Math.min(covered?.[place] ?? 0, MOST_RINGS));
  const isOpen = (place) => rings[place] || (hollow ? hollow[place] : symbol.endsWith("-open"));
  const symbols = x.map((_, place) => symbol.replace("-open", "") + (isOpen(place) ? "-open" : ""));
  return { color, symbol: symbols, size: rings.map((count) => MARKER + RING * count), opacity: 1, line: { width: 1.3, color }, maxdisplayed: low ? 0 : 7 };
}

// The points, after a curve's band and fit. `shift` moves them sideways, and hovering gives their true place.
function traces(series, shift, ticks) {
  const { name, x, y, band, style: { color, dash, symbol } } = series, line = { color, dash, width: 1.7 };
  const points = {
    type: "scatter", mode: band ? "markers" : symbol ? "lines+markers" : "lines", name: plain(name), x: x.map((each) => each + shift), y, line,
    text: x.map((each, place) => `${wrapped(name, 40)}<br>${plain(ticks.get(each) ?? each.toPrecision(3))}, ${y[place].toPrecision(3)}`), hoverinfo: "text",
    ...(symbol && { marker: marker(series) }),
    ...(series.low && { error_y: { color, ...bars(y, series.low, series.high) } }),
    ...(series.x_low && { error_x: { color, ...bars(x, series.x_low, series.x_high) } }),
  };
  if (!band) return [points];
  const quiet = { type: "scatter", mode: "lines", showlegend: false, hoverinfo: "skip" };
  const outline = { x: [...band.x, ...band.x.toReversed()], y: [...band.high, ...band.low.toReversed()] };
  return [{ ...quiet, ...outline, fill: "toself", fillcolor: color, opacity: series.shading, line: { width: 0 } }, { ...quiet, x: band.x, y: band.y, line }, points];
}

function xAxis({ x: title, logX, range, ticks }) {
  if (logX) return { title, type: "log", range: range.map(Math.log10), minorloglabels: "complete", ...(range[1] / range[0] > 5 && { dtick: range[1] / range[0] > 200 ? 1 : "D2" }) };
  return { title, range, ...(ticks?.length && { tickvals: ticks.map(([place]) => place), ticktext: ticks.map(([, name]) => plain(name)) }) };
}

function linePlot(chart, shown) {
  const step = chart.room ? Math.min(chart.room[0], chart.room[1] / shown.length) : 0, ticks = new Map(chart.ticks);
  const shading = Math.min(0.15, 0.8 / shown.length); // many bands would hide the lines
  const drawn = shown.flatMap((series, place) => traces({ ...series, shading }, step * (place - (shown.length - 1) / 2), ticks));
  if (chart.chance) drawn.unshift({ type: "scatter", mode: "lines", name: "chance", x: chart.chance[0], y: chart.chance[1], line: { ...GUIDES.chance, width: 1 }, hoverinfo: "skip" });
  const upright = (name) => (x, place) => ({ type: "line", name, showlegend: !place, x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { ...GUIDES[name], width: 1.2 } });
  const shapes = [...(chart.unwatermarked === null ? [] : [chart.unwatermarked]).map(upright("unwatermarked")), ...chart.budgets.map(upright("budget"))];
  const y = ["roc", "curves"].includes(chart.section) && { range: [-0.03, 1.04] };
  return plot(drawn, xAxis(chart), { title: chart.y, ...y }, shapes);
}

// Each method's name is a button for the method filter. Those that the filter hides stay, so that they can be added.
function legend(chart, id, shown, offered) {
  const entryOf = (series) => data.entries[series.entries[0]], methods = shown.map((series) => entryOf(series).method);
  const lines = shown.map((series, place) => {
    const { method, control } = entryOf(series), style = { ...series.style, ...(series.hollow && { symbol: series.style.symbol.replace("-open", "") }) };
    const parts = [swatch(style, (series.band ?? series).x.length > 1), series.name];
    return control ? element("span", {}, parts) : methodButton(method, `${id}-${method}${methods.indexOf(method) < place ? place : ""}`, ...parts);
  });
  const has = { chance: chart.chance, unwatermarked: chart.unwatermarked !== null, budget: chart.budgets.length };
  const guides = Object.keys(GUIDES).filter((name) => has[name]).map((name) => element("span", {}, swatch(GUIDES[name]), name));
  const hidden = unique(offered.map((series) => entryOf(series).method)).filter((method) => !methods.includes(method)).sort(inOrder);
  const others = hidden.map((method) => methodButton(method, `${id}-${method}`, method));
  return [element("div", { className: "legend" }, lines, guides), others.length > 0 && element("div", { className: "methods" }, "Add ", others)];
}

// The file has Plotly's own legend, beside the plot.
function savePlot(node, filename) {
  drawPlot(node);
  const height = Math.max(PLOT_HEIGHT, 60 + 20 * (node.data.filter((each) => each.name).length + 2));
  const layout = { ...node.layout, height, showlegend: true };
  Plotly.downloadImage({ data: node.data, layout }, { format: "svg", filename, width: 900, height });
}

function lineCard(chart, id, wanted, anyMethod) {
  const kept = (by) => chart.series.map((series) => keptPoints(series, by)).filter(({ x }) => x.length);
  const shown = kept(wanted), entries = shown.flatMap((series) => series.entries), node = linePlot(chart, shown);
  const asked = data.entries.flatMap((_, number) => (wanted.entry(number) ? [number] : []));
  const notes = [...notesOn(chart.notes, asked), ...(chart.shifted && shown.length > 1 ? [chart.shifted] : [])];
  const onclick = () => savePlot(node, fileName(chart.file, shown.length < chart.series.length && entries));
  const save = element("div", { className: "controls" }, element("button", { onclick }, "Save as SVG"));
  const parts = [note(chart.title), node, ...legend(chart, id, shown, kept(anyMethod)), note(notes.join(" ")), save];
  return card(chart.heading, parts, namesBehind(chart, entries), `${chart.x} ${chart.y}`);
}

function matrixCard(matrix) {
  const { section, title, values: z, names } = matrix, terms = namesBehind(matrix, matrix.entries);
  if (section === "heatmap") {
    const map = { type: "heatmap", z, zmin: -data.colourLimit, zmax: data.colourLimit, colorscale: "Cividis" };
    const about = note("The mean over one candidate's known responses, at each step and position. All heat maps have the same colour scale.");
    return card("Heat map", [note(title), plot([map], { title: "position" }, { title: "step", autorange: "reversed" }), about], terms);
  }
  const shares = { type: "heatmap", z, zmin: 0, zmax: 1, colorscale: [[0, "#f7fbff"], [1, "#08519c"]], texttemplate: "%{z:.2f}" };
  const ticks = { tickvals: [...names.keys()], ticktext: names.map(plain) };
  const node = plot([shares], { title: "attributed to", ...ticks }, { title: "written by", ...ticks, autorange: "reversed" });
  return card("Confusion matrix", [note(title), node, note(matrix.note)], terms);
}
