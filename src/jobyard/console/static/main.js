// Chooses the page, keeps its data fresh, and draws it. A page has `load(route, signal, before)`, and
// `view(data, route, context)`, which also gets null for data until the first load has worked.

import { overlays } from "./actions.js";
import { Failure, follow, get, offerToken } from "./api.js";
import { h, patch, redraw, setDrawing } from "./dom.js";
import { now, snapshot } from "./format.js";
import { banner, lockedPage, theme, topBar } from "./frame.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { onKey, sheet } from "./keys.js";
import { overview } from "./overview.js";
import { currentRoute, link } from "./route.js";
import { submission, submissions } from "./submissions.js";
import { usage } from "./usage.js";
import { empty, heading, problem } from "./widgets.js";
import { workflow } from "./workflow.js";
import { yard } from "./yard.js";

const PAGES = new Map(
  Object.entries({ overview, submissions, submission, jobs, job, workflow, usage, yard }),
);
const NOWHERE = {
  load: async () => ({}),
  view: () => [heading("No such page"), empty(h("a", { href: link("overview") }, "Go to the overview"))],
};
const SHORTEST_REST_MS = 250;
const REST_FOR_EACH_MS_OF_LOADING = 4;
const POLL_MS = 3000;
const SURROUNDINGS_SECONDS = 2;

const context = {
  route: null,
  data: null,
  error: null,
  isLoading: false,
  loadedAt: null,
  absence: null,
  status: null,
  standstillSince: null,
  sources: [],
};
const pageOf = (route) => PAGES.get(route.name) ?? NOWHERE;
let visit = new AbortController();
let wake = () => {};
let wantsFocus = false;
let surroundingsAt = 0;

function content() {
  const { data, route, error } = context;
  const page = pageOf(route);
  const title = () => heading(page.title?.(route) ?? "jobyard");
  if (!data && context.absence) return [title(), empty("Nothing can be shown until the manager answers.")];
  if (data || page.showsErrors)
    return [!page.showsErrors && error && problem(error), page.view(data, route, context)];
  if (error) return [title(), problem(error)];
  return h("p.empty.late", {}, "Loading…");
}

function draw() {
  const { absence, route, isLoading } = context;
  const root = document.getElementById("app");
  document.documentElement.dataset.theme = theme();
  if (absence?.kind === "locked") {
    document.title = "jobyard";
    return patch(root, lockedPage(), overlays());
  }
  const props = { key: place(route), class: absence && "stale", "aria-busy": isLoading && "true" };
  const focused = document.activeElement;
  patch(root, topBar(context), banner(context), h("main", props, content()), sheet(), overlays());
  // An element loses the focus when it is moved, as a row is that changes its place.
  if (document.activeElement === document.body && focused.isConnected) focused.focus({ preventScroll: true });
  const title = root.querySelector("h1");
  document.title = [absence && "Not live", title?.textContent, "jobyard"].filter(Boolean).join(" · ");
  if (wantsFocus && title && !isLoading) {
    wantsFocus = false;
    if (!document.activeElement.matches("input, main *")) title.focus({ preventScroll: true });
  }
}

async function loadSurroundings(signal) {
  if (now() - surroundingsAt < SURROUNDINGS_SECONDS) return;
  [context.status, context.sources] = await Promise.all([
    get("status", {}, signal),
    get("sources", {}, signal),
  ]);
  Object.assign(snapshot, context.status.snapshot);
  surroundingsAt = now();
  context.standstillSince = context.status.standstill && (context.standstillSince ?? now());
}

async function load(route, signal) {
  try {
    const [data] = await Promise.all([
      pageOf(route).load(route, signal, context.data),
      loadSurroundings(signal),
    ]);
    if (!signal.aborted) Object.assign(context, { data, error: null, loadedAt: now() });
  } catch (error) {
    if (signal.aborted) return;
    if (["away", "gone", "locked"].includes(error.kind)) context.absence ??= error;
    else {
      context.error = error instanceof Failure ? error.message : `the page could not be loaded\n  ${error}`;
      if (context.isLoading) context.data = null; // it answers another question
    }
  }
  context.isLoading = false;
  redraw();
}

const rest = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** One load at a time, and a costly one less often, so that no page can keep the manager busy. */
async function keepFresh(route, signal) {
  while (!signal.aborted) {
    const woken = new Promise((resolve) => (wake = resolve));
    const began = performance.now();
    if (!document.hidden || context.isLoading) await load(route, signal);
    await rest(Math.max(SHORTEST_REST_MS, REST_FOR_EACH_MS_OF_LOADING * (performance.now() - began)));
    if (signal.aborted) return;
    // Output grows, and an attached pool changes, with no event.
    const isLive = !context.absence && !snapshot.taken;
    const poll = isLive && (pageOf(route).pollMs?.(context.data) || (route.source && POLL_MS));
    await Promise.race([woken, ...(poll ? [rest(poll)] : [])]);
  }
}

function reload() {
  visit.abort();
  visit = new AbortController();
  keepFresh(context.route, visit.signal);
}

const place = (route) => route && `${route.name}/${route.id}/${route.source}`;

function navigate() {
  const route = currentRoute();
  if (place(route) !== place(context.route)) {
    wantsFocus = context.route !== null;
    Object.assign(context, { data: null, loadedAt: null });
  }
  if (place(route) !== place(context.route) || route.query.page !== context.route.query.page) scrollTo(0, 0);
  Object.assign(context, { route, error: null, isLoading: true });
  pageOf(route).enter?.(route);
  redraw();
  reload();
}

function onNews(absence) {
  const isNews = absence?.message !== context.absence?.message;
  context.absence = absence;
  if (isNews) redraw();
  if (!absence) wake();
}

const token = new URLSearchParams(location.search).get("token");
if (token !== null) {
  history.replaceState(null, "", `/${location.hash}`); // so that a copied address does not give it away
  await offerToken(token);
}
setDrawing(draw);
addEventListener("hashchange", navigate);
addEventListener("stale", reload);
addEventListener("keydown", onKey);
addEventListener("resize", redraw);
navigate();
follow(onNews);
