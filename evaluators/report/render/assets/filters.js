// One set of filters, which every view of the runs' own results obeys.
const LABELS = Object.keys(data.labels);
const FILTERS = ["find", "method", "detector", "leaderboard", ...LABELS];
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));
const RANKED = "(the ranked one)";

// The entries that have all the words. If none has, the words that name methods are alternatives, as in "eth dgmark".
function search(text) {
  const words = text.toLowerCase().split(/[\s,]+/).filter(Boolean), has = (name) => (word) => name.toLowerCase().includes(word);
  const withAll = (entry) => words.every(has(entry.name));
  if (data.entries.some(withAll)) return withAll;
  const names = (word, entry) => entry.method.toLowerCase().split(" ").some((part) => part.startsWith(word));
  const methods = words.filter((word) => data.entries.some((entry) => names(word, entry)));
  return (entry) => methods.some((word) => names(word, entry)) && words.every((word) => methods.includes(word) || has(entry.name)(word));
}

// Controls stay in sight beside whatever is chosen, but keep no card in sight themselves unless they are asked for.
function filter(methods = state().getAll("method")) {
  const chosen = state(), detector = chosen.get("detector"), isFound = search(chosen.get("find") ?? "");
  const agrees = (values) => (name) => !chosen.get(name) || values[name] === chosen.get(name);
  const leaderboards = data.leaderboards.map(({ labels }, number) => ["leaderboard", ...LABELS].every(agrees({ ...labels, leaderboard: `${number}` })));
  const hasDetector = (entry) => !detector || (detector === RANKED ? !entry.secondary : entry.detector === detector);
  const asked = data.entries.map((entry) => (!methods.length || methods.includes(entry.method)) && hasDetector(entry) && isFound(entry));
  const isPlaced = (own) => own.leaderboards.some((number) => leaderboards[number]);
  return {
    asked: data.entries.filter((_, number) => asked[number]),
    entry: (number) => asked[number] || data.entries[number].control,
    isPlaced,
    card: (own) => !own.leaderboards.length || (isPlaced(own) && own.entries.some((number) => asked[number])),
  };
}

function filtersInWords() {
  const said = (name) => (name === "leaderboard" ? data.leaderboards[state().get(name)]?.title : state().getAll(name).join(" or "));
  return FILTERS.filter((name) => state().get(name)).map((name) => `${data.labels[name] ?? name} = ${said(name)}`);
}

// With no method chosen, all are shown. So the first one that is pressed is isolated, and further ones are added.
function methodButton(method, id, ...children) {
  const chosen = state().getAll("method"), isChosen = chosen.includes(method);
  const onclick = ({ currentTarget }) => {
    currentTarget.focus({ preventScroll: true });
    go({ method: isChosen ? chosen.filter((each) => each !== method) : [...chosen, method] });
  };
  return element("button", { id, type: "button", className: "method", ariaPressed: `${isChosen}`, onclick }, children);
}

// A menu appears if there is a choice, or if the URL has made one.
function filterMenu(name, title, choices) {
  const chosen = state().get(name);
  if (chosen && !choices.some(([value]) => value === chosen)) choices.push([chosen, chosen]);
  return (chosen || choices.length > 1) && menu(name, title, [["", "all"], ...choices]);
}

function filterControls() {
  const choices = (values) => unique(values).filter(Boolean).sort(inOrder).map((value) => [value, value]);
  const detectors = choices(data.entries.map((entry) => entry.detector));
  if (data.entries.some((entry) => entry.secondary)) detectors.unshift([RANKED, RANKED]);
  const menus = [
    filterMenu("detector", "detector", detectors),
    ...LABELS.map((name) => filterMenu(name, data.labels[name], choices(data.leaderboards.map(({ labels }) => labels[name])))),
    filterMenu("leaderboard", "leaderboard", data.leaderboards.map(({ title }, number) => [`${number}`, title])),
  ];
  const unknown = state().getAll("method").filter((name) => !data.methods.some(([known]) => known === name));
  const methods = [...data.methods, ...unknown.map((name) => [name, {}])];
  const buttons = methods.map(([name, style], place) => methodButton(name, `method-${place}`, swatch(style, false), name));
  const oninput = ({ target }) => { amend({ find: target.value }); drawView(); };
  const find = element("input", { id: "find", type: "search", value: state().get("find") ?? "", oninput, autocomplete: "off" });
  const clear = element("button", { id: "clear", type: "button", onclick: () => go(NO_FILTERS) }, "Clear the filters");
  return [
    (methods.length > 1 || state().has("method")) && element("div", { className: "methods", role: "group", ariaLabel: "Methods" }, "Show only ", buttons),
    element("label", {}, "find methods ", find), ...menus, clear,
  ].filter(Boolean);
}
