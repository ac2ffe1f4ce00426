// The yard at a glance: counts, charts, what is under way and what has gone wrong.

import { ROW_ATTRIBUTES, commandOf, idOf, nameOf, outcomeOf, stateOf, textOf } from "./ads.js";
import { get, getPage, optional } from "./api.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { capital, number, numeric } from "./format.js";
import { link } from "./route.js";
import { submissionTable } from "./submissions.js";
import { badge, card, empty, heading, muted, problem, prose, tabs, when } from "./widgets.js";

const RANGES = [
  ["15m", "15 min"],
  ["", "1 hour"],
  ["6h", "6 hours"],
  ["24h", "1 day"],
  ["7d", "1 week"],
  ["30d", "30 days"],
];
const TILES = ["running", "idle", "held", "succeeded", "failed"];
const SUBMISSIONS = 9;
const TROUBLES = 5;
const TROUBLES_LOOKED_AT = 50;

async function load({ source, query }, signal) {
  const troubles = {
    source,
    state: "held,failed",
    order: "-EnteredCurrentStatus",
    limit: TROUBLES_LOOKED_AT,
    attrs: ROW_ATTRIBUTES.join(","),
  };
  const [timeline, unfinished, latest, troubled] = await Promise.all([
    get("timeline", { source, since: query.range || "1h", points: 90 }, signal),
    get("submissions", { source, scope: "queue", limit: SUBMISSIONS }, signal),
    get("submissions", { source, limit: SUBMISSIONS }, signal),
    optional(getPage("jobs", troubles, signal)),
  ]);
  const others = latest.filter(({ id }) => !unfinished.some((each) => each.id === id));
  return { timeline, troubled, submissions: [...unfinished, ...others].slice(0, SUBMISSIONS) };
}

const tile = (state, count) =>
  h(
    "a.card.tile",
    { key: state, "data-state": state, href: link("jobs", null, { state }) },
    h("span.legend", {}, h("span", { "data-state": state }, capital(state))),
    h("b", {}, number(count)),
  );

function charts({ times, step, counts, using, capacity, waiting, running, cpus, gpus }) {
  const shared = { start: times[0], step };
  const booked = (title, state, values, name) =>
    chart({
      ...shared,
      title,
      capacity: capacity?.[name],
      series: [{ name: "in use", state, values, current: using?.[name] }],
    });
  return h(
    "div.charts",
    {},
    chart({
      ...shared,
      title: "Queue",
      series: [
        { name: "running", state: "running", values: running, current: counts.running + counts.suspended },
        { name: "waiting", state: "idle", values: waiting, current: counts.idle + counts.held },
      ],
    }),
    booked("CPUs", "cpu", cpus, "cpus"),
    (capacity?.gpus > 0 || gpus.some(Boolean)) && booked("GPUs", "gpu", gpus, "gpus"),
  );
}

/** Only the latest of each cluster and state, so that one sweep cannot hide the rest. */
function troubleList({ items, problem: failure }) {
  if (failure) return problem(failure);
  const groups = new Map();
  for (const ad of items) {
    const key = `${ad.ClusterId} ${stateOf(ad)}`;
    groups.set(key, { ad: groups.get(key)?.ad ?? ad, count: (groups.get(key)?.count ?? 0) + 1 });
  }
  const cause = (ad) => textOf(ad.HoldReason) || [outcomeOf(ad), commandOf(ad)].filter(Boolean).join(": ");
  const item = ({ ad, count }) =>
    h(
      "li",
      { key: idOf(ad) },
      badge(stateOf(ad)),
      h(
        "span",
        {},
        h("a.opens", { href: link("job", idOf(ad)) }, `${idOf(ad)} ${nameOf(ad)}`),
        count > 1 && muted(items.length < TROUBLES_LOOKED_AT ? ` and ${count - 1} more` : " and others"),
      ),
      when(numeric(ad.EnteredCurrentStatus)),
      h("p", { title: cause(ad) }, capital(cause(ad))),
    );
  return groups.size
    ? h("ul.attention", {}, [...groups.values()].slice(0, TROUBLES).map(item))
    : empty("No job is held or has failed.");
}

function view({ timeline, submissions, troubled }, route) {
  return [
    heading("Overview", tabs("Period", "range", RANGES)),
    h(
      "div.tiles",
      {},
      TILES.map((state) => tile(state, timeline.counts[state])),
    ),
    timeline.times.length > 0 && charts(timeline),
    h(
      "div.columns",
      {},
      card(
        "Submissions",
        h("a", { href: link("submissions") }, "All submissions"),
        submissions.length
          ? submissionTable(submissions, route, true)
          : empty(
              route.source
                ? "This source has no jobs."
                : prose("Nothing has been submitted. `jobyard run -- COMMAND` queues a job."),
            ),
      ),
      card("Held or failed", null, troubleList(troubled)),
    ),
  ];
}

export const overview = { load, view, title: () => "Overview" };
