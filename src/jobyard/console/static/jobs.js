// The table of jobs. It holds one page, which the manager filters and orders, so its size is no matter.

import { actionButtons } from "./actions.js";
import {
  ROW_ATTRIBUTES,
  STATES,
  attribute,
  commandOf,
  idOf,
  nameOf,
  outcomeOf,
  runTimeOf,
  stateOf,
  textOf,
} from "./ads.js";
import { getPage } from "./api.js";
import { h, redraw } from "./dom.js";
import { duration, megabytes, numeric, plain, plural, shortened, snapshot } from "./format.js";
import { changed, go, link } from "./route.js";
import { badge, empty, heading, muted, pager, problem, prose, table, tabs, when } from "./widgets.js";

const PAGE = 50;
const SEARCH_MS = 3000;
const NEWEST_FIRST = "-ClusterId";
const SUCCESS = "(JobSuccessExitCode ?: 0)";
const CONSTRAINTS = new Map([
  ["running", "JobStatus == 2"],
  ["idle", "JobStatus == 1"],
  ["held", "JobStatus == 5"],
  ["succeeded", `JobStatus == 4 && ExitCode =?= ${SUCCESS}`],
  ["failed", `JobStatus == 4 && ExitCode =!= ${SUCCESS}`],
  ["removed", "JobStatus == 3"],
]);
const STATE_TABS = [
  ["", "All"],
  ...[...CONSTRAINTS.keys()].map((state) => [state, state[0].toUpperCase() + state.slice(1)]),
];

const selected = new Map();
let reachesAll = false;

export function clearSelection() {
  selected.clear();
  reachesAll = false;
}

const extraColumns = (route) => [...new Set((route.query.columns ?? "").split(/[\s,]+/).filter(Boolean))];

function allOf(...constraints) {
  const parts = constraints.filter((part) => part?.trim());
  return parts.length > 1 ? parts.map((part) => `(${part})`).join(" && ") : parts[0];
}

/** An action takes no list of states, so the state goes into its constraint. */
const constraintOf = ({ query }, within) => allOf(within?.where, CONSTRAINTS.get(query.state), query.where);

/**
 * The manager cuts a costly page short. This asks on for a while, and then leaves it to the reader.
 * `within` is a submission, or nothing for all jobs.
 */
export async function loadJobs(route, signal, within) {
  const query = {
    ids: within?.ids.join(","),
    source: route.source,
    state: route.query.state,
    where: allOf(within?.where, route.query.where),
    order: route.query.order || (within ? null : NEWEST_FIRST),
    attrs: [...ROW_ATTRIBUTES, ...extraColumns(route)].join(","),
  };
  const [ads, deadline] = [[], performance.now() + SEARCH_MS];
  let next = route.query.page;
  do {
    const page = await getPage("jobs", { ...query, limit: PAGE - ads.length, page: next }, signal);
    ads.push(...page.items);
    next = page.next;
  } while (next && ads.length < PAGE && performance.now() < deadline);
  for (const ad of ads) if (selected.has(idOf(ad))) selected.set(idOf(ad), stateOf(ad));
  return { ads, next };
}

function searchForm(route, error) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { where, columns } = event.target.elements;
    go(changed({ where: where.value.trim(), columns: columns.value.trim() }));
  };
  const field = (name, label, props) =>
    h("input", {
      name,
      value: route.query[name] ?? "",
      "aria-label": label,
      autocomplete: "off",
      spellcheck: "false",
      ...props,
    });
  return h(
    "form.search",
    { onsubmit },
    field("where", "Constraint", {
      type: "search",
      "aria-invalid": Boolean(error && route.query.where) && "true",
      placeholder: 'Constraint, such as Owner == "ann" && MemoryUsage > 1000',
    }),
    field("columns", "More columns", { placeholder: "More columns" }),
    h("button", {}, "Apply"),
  );
}

function tickColumn(ads) {
  const set = (some, isOn) => {
    for (const ad of some) isOn ? selected.set(idOf(ad), stateOf(ad)) : selected.delete(idOf(ad));
    reachesAll = false;
    redraw();
  };
  const box = (some, label) => {
    const count = some.filter((ad) => reachesAll || selected.has(idOf(ad))).length;
    return h("input", {
      type: "checkbox",
      "aria-label": label,
      checked: count === some.length,
      indeterminate: count > 0 && count < some.length,
      onchange: ({ target }) => set(some, target.checked),
    });
  };
  return {
    title: "Select",
    kind: "tick",
    head: box(ads, "Select this page"),
    cell: (ad) => box([ad], `Select ${idOf(ad)}`),
  };
}

