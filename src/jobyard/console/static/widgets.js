// The parts that pages share.

import { STATES } from "./ads.js";
import { h } from "./dom.js";
import { ago, capital, moment, number, plain, secondsOf, sum } from "./format.js";
import { changed, currentRoute } from "./route.js";

export const badge = (state, text = state) => h("span.badge", { "data-state": state }, text);
export const muted = (...text) => h("span.muted", {}, text);
export const empty = (...text) => h("p.empty", {}, text);

/** The manager's messages put commands in backticks. */
export const prose = (text) =>
  plain(text)
    .split("`")
    .map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** The cause, and below it the next step. */
export function message(text) {
  const [cause, ...advice] = text.split("\n  ");
  const isPointedAt = advice.some((text) => /^\s*\^+\s*$/.test(text));
  const rest = isPointedAt
    ? h("pre", {}, advice.map(plain).join("\n"))
    : advice.map((line) => h("div", {}, prose(line)));
  return [h("strong", {}, prose(capital(cause))), rest];
}

export const problem = (text) => h("div.problem", { role: "alert" }, message(text));

export function when(time) {
  const seconds = secondsOf(time);
  return typeof seconds === "number" && seconds > 0 && h("time", { title: moment(seconds) }, ago(seconds));
}

export const card = (title, extra, ...body) =>
  h("section.card", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title), extra), body);

export const heading = (title, ...rest) => h("div.heading", {}, h("h1", { tabindex: -1 }, title), rest);

const COUNTED = STATES.flatMap((state) => (state === "failed" ? [state, "futile"] : state));

export const total = (counts) => sum(Object.values(counts));

export function progress(counts) {
  const states = COUNTED.filter((state) => counts[state]);
  const label = states.map((state) => `${number(counts[state])} ${state}`).join(", ");
  const part = (state) =>
    h("span", { key: state, "data-state": state, style: `flex-grow: ${counts[state]}` });
  return h("div.progress", { role: "img", "aria-label": label, title: label }, states.map(part));
}

export const legend = (counts, words = {}) =>
  h(
    "span.legend",
    {},
    COUNTED.filter((state) => counts[state]).map((state) =>
      h(
        "span",
        { key: state, "data-state": state },
        h("b", {}, number(counts[state])),
        ` ${words[state] ?? state}`,
      ),
    ),
  );

/** Links that set one setting of this page. `choices` are [value, label]. */
export function tabs(label, setting, choices, fallback = "") {
  const chosen = currentRoute().query[setting] || fallback;
  const tab = ([value, text]) =>
    h(
      "a",
      { key: value, href: changed({ [setting]: value }), "aria-current": value === chosen && "true" },
      text,
    );
  return h("nav.tabs", { key: setting, "aria-label": label }, choices.map(tab));
}

/** A column has `title` and `cell(row)`, and may have `kind` (a class), `head` and `sort`. */
export function table(label, columns, rows, keyOf = () => null) {
  const shown = columns.filter(Boolean);
  const head = ({ title, kind, head, sort }) =>
    h("th", { key: title, scope: "col", class: kind, "aria-sort": sort }, head ?? title);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      shown.map(({ title, kind, cell }) => h("td", { key: title, class: kind }, cell(row))),
    );
  return h(
    "div.scrolls",
    {},
    h(
      "table",
      { "aria-label": label },
      h("thead", {}, h("tr", {}, shown.map(head))),
      h("tbody", {}, rows.map(line)),
    ),
  );
}

export const facts = (entries) =>
  h(
    "dl.facts",
    {},
    entries
      .filter((entry) => entry?.[1])
      .map(([name, value, kind]) =>
        h("div", { key: name, class: kind }, h("dt", {}, name), h("dd", {}, value)),
      ),
  );

const pageBefore = new Map();

/** Paging is by key, so it goes only forward; the way back is remembered. */
export function pager(next, summary) {
  const { page } = currentRoute().query;
  const [here, onward] = [changed({ page }), next && changed({ page: next })];
  const remember = () => void pageBefore.set(onward, here);
  const step = (text, href, rel, onclick) =>
    h("a.button", { key: text, href, rel, onclick, "aria-disabled": !href && "true" }, text);
  return h(
    "footer.pager",
    {},
    muted(summary),
    Boolean(page || next) &&
      h(
        "nav",
        { "aria-label": "Pages" },
        step("First", page && changed({})),
        step("Previous", page && pageBefore.get(here), "prev"),
        step("Next", onward, "next", remember),
      ),
  );
}
