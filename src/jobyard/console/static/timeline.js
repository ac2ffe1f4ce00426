// A job's life: its waits, attempts and holds on one bar, with its checkpoints, and then event by event.

import { optional, request } from "./api.js";
import { idOf, literal, stateOf, textOf } from "./ads.js";
import { h } from "./dom.js";
import { bytes, capital, duration, moment, now, number, plural, secondsOf } from "./format.js";
import { changed } from "./route.js";
import { card, muted, problem } from "./widgets.js";

const LISTED = 12;
const MOST_LISTED = 2000;
const MOST_DRAWN = 300;
const LEADS_TO = {
  submit: "idle",
  execute: "running",
  evict: "idle",
  hold: "held",
  release: "idle",
  suspend: "suspended",
  continue: "running",
  terminate: null,
  abort: null,
};
const SPAN_WORDS = { idle: "waiting", running: "running", held: "held", suspended: "suspended" };

async function fetchEvents(id, signal, before) {
  const stream = await (await request("events", { ids: id, after: before?.cursor }, signal)).text();
  const lines = stream.split("\n");
  const fresh = lines
    .filter((line) => line.startsWith('data: {"cursor"'))
    .map((line) => JSON.parse(line.slice(6)));
  const cursor =
    lines
      .findLast((line) => /^(id|): /.test(line))
      ?.split(" ")
      .pop() ?? before?.cursor;
  return { cursor, events: [...(before?.events ?? []), ...fresh] };
}

/** After the first time, only for what is new. */
export const loadEvents = (ad, signal, before) =>
  optional(fetchEvents(idOf(ad), signal, before?.events && before));

/** For a job whose events are not to be had. An ad tells only of the last attempt. */
function eventsFrom(ad) {
  const state = stateOf(ad);
  const end = { 3: "abort", 4: "terminate", 5: "hold", 7: "suspend" }[ad.JobStatus];
  const attrs = {
    Reason: ad.RemoveReason,
    HoldReason: ad.HoldReason,
    ReturnValue: ad.ExitCode,
    TerminatedBySignal: ad.ExitBySignal === true ? ad.ExitSignal : undefined,
  };
  const events = [
    { type: "submit", time: ad.QDate, attrs: {} },
    {
      type: "execute",
      time: ad.JobCurrentStartDate,
      attrs: { ExecuteHost: ad.RemoteHost ?? ad.LastRemoteHost },
    },
    state === "idle" && ad.JobCurrentStartDate && { type: "evict", time: ad.EnteredCurrentStatus, attrs: {} },
    end && { type: end, time: (end === "terminate" && ad.CompletionDate) || ad.EnteredCurrentStatus, attrs },
  ];
  return events.filter((event) => typeof event?.time === "number" && event.time > 0);
}

function exitOf({ TerminatedBySignal: signal, ReturnValue: code }) {
  return signal !== undefined
    ? `Killed by signal ${signal}`
    : code !== undefined
      ? `Exited with code ${code}`
      : "Ended";
}

/** Each as {time, type, state, title, detail}. */
function entriesOf(events, ad, checkpoints) {
  const kept = new Map(checkpoints.map((each) => [each.generation, each]));
  const starts = events.filter(({ type }) => type === "execute").length;
  let attempt = typeof ad.NumJobStarts === "number" ? Math.max(0, ad.NumJobStarts - starts) : 0;
  let submits = 0;
  const describe = (type, attrs) => {
    const reason = textOf(attrs.Reason ?? attrs.HoldReason ?? attrs.Info ?? attrs.Message);
    const size = kept.get(attrs.Generation)?.size;
    const isSuccess =
      attrs.TerminatedBySignal === undefined && attrs.ReturnValue === (ad.JobSuccessExitCode ?? 0);
    switch (type) {
      case "submit":
        return submits++ ? ["idle", "Queued again", textOf(attrs.LogNotes)] : ["idle", "Submitted"];
      case "execute":
        return [
          "running",
          `Attempt ${++attempt} started`,
          attrs.ExecuteHost && `on ${textOf(attrs.ExecuteHost)}`,
        ];
      case "checkpoint":
        return [
          "checkpoint",
          `Checkpoint ${attrs.Generation ?? ""}`,
          size !== undefined && `kept, ${bytes(size)}`,
        ];
      case "evict":
        return attrs.TerminatedAndRequeued
          ? ["failed", exitOf(attrs), reason]
          : ["suspended", "Evicted", reason];
      case "terminate":
        return [isSuccess ? "succeeded" : "failed", exitOf(attrs)];
      case "abort":
        return ["removed", "Removed", reason];
      case "hold":
        return ["held", "Held", textOf(attrs.HoldReason)];
      case "release":
        return ["idle", "Released", reason];
      case "suspend":
        return ["suspended", "Suspended"];
      case "continue":
        return ["running", "Continued"];
      case "edit":
        return ["removed", "Edited", `${textOf(attrs.Attribute)} = ${literal(attrs.Value ?? null)}`];
      case "generic":
        return [attrs.Checkpoint === "resumed" ? "checkpoint" : "held", capital(textOf(attrs.Info))];
      default:
        return ["removed", capital(type.replaceAll("_", " ")), reason];
    }
  };
  return events.map(({ type, time, attrs }) => {
    const [state, title, detail] = describe(type, attrs);
    return { time: secondsOf(time), type, state, title, detail, attempt };
  });
}