function columnsOf(ads, route, within) {
  const order = route.query.order || (within ? "ClusterId" : NEWEST_FIRST);
  const sorted = (title, name, kind, cell) => {
    const sort = order === name ? "ascending" : order === `-${name}` ? "descending" : null;
    const isDescendingNext = sort ? sort === "ascending" : kind !== "clips";
    return {
      title,
      kind,
      cell,
      sort,
      head: h("a", { href: changed({ order: isDescendingNext ? `-${name}` : name }) }, title),
    };
  };
  const titled = (text, kind) => h(kind, { title: shortened(text, 1000) }, shortened(text, 300));
  const state = (ad) => badge(stateOf(ad), [stateOf(ad), outcomeOf(ad)].filter(Boolean).join(" · "));
  return [
    !route.source && !snapshot.taken && tickColumn(ads),
    sorted("Job", "ClusterId", null, (ad) => h("a.opens", { href: link("job", idOf(ad)) }, idOf(ad))),
    { title: "State", cell: (ad) => h("span", { title: textOf(ad.HoldReason) || null }, state(ad)) },
    sorted("Name", "JobBatchName", "clips", (ad) => titled(nameOf(ad), "span")),
    sorted("Owner", "Owner", "clips", (ad) => textOf(ad.Owner)),
    ...extraColumns(route).map((name) =>
      sorted(`${plain(name)} `, name, "clips", (ad) => titled(textOf(attribute(ad, name)), "span")),
    ),
    { title: "Command", kind: "fills muted", cell: (ad) => titled(commandOf(ad), "code") },
    sorted(
      "Run time",
      "RemoteWallClockTime",
      "right",
      (ad) => runTimeOf(ad) !== null && duration(runTimeOf(ad)),
    ),
    sorted(
      "Memory",
      "MemoryUsage",
      "right",
      (ad) => numeric(ad.MemoryUsage) !== null && megabytes(ad.MemoryUsage),
    ),
    sorted("Submitted", "QDate", "right muted", (ad) => when(numeric(ad.QDate))),
    sorted("Changed", "EnteredCurrentStatus", "right muted", (ad) => when(numeric(ad.EnteredCurrentStatus))),
  ];
}

function selectionBar(route, within, hasMore) {
  const where = constraintOf(route, within);
  const subject = reachesAll
    ? {
        name: "all jobs that match",
        isOpenEnded: true,
        targets: { ids: within?.ids ?? [], where },
        states: CONSTRAINTS.has(route.query.state) ? [route.query.state] : STATES,
      }
    : {
        name: plural(selected.size, "job"),
        states: [...selected.values()],
        targets: { ids: [...selected.keys()] },
      };
  const widen = () => {
    reachesAll = true;
    redraw();
  };
  return h(
    "div.toolbar.selection",
    {},
    h(
      "span",
      { class: !selected.size && "muted" },
      reachesAll
        ? "All jobs that match, on every page"
        : selected.size
          ? `${plural(selected.size, "job")} selected`
          : "Select jobs to act on them",
    ),
    Boolean(selected.size && hasMore && where && !reachesAll) &&
      h("button", { onclick: widen }, "Select all that match"),
    h("div.push", {}, actionButtons({ ...subject, done: clearSelection })),
  );
}

function nothing(route, next) {
  if (next) return empty("None so far. This constraint is slow to check: Next searches on.");
  if (constraintOf(route) || route.query.page) return empty("No job matches.");
  return empty(
    prose(route.source ? "This source has no jobs." : "No jobs yet. `jobyard run -- COMMAND` queues one."),
  );
}

export function jobsPanel(found, route, error, within) {
  const { ads, next } = found ?? {};
  const isCutShort = next && ads.length < PAGE;
  return [
    h("div.toolbar", { key: "search" }, tabs("State", "state", STATE_TABS), searchForm(route, error)),
    error && problem(error),
    found &&
      h(
        "section.card",
        { key: "jobs" },
        ads.length
          ? [
              !route.source && selectionBar(route, within, next || route.query.page),
              table("Jobs", columnsOf(ads, route, within), ads, idOf),
            ]
          : nothing(route, next),
        Boolean(ads.length || next || route.query.page) &&
          pager(
            next,
            `${plural(ads.length, "job")}${isCutShort ? " so far; Next searches on" : next ? " on this page" : ""}`,
          ),
      ),
  ];
}

export const jobs = {
  title: () => "Jobs",
  showsErrors: true,
  enter: clearSelection,
  load: (route, signal) => loadJobs(route, signal),
  view: (found, route, { error }) => [
    heading("Jobs", route.source && muted("read-only")),
    jobsPanel(found, route, error),
  ],
};
