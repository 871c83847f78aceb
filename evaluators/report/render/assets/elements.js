// The page's data, and the pieces that every view is made of.
const data = JSON.parse(document.getElementById("data").textContent);

// Strings among the children become text nodes, so nothing from a run is ever parsed as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const note = (text) => text && element("p", { className: "note" }, text);
const definitions = (pairs) => element("dl", {}, pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
const counted = (number, unit) => `${number} ${unit}${number === 1 ? "" : "s"}`;

function termsIn(text) {
  const found = Object.entries(data.terms).filter(([, [pattern]]) => new RegExp(pattern, "i").test(text));
  return found.map(([name, [, meaning]]) => [name, meaning]);
}

// It ends by explaining its own terms. `drawn` is text that only a chart will show.
function card(heading, children, drawn = "") {
  const node = element("article", {}, element("h3", {}, heading), children);
  const words = [...node.querySelectorAll("h3, p, th, td")].map((part) => part.textContent);
  node.terms = termsIn([...words, drawn].join(" "));
  const summary = element("summary", {}, `What is meant by ${node.terms.map(([name]) => name).join(", ")}`);
  if (node.terms.length) node.append(element("details", {}, summary, definitions(node.terms)));
  return node;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
