// The page's data, and the pieces that every view is made of.
const data = JSON.parse(document.getElementById("data").textContent);

// Strings among the children become text nodes, so nothing from a run is ever parsed as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

const note = (text) => text && element("p", { className: "note" }, text);
const definitions = (pairs) => element("dl", {}, pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
// Terms that mean the same, as users' own watermarks do, share one entry.
const glossary = (terms) => element("dl", {}, [...Map.groupBy(terms, ([, meaning]) => meaning)].map(([meaning, own]) => [...own.map(([name]) => element("dt", {}, name)), element("dd", {}, meaning)]));
const counted = (number, unit) => `${number} ${unit}${number === 1 ? "" : "s"}`;
const unique = (items) => [...new Set(items)];
const inOrder = (a, b) => a.localeCompare(b, "en", { numeric: true });

function listed(names) {
  const more = names.length - data.mostNamed;
  return [...names.slice(0, data.mostNamed), ...(more > 0 ? [`and ${more} more`] : [])].join("; ");
}

// The notes that concern the whole card or one of the entries shown, as plain "text" or as "latex".
function notesOn(notes, shown, form = "text") {
  return notes.flatMap((each) => {
    const about = each.about.filter(({ entries }) => entries.some((number) => shown.includes(number)));
    if (each.about.length && !about.length) return [];
    return each.namesThem ? `${each[form]} (This applies to ${listed(about.map((one) => one[form]))}.)` : each[form];
  });
}

// A range, where the entries differ. Those that have positives speak for a table that has any.
function sampleSizes(shown) {
  const every = shown.map((number) => data.entries[number].sizes), scored = every.filter((sizes) => sizes.positive);
  const spans = ["problem", "positive", "negative", "text", "example", "key", "seed"].flatMap((unit) => {
    const found = (scored.length ? scored : every).map((sizes) => sizes[unit]).filter(Boolean);
    const least = Math.min(...found), most = Math.max(...found);
    return found.length ? (least < most ? `${least} to ` : "") + counted(most, unit) : [];
  });
  return spans.length ? `The figures rest on ${spans.join(", ")}.` : "";
}

// The names of the watermarks, detectors, scorers and attacks behind a card.
const namesBehind = ({ leaderboards }, shown) => [...shown.flatMap((number) => data.entries[number].terms), ...leaderboards.flatMap((number) => data.leaderboards[number].terms)];

// It ends by explaining those `names` and its other terms. `drawn` is text that only a chart will show.
function card(heading, children, names = [], drawn = "") {
  const node = element("article", {}, element("h3", {}, heading), children);
  const own = unique(names).sort(inOrder).map((name) => [name, data.meanings[name]]);
  const words = [...node.querySelectorAll("h3, p:not(.text), th, td, .legend")].map((part) => part.textContent);
  const text = [...words, drawn, ...own.map(([, meaning]) => meaning)].join(" ");
  const used = Object.entries(data.terms).filter(([, [pattern]]) => new RegExp(pattern, "i").test(text));
  node.terms = [...own, ...used.map(([name, [, meaning]]) => [name, meaning])];
  if (node.terms.length) node.append(element("details", { className: "terms" }, element("summary", {}, "What these names and terms mean"), glossary(node.terms)));
  return node;
}
