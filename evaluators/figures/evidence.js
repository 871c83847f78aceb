"use strict";
const form = document.querySelector("form"), texts = [...document.querySelectorAll(".pair")];
form.onsubmit = (event) => event.preventDefault();
function draw() {
  const { verdict, order, words } = Object.fromEntries(new FormData(form));
  const [key, sign] = { file: ["place", 1], strongest: ["p", 1], weakest: ["p", -1], longest: ["tokens", -1] }[order];
  const unscored = (text) => text.dataset[key] === "";
  const sorted = texts.toSorted((a, b) => unscored(a) - unscored(b) || sign * (a.dataset[key] - b.dataset[key]));
  for (const text of sorted) {
    const own = [...text.querySelectorAll("h2, .text")].map((part) => part.textContent).join(" ");
    text.hidden = (verdict && text.dataset.verdict !== verdict) || !own.toLowerCase().includes(words.toLowerCase());
    text.parentNode.append(text);
  }
  form.querySelector("output").value = `${texts.filter((text) => !text.hidden).length} of ${texts.length} shown`;
}

// The reader's choices live in the URL, so that Back, a reload and a link all bring them back.
// The form has autocomplete off, since a browser restores its fields late and without an event.
function followAddress() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  form.reset();
  for (const field of form.querySelectorAll("select, input")) {
    const value = chosen.get(field.name) ?? "";
    if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
  }
  draw();
}
form.oninput = () => {
  history.replaceState(null, "", `#${new URLSearchParams(new FormData(form))}`);
  draw();
};
addEventListener("hashchange", followAddress);
followAddress();
