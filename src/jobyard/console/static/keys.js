// The keyboard's shortcuts, and the sheet that lists them.

import { closeModal, modal } from "./actions.js";
import { h, redraw } from "./dom.js";
import { go, link } from "./route.js";

const PAGES = { o: "overview", s: "submissions", j: "jobs", u: "usage", y: "yard" };
const USABLE = ".actions button:not([aria-disabled])";
const SHEET = [
  ["g o, g s, g j, g u, g y", "Overview, submissions, jobs, usage, yard"],
  ["i", "Go to a job by its id"],
  ["/", "The page's constraint or filter"],
  ["j, k", "Next and previous row or node"],
  ["Enter", "Open it"],
  ["x", "Select the row"],
  ["n, p", "Next and previous page of rows"],
  ["a", "The buttons: hold, release, retry, remove"],
  ["t", "Light or dark"],
  ["Esc", "Leave a field or a dialog"],
  ["?", "This list"],
];

let isSheetOpen = false;
let previous = "";

export function showSheet(isOpen = true) {
  isSheetOpen = isOpen;
  redraw();
}

export const sheet = () =>
  isSheetOpen &&
  modal(
    "Keyboard",
    () => showSheet(false),
    h(
      "dl.keys",
      {},
      SHEET.map(([keys, meaning]) => [
        h(
          "dt",
          {},
          keys.split(", ").map((key) => h("kbd", {}, key)),
        ),
        h("dd", {}, meaning),
      ]),
    ),
    h("footer", {}, h("button", { onclick: closeModal }, "Close")),
  );

const find = (selector) => document.querySelector(selector);

function step(by) {
  const rows = [...document.querySelectorAll("main .opens")];
  const here = document.activeElement.closest("tr, li")?.querySelector(".opens") ?? document.activeElement;
  const index = rows.indexOf(here);
  rows[index < 0 ? 0 : index + by]?.focus();
}

const COMMANDS = {
  i: () => find("#find")?.focus(),
  "/": () => (find("main input[type=search]") ?? find("#find"))?.focus(),
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[type=checkbox]")?.click(),
  n: () => find("main:not([aria-busy]) a[rel=next]")?.click(),
  p: () => find("a[rel=prev]")?.click(),
  a: () => (find(`.selection ${USABLE}`) ?? find(`.heading ${USABLE}`))?.focus(),
  t: () => find("#theme")?.click(),
  "?": () => showSheet(),
};

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (event.key !== "Escape") return;
    event.target.blur();
  } else if (previous === "g" && PAGES[event.key]) go(link(PAGES[event.key]));
  else if (COMMANDS[event.key]) COMMANDS[event.key]();
  else {
    previous = event.key;
    return;
  }
  previous = "";
  event.preventDefault();
}
