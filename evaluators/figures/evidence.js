"use strict";
const form = document.querySelector("form"), texts = [...document.querySelectorAll(".pair")];
form.onsubmit = (event) => event.preventDefault();
form.oninput = () => {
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
};
// On Back, the browser restores the form's choices without an input event.
addEventListener("pageshow", () => setTimeout(form.oninput));
form.oninput();
