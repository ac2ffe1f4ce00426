// One job: why it is as it is, its life, its output and its ad.

import { actionButtons } from "./actions.js";
import {
  commandOf,
  idOf,
  isActive,
  literal,
  nameOf,
  outcomeOf,
  quoted,
  runTimeOf,
  stateOf,
  textOf,
} from "./ads.js";
import { escape, get, optional } from "./api.js";
import { h, redraw } from "./dom.js";
import { duration, megabytes, moment, number, numeric, plain, shortened, snapshot } from "./format.js";
import { loadOutput, outputCard, resetOutput } from "./output.js";
import { link } from "./route.js";
import { loadEvents, timelineCard } from "./timeline.js";
import { explanation, loadWhy } from "./why.js";
import { badge, card, empty, facts, heading, muted } from "./widgets.js";

const POLL_MS = 1000;
const FOLDED_FROM = 240;

let filter = "";

async function load(route, signal, before) {
  const { source } = route;
  const ad = await get(`jobs/${escape(route.id)}`, { source }, signal);
  const isOwn = !source && !ad.Redacted;
  const [why, history, checkpoints, output] = await Promise.all([
    !ad.Redacted && loadWhy(idOf(ad), source, signal),
    isOwn ? loadEvents(ad, signal, before?.history) : null,
    isOwn && "CheckpointLedger" in ad ? optional(get(`jobs/${idOf(ad)}/checkpoints`, {}, signal)) : [],
    isOwn && !ad.DAG_File && loadOutput(ad, route, signal),
  ]);
  return { ad, why, history, checkpoints: checkpoints.problem ? [] : checkpoints, output };
}

function memory(ad) {
  const [used, booked] = [
    numeric(ad.MemoryUsage),
    numeric(ad.MemoryProvisioned) ?? numeric(ad.RequestMemory),
  ];
  if (used === null) return booked && `${megabytes(booked)} requested`;
  return [megabytes(used), booked > 0 && muted(` of ${megabytes(booked)}`)];
}

function details(ad) {
  const time = (value) => numeric(value) > 0 && moment(value);
  const cpu = [
    "RemoteUserCpu",
    "RemoteSysCpu",
    ...(isActive(ad) ? ["AttemptUserCpu", "AttemptSysCpu"] : []),
  ].reduce((total, name) => total + (numeric(ad[name]) ?? 0), 0);
  const workflow = numeric(ad.DAGMemberOf);
  return facts([
    ["Command", commandOf(ad) && h("code", {}, shortened(commandOf(ad), 2000)), "wide"],
    ["Directory", ad.Iwd && h("code", {}, textOf(ad.Iwd)), "wide"],
    [
      "Owner",
      typeof ad.Owner === "string" &&
        h("a", { href: link("jobs", null, { where: `Owner == ${quoted(ad.Owner)}` }) }, plain(ad.Owner)),
    ],
    [
      "Submission",
      h(
        "a",
        { href: link("submission", ad.ClusterId) },
        textOf(ad.JobBatchName) || `Cluster ${ad.ClusterId}`,
      ),
    ],
    workflow && ["Workflow", h("a", { href: link("workflow", workflow) }, `Graph of ${workflow}`)],
    ["Submitted", time(ad.QDate)],
    ["Started", time(ad.JobCurrentStartDate)],
    ["Finished", [3, 4].includes(ad.JobStatus) && time(ad.EnteredCurrentStatus)],
    ["Run time", runTimeOf(ad) !== null && duration(runTimeOf(ad))],
    ["CPU time", cpu > 0 && duration(cpu)],
    ["Attempts", numeric(ad.NumJobStarts) && number(ad.NumJobStarts)],
    ["CPUs", textOf(ad.RequestCpus)],
    ["Memory", memory(ad)],
    [
      "GPUs",
      ad.AssignedGPUs
        ? [textOf(ad.RequestGPUs), muted(`, card ${textOf(ad.AssignedGPUs)}`)]
        : ad.RequestGPUs && textOf(ad.RequestGPUs),
    ],
    ["Host", textOf(ad.RemoteHost ?? ad.LastRemoteHost)],
  ]);
}

function adCard(ad) {
  const wanted = filter.toLowerCase();
  const rows = Object.entries(ad)
    .map(([name, value]) => [plain(name), literal(value)])
    .filter((row) => row.some((text) => text.toLowerCase().includes(wanted)))
    .sort(([a], [b]) => (a.toLowerCase() < b.toLowerCase() ? -1 : 1));
  const oninput = ({ target }) => {
    filter = target.value;
    redraw();
  };
  // An environment may hold secrets, which should not be on the screen unasked.
  const value = (name, text) =>
    text.length < FOLDED_FROM && !/^Env(ironment)?$/.test(name)
      ? text
      : h("details", {}, h("summary", {}, `${number(text.length)} characters`), text);
  return card(
    "Ad",
    h("input", {
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter the ad",
      value: filter,
      oninput,
    }),
    rows.length
      ? h(
          "dl.ad",
          { tabindex: 0 },
          rows.map(([name, text]) =>
            h("div", { key: name }, h("dt", {}, name), h("dd", {}, value(name, text))),
          ),
        )
      : empty("No attribute matches."),
  );
}

function view({ ad, why, history, checkpoints, output }, route) {
  const [id, state] = [idOf(ad), why?.[0]?.state ?? stateOf(ad)];
  const hasOutput = output && !snapshot.taken;
  const isWorkflow = !route.source && Boolean(ad.DAG_File);
  const subject = {
    name: `${isWorkflow ? "workflow" : "job"} ${id}`,
    states: [state],
    targets: { ids: [id] },
  };
  return [
    heading(
      [`Job ${id}`, nameOf(ad) && muted(` ${nameOf(ad)}`)],
      badge(state, [state, outcomeOf(ad)].filter(Boolean).join(" · ")),
      isWorkflow && h("a", { href: link("workflow", ad.ClusterId) }, "Its graph"),
      !route.source && !ad.Redacted && actionButtons(subject),
    ),
    why
      ? explanation(why, id)
      : h("div.why", {}, "This is another user's job, so you see only what is public of it."),
    h(
      "div.columns",
      {},
      h("div", {}, timelineCard(history, ad, checkpoints, route), hasOutput && outputCard(output, ad)),
      h("div", {}, card("Details", null, details(ad)), adCard(ad)),
    ),
  ];
}

export const job = {
  load,
  view,
  title: (route) => `Job ${plain(route.id)}`,
  enter: resetOutput,
  pollMs: (data) => data && isActive(data.ad) && POLL_MS,
};
