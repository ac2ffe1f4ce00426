// What surrounds every page: the bar at the top, and the word that the manager is away.

import { tell } from "./actions.js";
import { offerToken, stored } from "./api.js";
import { h, redraw } from "./dom.js";
import { clock, now, plain, snapshot } from "./format.js";
import { showSheet } from "./keys.js";
import { go, link } from "./route.js";
import { message, prose } from "./widgets.js";

const SECTIONS = {
  overview: "Overview",
  submissions: "Submissions",
  jobs: "Jobs",
  usage: "Usage",
  yard: "Yard",
};
const SECTION_OF = { job: "jobs", submission: "submissions", workflow: "submissions" };
const STANDSTILL_SECONDS = 5; // a keeper that is starting makes a short one
const THEME = "jobyard-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

const systemTheme = () => (prefersDark.matches ? "dark" : "light");
export const theme = () => stored.get(THEME) || systemTheme();
prefersDark.addEventListener("change", redraw);

function switchTheme() {
  const other = theme() === "dark" ? "light" : "dark";
  stored.set(THEME, other === systemTheme() ? "" : other);
  redraw();
}

async function copyLink() {
  const address = `${location.origin}/${location.hash}`;
  try {
    await navigator.clipboard.writeText(address);
    tell("Link copied\n  It does not hold your token.");
  } catch {
    tell(`The browser would not copy the link\n  ${address}`, true);
  }
}

/** Takes any spelling of an id, and a link from someone else's console, whose port may differ. */
function find(event) {
  event.preventDefault();
  const field = event.target.elements.find;
  const text = field.value.trim();
  if (!text) return;
  field.value = "";
  field.blur();
  if (text.includes("#/")) go(text.slice(text.indexOf("#/")));
  else go(link(/^["']?([^#]*#)?\d+["']?$/.test(text) ? "submission" : "job", text));
}

const icon = (path) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: path }));
const tool = (id, label, onclick, path) =>
  h("button.quiet", { id, "aria-label": label, title: label, onclick }, icon(path));

function sourcePicker(route, sources) {
  const pools = sources.filter(({ kind }) => kind === "schedd").map(({ name }) => name);
  const [own, ...others] = snapshot.systems ?? ["This yard", ...pools];
  const names = new Set(["", ...others, route.source]);
  const onchange = ({ target }) =>
    go(link(SECTION_OF[route.name] ?? route.name, null, { source: target.value }));
  const option = (name) =>
    h("option", { key: name, value: name, selected: name === route.source }, plain(name) || own);
  return names.size > 1 && h("select", { "aria-label": "Source", onchange }, [...names].map(option));
}

function pulse(absence) {
  if (absence) return h("span.pulse", { "data-state": "failed" }, "Not live");
  if (!snapshot.taken) return h("span.pulse", { "data-state": "succeeded" }, "Live");
  const taken = new Date(snapshot.taken * 1000).toLocaleDateString("en", { dateStyle: "medium" });
  return h("span.pulse", { "data-state": "removed" }, `Snapshot of ${taken}, ${clock(snapshot.taken)}`);
}

export function topBar({ route, sources, absence }) {
  const section = SECTION_OF[route.name] ?? route.name;
  const skip = () => document.querySelector("main h1")?.focus();
  return h(
    "header.top",
    {},
    h("button.skip", { onclick: skip }, "Skip to the content"),
    h("a.brand", { href: link("overview") }, h("img", { src: "/static/icon.svg", alt: "" }), "jobyard"),
    h(
      "nav",
      { "aria-label": "Sections" },
      Object.entries(SECTIONS).map(([name, title]) =>
        h("a", { href: link(name), "aria-current": name === section && "page" }, title),
      ),
    ),
    h(
      "div.tools",
      {},
      sourcePicker(route, sources),
      h(
        "form",
        { role: "search", onsubmit: find },
        h("input", {
          id: "find",
          placeholder: "Go to job id",
          "aria-label": "Go to job id",
          autocomplete: "off",
        }),
      ),
      pulse(absence),
      tool(
        "share",
        "Copy a link to this view",
        copyLink,
        "M10 14l4-4M8.500 11l-3 3a3.200 3.200 0 004.500 4.500l3-3M15.500 13l3-3A3.200 3.200 0 0014 5.500l-3 3",
      ),
      tool(
        "theme",
        "Switch between light and dark",
        switchTheme,
        "M20 14.500A8 8 0 019.500 4 8.200 8.200 0 1020 14.500z",
      ),
      tool(
        "help",
        "Keyboard shortcuts",
        () => showSheet(),
        "M3 6.500h18v11H3zM8 14h8M7 10h.1M10.300 10h.1M13.600 10h.1M17 10h.1",
      ),
    ),
  );
}

export function banner({ absence, status, standstillSince, loadedAt }) {
  const asOf = loadedAt ? ` What you see is from ${clock(loadedAt, true)}.` : "";
  const say = (...body) => h("div.banner", { key: "banner", role: "alert" }, body);
  if (absence?.kind === "gone") {
    return say(
      h("strong", {}, "The console has stopped, or cannot be reached."),
      h("div", {}, prose(`Jobs are not affected.${asOf} Run \`jobyard console\` and open its new address.`)),
    );
  }
  if (absence) {
    const [cause, ...advice] = absence.message.split("\n  ");
    return say(
      message(`${cause}.`),
      advice.map((line) => h("div", {}, prose(`${line}.`))),
      h("div", {}, `Running jobs carry on, and this page will catch up by itself.${asOf}`),
    );
  }
  const isStuck = status?.standstill && now() - standstillSince > STANDSTILL_SECONDS;
  return isStuck && say(message(`No job can start: ${status.standstill}\n  \`jobyard doctor\` says more.`));
}

export function lockedPage() {
  const onsubmit = async (event) => {
    event.preventDefault();
    const token = event.target.elements.token.value.trim().replace(/^.*token=|#.*$/g, "");
    if (await offerToken(token)) location.reload();
    else tell("That is not this console's token\n  It has a new one each time it starts.", true);
  };
  return h(
    "main.locked",
    { key: "locked" },
    h("img", { src: "/static/icon.svg", alt: "" }),
    h("h1", {}, "This console needs its token"),
    h("p", {}, prose("Paste the address that `jobyard console` printed when it started.")),
    h(
      "form",
      { onsubmit },
      h("input", { name: "token", type: "password", "aria-label": "Address or token", autocomplete: "off" }),
      h("button.primary", {}, "Open"),
    ),
  );
}
