// All that the reader has chosen lives in the URL, and every view is drawn from it.
const state = () => new URLSearchParams(location.hash.slice(1));

// A list sets several values, and "" clears one.
function address(changes) {
  const next = state();
  for (const [name, value] of Object.entries(changes)) {
    next.delete(name);
    [value].flat().filter((each) => each !== "").forEach((each) => next.append(name, each));
  }
  return `#${next}`;
}

const go = (changes) => { location.hash = address(changes); };
// For typing and dragging, which Back should not retrace.
const amend = (changes) => history.replaceState(null, "", address(changes));
const link = (text, changes, properties = {}) => element("a", { href: address(changes), ...properties }, text);

function menu(name, title, choices, chosen = state().get(name) ?? "", reset = {}) {
  const options = choices.map(([value, text]) => element("option", { value, selected: `${value}` === `${chosen}` }, text));
  const onchange = ({ target }) => go({ [name]: target.value, ...reset });
  return element("label", {}, `${title} `, element("select", { id: `choose-${name}`, name, onchange, autocomplete: "off" }, options));
}
