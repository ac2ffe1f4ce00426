// The objects of `jobyard list`, each with its health.

import { quoted, textOf } from "./ads.js";
import { get, optional } from "./api.js";
import { h } from "./dom.js";
import { megabytes, number, numeric, plain } from "./format.js";
import { link } from "./route.js";
import { badge, card, heading, legend, muted, problem, prose, table, when } from "./widgets.js";

const MOST_ROWS = 200;
const HEALTH = { ok: "succeeded", warning: "held", error: "failed" };

const text = (title, name) => ({ title, kind: "clips", cell: (row) => textOf(row[name]) });
const figure = (title, pick, words = number) => ({
  title,
  kind: "right",
  cell: (row) => numeric(pick(row)) !== null && words(pick(row)),
});
const share = (title, name, words = number) => ({
  title,
  kind: "right",
  cell: (row) =>
    numeric(row[name]) !== null && [
      words(row[name]),
      row.type === "partitionable" &&
        numeric(row.total?.[name]) !== null &&
        muted(` free of ${words(row.total[name])}`),
    ],
});
const linked = (title, label, address) => ({
  title,
  kind: "clips",
  cell: (row) => h("a", { class: address(row) && "opens", href: address(row) }, textOf(label(row))),
});

const HEALTH_COLUMN = {
  title: "Health",
  kind: "wraps",
  cell(row) {
    const health = row.health ?? (row.problem ? "error" : "ok");
    return [
      badge(HEALTH[health], health),
      row.problem && muted(" ", prose(row.problem.replaceAll("\n  ", "; "))),
    ];
  },
};

const CLASSES = {
  submitters: [
    "Submitters",
    linked(
      "Name",
      (row) => row.name,
      (row) => row.name && link("jobs", null, { where: `Owner == ${quoted(row.name)}` }),
    ),
    { title: "Jobs", cell: (row) => legend(row.counts) },
    figure("CPUs", (row) => row.using?.cpus),
    figure("GPUs", (row) => row.using?.gpus),
    { title: "Last submitted", kind: "muted", cell: (row) => when(row.last_submitted) },
  ],
  engines: [
    "Engines",
    { title: "Name", cell: (row) => [plain(row.name), row.default && muted(" default")] },
    text("Kind", "kind"),
    figure("Waiting", (row) => row.waiting),
    figure("Active", (row) => row.active),
  ],
  sources: [
    "Sources",
    linked(
      "Name",
      (row) => row.name,
      (row) => row.kind === "schedd" && link("overview", null, { source: row.name }),
    ),
    text("Kind", "kind"),
    text("Owner", "owner"),
    figure("Files", (row) => row.files),
    { title: "Reading", cell: (row) => (row.caught_up ? "caught up" : "behind") },
  ],
  consumers: [
    "Consumers",
    text("Name", "name"),
    text("Kind", "kind"),
    text("Owner", "owner"),
    figure("Events behind", (row) => row.behind),
  ],
  daemons: [
    "Daemons",
    text("Name", "name"),
    text("Type", "type"),
    text("Machine", "machine"),
    text("Version", "version"),
    figure("Pid", (row) => row.pid, String),
    { title: "Started", kind: "muted", cell: (row) => when(row.started) },
  ],
  slots: [
    "Slots",
    text("Name", "name"),
    text("State", "state"),
    share("CPUs", "cpus"),
    share("GPUs", "gpus"),
    share("Memory", "memory", megabytes),
    linked(
      "Job",
      (row) => row.job,
      (row) => row.job && link("job", row.job, { source: row.source === "yard" ? null : row.source }),
    ),
    text("Owner", "owner"),
  ],
};
const OF_A_SOURCE = ["submitters", "daemons", "slots"];

function load({ source }, signal) {
  const names = source ? OF_A_SOURCE : Object.keys(CLASSES);
  return Promise.all(names.map(async (name) => [name, await optional(get(name, { source }, signal))]));
}

function section([name, rows]) {
  const [title, ...columns] = CLASSES[name];
  if (rows.problem) return card(title, null, problem(rows.problem));
  if (!rows.length) return card(title, muted("None"));
  return card(
    title,
    null,
    table(title, [...columns, HEALTH_COLUMN], rows.slice(0, MOST_ROWS)),
    rows.length > MOST_ROWS &&
      h(
        "footer",
        {},
        muted(prose(`${MOST_ROWS} of ${number(rows.length)}. \`jobyard list ${name}\` has them all.`)),
      ),
  );
}

export const yard = { load, title: () => "Yard", view: (classes) => [heading("Yard"), classes.map(section)] };
