// All that the reader has chosen lives in the URL, and every view is drawn from it.
const state = () => new URLSearchParams(location.hash.slice(1));
const LABELS = [...new Set(data.leaderboards.flatMap(Object.keys))];

function address(changes) {
  const next = state();
  for (const [name, value] of Object.entries(changes)) value === "" ? next.delete(name) : next.set(name, value);
  return `#${next}`;
}

const go = (changes) => { location.hash = address(changes); };
// For typing and dragging, which Back should not retrace.
const amend = (changes) => history.replaceState(null, "", address(changes));
const link = (text, changes, properties = {}) => element("a", { href: address(changes), ...properties }, text);

function menu(name, title, choices, chosen = state().get(name) ?? "", reset = {}) {
  const options = choices.map(([value, text]) => element("option", { value, selected: `${value}` === `${chosen}` }, text));
  const onchange = ({ target }) => go({ [name]: target.value, ...reset });
  return element("label", {}, `${title} `, element("select", { id: name, name, onchange }, options));
}

// Controls stay in sight beside whatever is chosen, but keep no card in sight themselves unless they are asked for.
function filter() {
  const chosen = state(), words = (chosen.get("find") ?? "").toLowerCase();
  const agrees = (values, names) => names.every((name) => !chosen.get(name) || values[name] === chosen.get(name));
  const leaderboards = data.leaderboards.map((labels) => agrees(labels, LABELS));
  const asked = data.entries.map((entry) => agrees(entry, ["method", "detector"]) && entry.name.toLowerCase().includes(words));
  return {
    entry: (number) => asked[number] || data.entries[number].control,
    card: (own) => !own.leaderboards.length || (own.leaderboards.some((number) => leaderboards[number]) && own.entries.some((number) => asked[number])),
  };
}

const FILTERS = ["find", "method", "detector", ...LABELS];

function filterControls() {
  const menus = FILTERS.slice(1).flatMap((name) => {
    const found = (LABELS.includes(name) ? data.leaderboards : data.entries).map((each) => each[name]);
    const values = [...new Set([...found, state().get(name)].filter(Boolean))];
    values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return values.length > 1 ? [menu(name, name, [["", "all"], ...values.map((value) => [value, value])])] : [];
  });
  const oninput = ({ target }) => { amend({ find: target.value }); drawView(); };
  const find = element("input", { id: "find", type: "search", value: state().get("find") ?? "", oninput });
  const clear = element("button", { id: "clear", type: "button", onclick: () => go(Object.fromEntries(FILTERS.map((name) => [name, ""]))) }, "Clear");
  return [element("label", {}, "find a method ", find), ...menus, clear];
}
