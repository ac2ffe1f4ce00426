// Who used what, as a table and as CSV.

import { tell } from "./actions.js";
import { get, request } from "./api.js";
import { h } from "./dom.js";
import { duration, megabytes, number, numeric, plain } from "./format.js";
import { empty, heading, muted, table, tabs } from "./widgets.js";

const MOST_ROWS = 500;
const GROUPS = [
  ["", "Batch"],
  ["owner", "Owner"],
  ["day", "Day"],
];
const RANGES = [
  ["24h", "1 day"],
  ["", "1 week"],
  ["30d", "30 days"],
  ["365d", "1 year"],
];

function queryOf({ source, query }) {
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const by =
    query.by === "day"
      ? { by: "owner", period: "day", timezone }
      : { by: query.by || "owner,batch", period: "all" };
  return { source, since: query.range || "7d", ...by };
}

async function download(route) {
  try {
    const file = await (await request("usage", { ...queryOf(route), format: "csv" })).blob();
    const anchor = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(file),
      download: "usage.csv",
    });
    anchor.click();
    URL.revokeObjectURL(anchor.href);
  } catch (error) {
    tell(error.message, true);
  }
}

function view(rows, route) {
  const figure = (title, name, text) => ({
    title,
    kind: "right",
    cell: (row) => (numeric(row[name]) ? text(row[name]) : muted("–")),
  });
  const hours = (value) => value.toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
  const label = (title, name) =>
    name in rows[0] && {
      title,
      kind: "clips",
      cell: (row) => (row[name] ? plain(row[name]) : muted("no name")),
    };
  const ordered =
    route.query.by === "day" ? rows.toReversed() : rows.toSorted((a, b) => b.cpu_hours - a.cpu_hours);
  return [
    heading("Usage"),
    h(
      "div.toolbar",
      {},
      tabs("Group by", "by", GROUPS),
      tabs("Period", "range", RANGES),
      h("button.push", { onclick: () => download(route) }, "Download CSV"),
    ),
    h(
      "section.card",
      {},
      rows.length
        ? table(
            "Usage",
            [
              label("Day", "period"),
              label("Batch", "batch"),
              label("Owner", "owner"),
              figure("Jobs ended", "jobs", number),
              figure("Failed", "failed", number),
              figure("CPU hours booked", "cpu_hours", hours),
              figure("CPU hours used", "cpu_hours_used", hours),
              figure("GPU hours", "gpu_hours", hours),
              figure("Mean wait", "mean_wait_seconds", duration),
              figure("Memory requested", "memory_requested", megabytes),
              figure("Memory used", "memory_used", megabytes),
            ],
            ordered.slice(0, MOST_ROWS),
          )
        : empty("No job ran in this period."),
      rows.length > MOST_ROWS &&
        h("footer", {}, muted(`${MOST_ROWS} of ${number(rows.length)} rows. The CSV has them all.`)),
    ),
  ];
}

export const usage = {
  load: (route, signal) => get("usage", queryOf(route), signal),
  view,
  title: () => "Usage",
};
