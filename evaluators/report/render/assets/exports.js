// A table as CSV or LaTeX, just as the reader has filtered and sorted it.
function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

// A card that the filters have cut down to some entries is named after their methods too.
function fileName(stem, entries, ending = "") {
  const methods = unique((entries || []).map((number) => data.entries[number]).filter((entry) => !entry.control).map((entry) => entry.method));
  return [stem, ...methods].join("-").toLowerCase().replace(/[^a-z0-9]+/g, "-").slice(0, 120).replace(/-$/, "") + ending;
}

// Figures are at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe.
function csv({ table, columns, rows }) {
  const fields = columns.flatMap((column) => {
    const title = table.header[column], has = (part) => rows.some((row) => row.cells[column][part] !== cellOf([])[part]);
    const extras = ["low", "high", "sign"].filter(has).map((part) => [`${title}, ${part}`, (row) => row.cells[column][part]]);
    return [[title, ({ cells: { [column]: cell } }) => cell.value ?? (cell.text === "–" ? "" : cell.text)], ...extras];
  });
  if (table.behind.length) fields.push(["is_control", isControl]);
  fields.push(...Object.entries(table.conditions).map(([name, value]) => [name, () => value]));
  const quoted = (value) => (typeof value === "string" ? `"${value.replace(/^\s*[=+@-]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const lines = [fields.map(([title]) => title), ...rows.map((row) => fields.map(([, read]) => read(row)))];
  return `\ufeff${lines.map((line) => `${line.map(quoted).join(",")}\n`).join("")}`;
}

function latex(view) {
  const { table, form, columns, rows, shown } = view;
  const tables = table.forms[form].latex.flatMap((part) => {
    const isMargin = (place) => columns[part.columns[place]] === table.marginColumn;
    const cells = (row) => part.rows[row.place].map((cell, place) => (row.pair && isMargin(place) ? part.margins[row.pair] ?? "" : cell));
    const rule = (row, place, own) => (place && isControl(row) && !isControl(own[place - 1]) ? "\\midrule\n" : "");
    const line = (row, place, own) => `${rule(row, place, own)}${cells(row).join(" & ")}\\tabularnewline\n`;
    const pages = Object.values(Object.groupBy(rows, (_, place) => Math.floor(place / part.most)));
    return pages.map((own) => part.caption + sampleSizes(shown) + part.head + own.map(line).join("") + part.foot + tableNotes(view, "latex").join(" ") + part.end);
  });
  return data.preamble + tables.join("\n");
}
