// What an ad says. Any attribute may be missing or be an expression, above all in an attached pool.

import { now, numeric, plain, shellWords } from "./format.js";

export const STATES = ["succeeded", "failed", "removed", "removing", "running", "suspended", "held", "idle"];
const STATUS = { 1: "idle", 2: "running", 3: "removed", 5: "held", 6: "running", 7: "suspended" };

export const ROW_ATTRIBUTES = `ClusterId ProcId JobStatus JobBatchName Cmd Argv0 Args Arguments QDate Owner
  EnteredCurrentStatus RemoteWallClockTime JobCurrentStartDate ExitCode ExitBySignal ExitSignal JobSuccessExitCode
  MemoryUsage Redacted HoldReason DAGNodeName DAG_NodesTotal DAG_NodesFailed`.split(/\s+/);

export const idOf = (ad) => `${ad.ClusterId}.${ad.ProcId}`;
export const isActive = (ad) => [2, 6, 7].includes(ad.JobStatus);
export const textOf = (value) =>
  typeof value === "string" ? plain(value) : value == null ? "" : literal(value);
export const nameOf = (ad) => textOf(ad.DAGNodeName ?? ad.JobBatchName);

export function stateOf(ad) {
  if (ad.JobStatus !== 4) return STATUS[ad.JobStatus] ?? "unknown";
  if (ad.ExitBySignal === true) return "failed";
  if (typeof ad.ExitCode !== "number") return "completed";
  return ad.ExitCode === (numeric(ad.JobSuccessExitCode) ?? 0) ? "succeeded" : "failed";
}

export function outcomeOf(ad) {
  if (stateOf(ad) !== "failed") return "";
  return ad.ExitBySignal === true ? `signal ${textOf(ad.ExitSignal)}` : `exit ${ad.ExitCode}`;
}

export function runTimeOf(ad) {
  const [before, start] = [numeric(ad.RemoteWallClockTime), numeric(ad.JobCurrentStartDate)];
  if (start === null) return before || null;
  return (before ?? 0) + (isActive(ad) ? now() - start : 0);
}

function argumentsOf({ Arguments: quoted, Args: bare }) {
  if (typeof quoted !== "string" || !quoted)
    return (typeof bare === "string" && bare.match(/[^ \t\r\n]+/g)) || [];
  const unquote = (word) => word.replace(/'((?:[^']|'')*)'/g, (_, inside) => inside.replaceAll("''", "'"));
  return (quoted.slice(0, 20_000).match(/(?:[^ \t\r\n']|'[^']*')+/g) ?? []).map(unquote);
}

export function commandOf(ad) {
  const program = ad.Argv0 ?? (typeof ad.Cmd === "string" ? ad.Cmd.split("/").pop() : null);
  return typeof program === "string" ? plain(shellWords([program, ...argumentsOf(ad)])) : "";
}

export const quoted = (text) =>
  `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r")}"`;

/** A value as it is written in a ClassAd. */
export function literal(value) {
  if (value === null) return "undefined";
  if (typeof value === "string") return plain(quoted(value));
  if (Array.isArray(value)) return `{${value.map(literal).join(", ")}}`;
  if (typeof value !== "object") return String(value);
  if (typeof value.expr === "string") return plain(value.expr);
  return `[${Object.entries(value)
    .map(([name, each]) => `${plain(name)} = ${literal(each)}`)
    .join("; ")}]`;
}

export function attribute(ad, name) {
  return ad[Object.keys(ad).find((key) => key.toLowerCase() === name.toLowerCase())];
}
