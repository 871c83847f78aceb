// A table as the reader has filtered and sorted it, where each row came from, and the same view as CSV or LaTeX.
const cellOf = ([text, bounds = "", mark = "", bold = false, value = null, low = null, high = null]) => ({ text, bounds, mark, bold, value, low, high });
const isControl = (row) => row.behind.some((number) => data.entries[number].control);

function currentView(table, id, wanted) {
  const form = state().get("columns") === "all" ? "all" : "main";
  const columns = [...table.header.keys()].filter((column) => form === "all" || !table.details.includes(table.header[column]));
  const every = table.rows.map((cells, place) => ({ place, cells: cells.map(cellOf), behind: table.behind[place] ?? [] }));
  const rows = every.filter((row) => !row.behind.length || row.behind.some(wanted.entry));
  const [, down, by] = /^(-?)(\d+)$/.exec(state().get(`sort-${id}`)) ?? [];
  if (by in table.header) {
    const key = ({ cells: { [by]: cell } }) => cell.value ?? (["", "–"].includes(cell.text) ? null : isNaN(cell.text) ? cell.text : Number(cell.text));
    const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : `${a}`.localeCompare(b, "en", { numeric: true }));
    rows.sort((a, b) => isControl(a) - isControl(b) || (key(a) === null) - (key(b) === null) || (down ? -1 : 1) * compare(key(a), key(b)));
  }
  return { table, id, form, columns, rows, by: Number(by), down };
}

function cellNode({ text, bounds, mark, bold, value }, title) {
  if (title === "Method") return element("th", { scope: "row" }, text);
  const figure = element(value === null ? "div" : "span", {}, bold ? element("b", {}, text) : text, mark && ` ${mark}`);
  return element("td", { title, className: text ? "" : "blank" }, figure, bounds && [" ", element("small", {}, bounds)]);
}

function source(numbers) {
  const entries = numbers.map((number) => data.entries[number]), unique = (items) => [...new Set(items)].filter(Boolean);
  const runs = unique(entries.flatMap((entry) => entry.runs.map((number) => data.runs[number])));
  const texts = data.generations.find((each) => each.name === entries[0].texts);
  return [definitions([
    ["Counts", unique(entries.map((entry) => entry.counts)).join(" ") || "none"],
    ["Key fingerprints", unique(entries.map((entry) => entry.keys)).join("; ") || "no key"],
    ["Commit", unique(runs.map((run) => run.commit)).join("; ")],
    ...runs.map((run) => [`Run ${run.name}`, element("code", {}, run.command ?? "Its folder does not record its command.")]),
  ]), texts && link("Read its samples", { view: "samples", texts: texts.name, sample: "", step: "" })];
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

// Figures are at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe.
function csv({ table, columns, rows }) {
  const fields = columns.flatMap((column) => {
    const title = table.header[column], has = (part) => rows.some((row) => row.cells[column][part] !== cellOf([])[part]);
    const extras = ["low", "high", "mark"].filter(has).map((part) => [`${title}, ${part}`, (cells) => cells[column][part]]);
    return [[title, ({ [column]: cell }) => cell.value ?? (cell.text === "–" ? "" : cell.text)], ...extras];
  });
  const quoted = (value) => (typeof value === "string" ? `"${value.replace(/^\s*[=+@-]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const lines = [fields.map(([title]) => title), ...rows.map((row) => fields.map(([, read]) => read(row.cells)))];
  return `\ufeff${lines.map((line) => `${line.map(quoted).join(",")}\n`).join("")}`;
}

function latex({ table, form, rows }) {
  const tables = table.latex[form].flatMap(([head, lines, foot, most]) => {
    const pages = Object.values(Object.groupBy(rows, (_, place) => Math.floor(place / most)));
    const ruled = (row, place, own) => (place && isControl(row) && !isControl(own[place - 1]) ? "\\midrule\n" : "") + lines[row.place];
    return pages.map((own) => head + own.map(ruled).join("") + foot);
  });
  return data.preamble + tables.join("\n");
}

function tableCard(table, id, wanted) {
  const view = currentView(table, id, wanted);
  const save = (title, name, write) => element("button", { onclick: () => download(name, write(view)) }, title);
  const exports = element("div", { className: "controls" }, save("Save as CSV", "table.csv", csv), table.latex.all && save("Save as LaTeX", "table.tex", latex));
  return card(table.title, [tableNode(view), note(table.note), exports]);
}
