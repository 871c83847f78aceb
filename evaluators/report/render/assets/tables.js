// A table as the reader has filtered and sorted it, and where each row came from.
const cellOf = ([text, bounds = "", sign = "", bold = false, value = null, low = null, high = null]) => ({ text, bounds, sign, bold, value, low, high });
const isControl = (row) => row.behind.some((number) => data.entries[number].control);
const WHOLE_TABLE = "Ranks, bold figures and significance are those of the whole table, before filtering.";

// A margin is over the next ranked row that is shown. `pair` names it where that is not the row's neighbour.
function withMargins(table, rows) {
  const ranked = rows.filter((row) => data.entries[row.behind[0]].ranked);
  ranked.forEach((row, place) => {
    const next = ranked[place + 1];
    if (next?.place === row.place + 1) return;
    row.pair = `${row.place} ${next?.place}`;
    row.cells[table.marginColumn] = cellOf(table.margins[row.pair] ?? [""]);
  });
}

// Numbers come before words, and words before blanks, in either direction.
function sortKey({ text, value }, isName) {
  const number = value ?? (isName ? NaN : parseFloat(text.replace(/^(above|below) /, "")));
  return isNaN(number) ? { kind: ["", "–"].includes(text) ? 2 : 1, number: 0, text } : { kind: 0, number, text: "" };
}

function currentView(table, id, wanted) {
  const form = state().get("columns") === "all" ? "all" : "main";
  const columns = [...table.header.keys()].filter((column) => form === "all" || !table.details.includes(table.header[column]));
  const every = table.rows.map((cells, place) => ({ place, cells: cells.map(cellOf), behind: table.behind[place] ?? [] }));
  const rows = every.filter((row) => !row.behind.length || row.behind.some(wanted.entry));
  if (table.marginColumn !== null) withMargins(table, rows);
  const [, down, by] = /^(-?)(\d+)$/.exec(state().get(`sort-${id}`)) ?? [];
  if (by in table.header) {
    const key = (row) => sortKey(row.cells[by], table.header[by] === "Method");
    const compare = (a, b) => a.kind - b.kind || (down ? -1 : 1) * (a.number - b.number || inOrder(a.text, b.text));
    rows.sort((a, b) => isControl(a) - isControl(b) || compare(key(a), key(b)));
  }
  const isCut = rows.length < every.length, shown = rows.flatMap((row) => row.behind);
  return { table, id, form, columns, rows, shown, isCut, by: Number(by), down };
}

// Two paragraphs: on the figures, and on the signs.
function tableNotes({ table, form, rows, shown, isCut }, kind = "text") {
  const isRanked = rows.some((row) => row.behind.some((number) => data.entries[number].ranked));
  const { notes, legend } = table.forms[form];
  return [[...notesOn(notes, shown, kind), ...(isCut && isRanked ? [WHOLE_TABLE] : [])].join(" "), legend[kind]];
}

function cellNode({ text, bounds, sign, bold, value }, title) {
  if (title === "Method") return element("th", { scope: "row" }, text);
  const figure = element(value === null ? "div" : "span", {}, bold ? element("b", {}, text) : text, sign && ` ${sign}`);
  return element("td", { title, className: text ? "" : "blank" }, figure, bounds && [" ", element("small", {}, bounds)]);
}

function source(numbers) {
  const entries = numbers.map((number) => data.entries[number]);
  const runs = unique(entries.flatMap((entry) => entry.runs.map((number) => data.runs[number])));
  const texts = data.generations.find((each) => each.name === entries[0].texts);
  return [definitions([
    ["Counts", sampleSizes(numbers) || "none"],
    ["Key fingerprints", unique(entries.map((entry) => entry.keys)).filter(Boolean).join("; ") || "no key"],
    ["Commit", unique(runs.map((run) => run.commit)).join("; ")],
    ...runs.map((run) => [`Run ${run.name}`, element("code", {}, run.command ?? "Its folder does not record its command.")]),
  ]), texts && link("Read its samples", { view: "samples", texts: texts.name, test: "", sample: "", step: "" })];
}

function tableNode({ table, id, form, columns, rows, by, down }) {
  const sourced = table.behind.length > 0, wide = (className, ...children) => element("tr", { className }, element("td", { colSpan: columns.length + 1 }, ...children));
  const heads = columns.map((column) => {
    const onclick = () => go({ [`sort-${id}`]: column === by && !down ? `-${column}` : column });
    const ariaSort = column === by ? (down ? "descending" : "ascending") : null;
    return element("th", { scope: "col", ariaSort }, element("button", { id: `${id}-by-${column}`, onclick }, table.header[column] || "·"));
  });
  const body = rows.flatMap((row, place) => {
    const name = `${id}-${row.place}`, open = state().get("source") === name;
    const cells = columns.map((column) => cellNode(row.cells[column], table.header[column]));
    const toggle = link(open ? "hide" : "show", { source: open ? "" : name }, { id: `source-${name}` });
    return [
      isControl(row) && !(place && isControl(rows[place - 1])) && wide("divider", "Controls, not ranked"),
      element("tr", {}, cells, sourced && element("td", { className: "link", title: "Source" }, toggle)),
      open && wide("source", source(row.behind)),
    ];
  });
  const head = element("tr", {}, heads, sourced && element("th", { scope: "col", className: "link" }, "Source"));
  const node = element("table", { className: sourced ? form : "words" }, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { className: "scroll", tabIndex: 0 }, node);
}

function tableCard(table, id, wanted) {
  const view = currentView(table, id, wanted);
  const save = (title, ending, write) => element("button", { onclick: () => download(fileName(table.file, view.isCut && view.shown, ending), write(view)) }, title);
  const exports = element("div", { className: "controls" }, save("Save as CSV", ".csv", csv), table.forms.all.latex && save("Save as LaTeX", ".tex", latex));
  const [onFigures, onSigns] = tableNotes(view), notes = [note(`${sampleSizes(view.shown)} ${onFigures}`.trim()), note(onSigns)];
  return card(table.title, [tableNode(view), notes, exports], [...table.terms, ...namesBehind(table, view.shown)]);
}
