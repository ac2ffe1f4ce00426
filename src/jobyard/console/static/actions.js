// Hold, release, retry and remove, and the notes that tell how they went.

import { post } from "./api.js";
import { h, redraw } from "./dom.js";
import { plural, snapshot } from "./format.js";
import { message } from "./widgets.js";

const ACTIONS = {
  hold: { label: "Hold", done: "held", states: ["idle", "running", "suspended"] },
  release: { label: "Release", done: "released", states: ["held"] },
  retry: { label: "Retry", done: "queued again", states: ["failed", "removed"] },
  rm: { label: "Remove", done: "removed", states: ["idle", "running", "suspended", "held"] },
};
const CONSEQUENCES = {
  hold: "A running job is stopped. Once released, it starts from its checkpoint, or else from the beginning.",
  rm: "Running processes are ended and checkpoints are dropped. Output and history stay.",
};
const NOTE_MS = 6000;

let question = null;
let note = null;
let isBusy = false;

export function tell(text, isBad = false) {
  const mine = (note = { text, isBad });
  if (!isBad) setTimeout(() => note === mine && dismiss(), NOTE_MS);
  redraw();
}

function dismiss() {
  note = null;
  redraw();
}

function outcome(verb, { changed, nodes = 0, unaffected, warnings }) {
  const parts = [
    (changed > nodes || !nodes) && plural(changed - nodes, "job"),
    nodes && plural(nodes, "node"),
  ];
  const left = unaffected
    .slice(0, 3)
    .map(({ id, states }) => `${id} (${states.join(", ")})`)
    .join(", ");
  const more = unaffected.length > 3 ? ` and ${unaffected.length - 3} more` : "";
  const lines = [
    `${parts.filter(Boolean).join(" and ")} ${ACTIONS[verb].done}`,
    left && `Unchanged: ${left}${more}`,
  ];
  return [...lines, ...warnings].filter(Boolean).join("\n  ");
}

async function perform(verb, subject, reason) {
  if (isBusy) return;
  isBusy = true;
  try {
    const result = await post(`actions/${verb}`, { ...subject.targets, reason: reason || null });
    subject.done?.();
    tell(outcome(verb, result), result.warnings.length > 0 || !result.changed);
  } catch (error) {
    tell(error.message, true);
  }
  isBusy = false;
  dispatchEvent(new Event("stale"));
}

function begin(verb, subject) {
  const losesWork =
    verb === "hold" && subject.states.some((state) => ["running", "suspended"].includes(state));
  if (verb !== "rm" && !losesWork && !subject.isOpenEnded) return perform(verb, subject);
  question = { verb, subject };
  redraw();
}

/** A subject has `name`, `states` and `targets` (as the manager takes them); perhaps `done` and `isOpenEnded`. */
export function actionButtons(subject) {
  if (snapshot.taken) return null;
  // Not `disabled`, which would drop the keyboard's focus as soon as the action has worked.
  const button = ([verb, { label, states }]) => {
    const applies = states.some((state) => subject.states.includes(state));
    const props = { key: verb, class: verb === "rm" && "danger", "aria-disabled": !applies && "true" };
    return h("button", { ...props, type: "button", onclick: () => applies && begin(verb, subject) }, label);
  };
  return h("div.actions", { role: "group", "aria-label": "Actions" }, Object.entries(ACTIONS).map(button));
}

export function modal(label, onclose, ...body) {
  const after = (element) =>
    element.open || element.dataset.shown || ((element.dataset.shown = 1), element.showModal());
  return h("dialog", { key: label, "aria-label": label, after, onclose }, h("h2", {}, label), body);
}

export const closeModal = (event) => event.target.closest("dialog").close();

function confirmation() {
  const { verb, subject } = question;
  const onsubmit = (event) => {
    event.preventDefault();
    perform(verb, subject, event.target.elements.reason?.value.trim());
    closeModal(event);
  };
  const onclose = () => {
    question = null;
    redraw();
  };
  return modal(
    `${ACTIONS[verb].label} ${subject.name}?`,
    onclose,
    h(
      "form",
      { onsubmit },
      subject.targets.where && h("pre", {}, subject.targets.where),
      CONSEQUENCES[verb] && h("p", {}, CONSEQUENCES[verb]),
      h(
        "label",
        {},
        "Reason (optional)",
        h("input", { name: "reason", maxlength: 4000, autocomplete: "off" }),
      ),
      h(
        "footer",
        {},
        h("button", { type: "button", onclick: closeModal }, "Cancel"),
        h("button.primary", { class: verb === "rm" && "danger" }, ACTIONS[verb].label),
      ),
    ),
  );
}

export const overlays = () => [
  question && confirmation(),
  h(
    "div.notes",
    { key: "notes", role: "status" },
    note &&
      h(
        "div.note",
        { class: note.isBad && "bad" },
        h("div", {}, message(note.text)),
        h("button.quiet", { "aria-label": "Dismiss", onclick: dismiss }, "×"),
      ),
  ),
];
