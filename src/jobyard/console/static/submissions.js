// Submissions: the list of them, and one with its jobs.

import { actionButtons } from "./actions.js";
import { STATES, textOf } from "./ads.js";
import { escape, get, getPage, optional } from "./api.js";
import { h } from "./dom.js";
import { number, plain, shellWords, shortened } from "./format.js";
import { clearSelection, jobsPanel, loadJobs } from "./jobs.js";
import { changed, go, link } from "./route.js";
import {
  empty,
  heading,
  legend,
  muted,
  pager,
  problem,
  progress,
  prose,
  table,
  tabs,
  total,
  when,
} from "./widgets.js";

const PAGE = 50;

const commandOf = (each) => shortened(plain(shellWords((each.command ?? []).map(String))), 300);
export const titleOf = (each) =>
  each.name ? shortened(plain(each.name), 300) : commandOf(each) || `Submission ${each.id}`;
/** A workflow's progress is that of its nodes. */
const countsOf = (each) => each.nodes ?? each.counts;
const wordsOf = (each) => (each.nodes ? { futile: "will not run", idle: "waiting" } : {});
const hasGraph = (each, route) => each.kind === "workflow" && !route.source && Boolean(each.nodes);

export function submissionTable(rows, route, isBrief) {
  const done = ({ succeeded }) => number(succeeded);
  return table(
    "Submissions",
    [
      { title: "Id", kind: "muted", cell: (each) => plain(each.id) },
      {
        title: "Name",
        kind: "fills",
        cell: (each) => [
          h(
            "a.opens",
            { href: link(hasGraph(each, route) ? "workflow" : "submission", each.id), title: titleOf(each) },
            titleOf(each),
          ),
          each.kind === "workflow"
            ? muted(" workflow")
            : !isBrief && each.name && h("code.muted", {}, ` ${commandOf(each)}`),
        ],
      },
      !isBrief && { title: "Owner", kind: "clips", cell: (each) => textOf(each.owner) },
      { title: "Progress", kind: "bar", cell: (each) => progress(countsOf(each)) },
      {
        title: "Done",
        kind: "right",
        cell: (each) => [done(countsOf(each)), muted(` / ${number(total(countsOf(each)))}`)],
      },
      !isBrief && {
        title: "The rest",
        cell: (each) => legend({ ...countsOf(each), succeeded: 0 }, wordsOf(each)),
      },
      { title: "Submitted", kind: "right muted", cell: (each) => when(each.submitted) },
    ],
    rows,
    (each) => each.id,
  );
}

function filters(route) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { name, owner } = event.target.elements;
    go(changed({ name: name.value, owner: owner.value.trim() }));
  };
  const field = (name, label) =>
    h("input", {
      name,
      type: "search",
      value: route.query[name] ?? "",
      placeholder: label,
      "aria-label": label,
      autocomplete: "off",
    });
  return h(
    "div.toolbar",
    {},
    tabs("Scope", "scope", [
      ["", "All"],
      ["queue", "Unfinished"],
      ["history", "Finished"],
    ]),
    h(
      "form.toolbar.push",
      { onsubmit },
      field("name", "Name"),
      field("owner", "Owner"),
      h("button", {}, "Apply"),
    ),
  );
}

export const submissions = {
  title: () => "Submissions",
  showsErrors: true,
  load({ source, query: { scope, name, owner, page } }, signal) {
    return getPage("submissions", { source, scope, name, owner, page, limit: PAGE }, signal);
  },
  view(found, route, { error }) {
    const isFiltered = ["scope", "name", "owner", "page"].some((name) => route.query[name]);
    return [
      heading("Submissions"),
      filters(route),
      error && problem(error),
      found &&
        h(
          "section.card",
          {},
          found.items.length
            ? submissionTable(found.items, route)
            : empty(
                isFiltered || route.source
                  ? "No submission matches."
                  : prose("Nothing has been submitted. `jobyard run -- COMMAND` queues a job."),
              ),
          Boolean(found.next || route.query.page) && pager(found.next, ""),
        ),
    ];
  },
};

export const loadSubmission = ({ id, source }, signal) =>
  get(`submissions/${escape(id)}`, { source, jobs: 0 }, signal);

/** The top of a submission's page, and of a workflow's. */
export function submissionHead(each, route) {
  const states = STATES.filter((state) => each.counts[state] || each.nodes?.[state]);
  const name = `${each.kind === "workflow" ? "workflow" : "all the jobs of"} ${shortened(titleOf(each), 60)}`;
  const view = (page, text) =>
    h("a", { href: link(page, each.id), "aria-current": route.name === page && "true" }, text);
  return [
    heading(
      titleOf(each),
      hasGraph(each, route) &&
        h("nav.tabs.stays", { "aria-label": "View" }, view("workflow", "Graph"), view("submission", "Jobs")),
      !route.source && actionButtons({ name, states, targets: { ids: each.ids, where: each.where } }),
    ),
    h(
      "section.card.standing",
      { key: "standing", "aria-label": "Progress" },
      h(
        "div.toolbar",
        {},
        muted(
          `${each.kind === "workflow" ? "Workflow" : "Submission"} ${plain(each.id)} by ${textOf(each.owner)}, `,
          when(each.submitted),
        ),
        each.name && each.kind !== "workflow" && h("code.muted", {}, shortened(commandOf(each), 90)),
        h("span.push", {}, legend(countsOf(each), wordsOf(each))),
      ),
      progress(countsOf(each)),
    ),
  ];
}

export const submission = {
  title: (route) => `Submission ${plain(route.id)}`,
  enter: clearSelection,
  async load(route, signal) {
    const each = await loadSubmission(route, signal);
    return { each, found: await optional(loadJobs(route, signal, each)) };
  },
  view({ each, found }, route) {
    return [submissionHead(each, route), jobsPanel(found.problem ? null : found, route, found.problem, each)];
  },
};