function spansOf(entries, end, isHeld) {
  const spans = [];
  let open = null;
  for (const { type, time, attempt } of entries) {
    // The processes of a job that is held end after the hold, which still stands.
    if (!(type in LEADS_TO) || (type === "evict" && open?.state === "held")) continue;
    // A job that is submitted on hold has no event for that hold.
    if (type === "release" && open?.state === "idle") open.state = "held";
    if (open) open.end = time;
    open = LEADS_TO[type] && { state: LEADS_TO[type], start: time, end, attempt };
    if (open) spans.push(open);
  }
  if (isHeld && open?.state === "idle") open.state = "held";
  return spans;
}

function bar(entries, ad) {
  const isOver = [3, 4].includes(ad.JobStatus);
  const end = Math.max(isOver ? 0 : now(), entries.at(-1).time);
  const [all, start] = [spansOf(entries, end, ad.JobStatus === 5), entries[0].time];
  const percent = (seconds) => (100 * seconds) / Math.max(end - start, 0.001);
  const piece = (span) => {
    const label = span.state === "running" ? `Attempt ${span.attempt}` : SPAN_WORDS[span.state];
    const width = percent(span.end - span.start);
    const style = `left: ${percent(span.start - start)}%; width: ${width}%`;
    return h(
      "span.span",
      { "data-state": span.state, style, title: `${label}, ${duration(span.end - span.start)}` },
      width > 11 && label,
    );
  };
  const saves = entries.filter(({ type }) => type === "checkpoint");
  const mark = ({ time, title }) =>
    h("span.mark", { style: `left: ${percent(time - start)}%`, title: `${title}, ${moment(time)}` });
  const totals = Object.entries(SPAN_WORDS).map(([state, word]) => [
    state,
    word,
    all.reduce((total, span) => total + (span.state === state ? span.end - span.start : 0), 0),
  ]);
  return h(
    "div.life",
    {},
    h(
      "div.track",
      { "aria-hidden": "true" },
      all.slice(-MOST_DRAWN).map(piece),
      saves.slice(-MOST_DRAWN).map(mark),
    ),
    h(
      "div.axis",
      {},
      muted(moment(start)),
      h(
        "span.legend",
        {},
        totals.map(
          ([state, word, seconds]) =>
            seconds > 0 && h("span", { "data-state": state }, h("b", {}, duration(seconds)), ` ${word}`),
        ),
        saves.length > 0 && h("span", { "data-state": "checkpoint" }, plural(saves.length, "checkpoint")),
      ),
      muted(isOver ? moment(end) : "now"),
    ),
  );
}

/** A run of checkpoints is one line, so that they cannot crowd out the attempts. */
function folded(entries) {
  const lines = [];
  for (const entry of entries) {
    const last = lines.at(-1);
    if (entry.type !== "checkpoint" || last?.type !== "checkpoint") lines.push(entry);
    else {
      const earlier = (last.earlier ?? 0) + 1;
      lines[lines.length - 1] = {
        ...entry,
        earlier,
        title: `${entry.title}, and ${number(earlier)} before it`,
      };
    }
  }
  return lines;
}

export function timelineCard(history, ad, checkpoints, route) {
  const isFromAd = !history?.events?.some(({ type }) => type !== "notice");
  const entries = entriesOf(isFromAd ? eventsFrom(ad) : history.events, ad, checkpoints);
  const lines = route.query.events ? entries.slice(-MOST_LISTED) : folded(entries).slice(-LISTED);
  const line = ({ time, state, title, detail }) =>
    h(
      "li",
      { "data-state": state },
      h("time", {}, moment(time)),
      h("div", {}, h("b", {}, title), " ", muted(detail)),
    );
  const toggle = route.query.events
    ? h("a", { href: changed({ events: null }) }, "Fewer")
    : lines.length < entries.length &&
      h("a", { href: changed({ events: "all" }) }, `All ${number(entries.length)} events`);
  const moves = entries.filter(({ type }) => type !== "notice");
  return card(
    "Timeline",
    toggle,
    history?.problem && problem(history.problem),
    moves.length > 0 && bar(moves, ad),
    h("ol.events", {}, lines.map(line)),
    isFromAd && h("footer", {}, muted("Drawn from its ad, which tells only of the last attempt.")),
  );
}
