// The views, and the drawing of the one that the URL names.
const AT_A_TIME = 30;
const KINDS = {
  curves: "Quality-detectability curves", quality: "Detection against text quality", attacks: "Attack strength", ablations: "Ablations",
  roc: "ROC curves", heatmap: "Heat maps", confusion: "Confusion matrices",
};
const figures = [...data.charts, ...data.matrices];
const NOTHING = "Nothing matches the filters.";

// Cards for the first few items that pass the filters, and a way to the rest.
function cards(items, passes, make, className = "") {
  const kept = [...items.entries()].filter(([, item]) => passes(item));
  const most = Number(state().get("most")) || AT_A_TIME;
  const more = link("Show more", { most: most + 3 * AT_A_TIME }, { id: "more", className: "more" });
  return [
    kept.length ? element("div", { className }, kept.slice(0, most).map(([place, item]) => make(item, place))) : note(NOTHING),
    kept.length > most && element("p", {}, `These are the first ${most} of ${kept.length}. `, more),
  ];
}

// Its links replace all the filters by its leaderboard, and lead only to views that have something to show.
function summaryCard(conclusion) {
  const { title, headline, sentences, notices, leaderboards: [leaderboard], entries } = conclusion;
  const views = Object.entries({ tables: data.tables, charts: figures }).filter(([, own]) => own.some((each) => each.leaderboards.includes(leaderboard)));
  const links = views.map(([view]) => link(`Its ${view}`, { ...NO_FILTERS, view, leaderboard, kind: "", most: "" }));
  const caveats = notices.map((each) => element("p", { className: "notice" }, each));
  const text = [headline, ...sentences, ...notices].join(" "), named = entries.filter((number) => text.includes(data.entries[number].method));
  return card(headline, [note(title), element("p", {}, sentences.join(" ")), caveats, element("div", { className: "controls" }, links)], namesBehind(conclusion, named));
}

function summaryView(wanted) {
  const failed = data.jobs.length > 0 && element("p", { className: "notice" }, link(`${counted(data.jobs[0].rows.length, "job")} failed or never ran`, { view: "jobs" }), ", so some methods may be missing.");
  const about = `This report covers ${counted(data.runs.length, "run")}. Methods are compared only if they ran under the same conditions. Brackets are 95% intervals.`;
  return [note(about), failed, ...cards(data.summary, wanted.card, summaryCard)];
}

function tablesView(wanted) {
  const columns = menu("columns", "Columns", [["", "main"], ["all", "all"]]);
  return [element("div", { className: "controls" }, columns), ...cards(data.tables, wanted.card, (table, place) => tableCard(table, `t${place}`, wanted))];
}

function chartsView(wanted) {
  const kind = state().get("kind"), anyMethod = filter([]);
  const kinds = Object.entries(KINDS).filter(([name]) => name === kind || figures.some((each) => each.section === name && wanted.card(each)));
  const rest = data.matricesLeftOut > 0 && ` The page has no room for ${data.matricesLeftOut} more heat maps. Each run's matrices.json has its own.`;
  const about = note(`Choose a name in a legend to show only that method, and choose more names to add them.${rest || ""}`);
  const make = (each, place) => (each.series ? lineCard(each, `c${place}`, wanted, anyMethod) : matrixCard(each));
  const passes = (each) => (!kind || each.section === kind) && wanted.card(each);
  return [element("div", { className: "controls" }, menu("kind", "Charts", [["", "all"], ...kinds])), about, ...cards(figures, passes, make, "grid")];
}

// `filtered` says what the filters do to a view. They do nothing to one that lacks it.
const textTablesView = (name) => (wanted) => data[name].map((table, place) => tableCard(table, `${name}${place}`, wanted));
const VIEWS = Object.fromEntries([
  data.summary.length && ["summary", { title: "Conclusions", make: summaryView, filtered: "Each conclusion is still about all the methods of its leaderboard." }],
  ["tables", { title: "Tables", make: tablesView, filtered: "Controls stay in sight, and a table keeps all its columns." }],
  figures.length && ["charts", { title: "Charts", make: chartsView, filtered: "Controls stay in sight, and a chart keeps its whole axis." }],
  data.generations.length && ["samples", { title: "Samples", make: samplesView, filtered: "Unwatermarked and unattacked answers can still be chosen." }],
  data.published.length && ["published", { title: "As published", make: textTablesView("published") }],
  data.jobs.length && ["jobs", { title: "Failed jobs", make: textTablesView("jobs") }],
].filter(Boolean));
const viewName = () => (Object.hasOwn(VIEWS, state().get("view")) ? state().get("view") : Object.keys(VIEWS)[0]);

function drawNavigation() {
  const tab = ([view, { title }]) => link(title, { view, most: "" }, { id: `view-${view}`, ariaCurrent: view === viewName() ? "page" : null });
  document.querySelector("nav").replaceChildren(...Object.entries(VIEWS).map(tab));
}

function drawView() {
  forgetPlots();
  clearInterval(replaying);
  drawNavigation();
  const { title, make, filtered } = VIEWS[viewName()], chosen = filtersInWords();
  document.getElementById("filtering").hidden = !filtered;
  const claim = filtered && chosen.length > 0 && element("p", { id: "filtered", className: "note" }, `Filtered by ${chosen.join("; ")}. ${filtered} `, link("Show everything", NO_FILTERS, { className: "more" }));
  const view = element("section", { id: viewName() }, element("h2", {}, title), claim, make(filter()));
  const terms = [...new Map([...view.querySelectorAll("article")].flatMap((node) => node.terms))].sort(([a], [b]) => inOrder(a, b));
  const explained = terms.length > 0 && element("section", { className: "glossary" }, element("h2", {}, "Names and terms"), glossary(terms));
  document.querySelector("main").replaceChildren(...[view, explained].filter(Boolean));
}

// What the reader has just pressed keeps the focus, and its place on the screen.
let drawn;
function drawPage() {
  const { id } = document.activeElement, top = document.activeElement.getBoundingClientRect().top;
  document.querySelector("form").replaceChildren(...filterControls());
  drawView();
  const again = id && document.getElementById(id);
  if (again) again.focus({ preventScroll: true });
  if (drawn && drawn !== viewName()) scrollTo(0, 0);
  else if (again) scrollBy(0, again.getBoundingClientRect().top - top);
  drawn = viewName();
}

document.getElementById("filtering").open = innerWidth >= 700;
document.querySelector("form").onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", drawPage);
drawPage();
