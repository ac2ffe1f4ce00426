// The end of a job's output, which follows the file until the reader scrolls up or selects some of it.

import { optional, send } from "./api.js";
import { idOf, textOf } from "./ads.js";
import { h, redraw } from "./dom.js";
import { bytes, plain } from "./format.js";
import { card, empty, muted, problem, prose, tabs } from "./widgets.js";

const AT_THE_END_PX = 24;
const LINES = 2000;
const ESCAPE_SEQUENCES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[(][A-Z])/g;

let shown = null;
let isScrolledUp = false;

export function resetOutput() {
  shown = null;
  isScrolledUp = false;
}

/** As a terminal would leave them: without colours, and with only the last state of a progress bar. */
function linesOf(text) {
  const settled = (line) => line.split("\r").findLast(Boolean) ?? "";
  const lines = text.replace(ESCAPE_SEQUENCES, "").replace(/\n$/, "").split("\n");
  return lines.slice(-LINES - 1).map((line) => settled(line).split("\t").map(plain).join("\t"));
}

export async function fetchTail(id, stream, signal) {
  const reply = await send(`/tail/${id}/${stream}`, { signal });
  if (!reply.headers.has("Output-Size")) return { size: null };
  const [size, data] = [Number(reply.headers.get("Output-Size")), await reply.arrayBuffer()];
  const lines = linesOf(new TextDecoder().decode(data));
  const isCut = size > data.byteLength || lines.length > LINES;
  return { size, isCut, text: lines.slice(isCut && lines.length > 1 ? 1 : 0).join("\n") };
}

export async function loadOutput(ad, route, signal) {
  const stream = route.query.output === "stderr" ? "Err" : "Out";
  // Before the start, a file of that name is some other run's.
  if (!ad.NumJobStarts) return { stream, isEarly: true };
  return { stream, ...(await optional(fetchTail(idOf(ad), stream, signal))) };
}

function isSelected() {
  const selection = getSelection();
  return !selection.isCollapsed && Boolean(document.querySelector(".output")?.contains(selection.anchorNode));
}

function screen(output) {
  const isPaused = shown?.stream === output.stream && (isScrolledUp || isSelected());
  if (!isPaused) shown = output;
  const after = (element) => isPaused || (element.scrollTop = element.scrollHeight);
  const onscroll = ({ target }) => {
    const isUp = target.scrollHeight - target.scrollTop - target.clientHeight > AT_THE_END_PX;
    if (isUp === isScrolledUp) return;
    isScrolledUp = isUp;
    redraw();
  };
  const resume = () => {
    getSelection().removeAllRanges();
    resetOutput();
    redraw();
  };
  return h(
    "div.screen",
    {},
    h(
      "pre.output",
      { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Output", after, onscroll },
      shown.text,
    ),
    shown.text !== output.text && h("button.primary", { onclick: resume }, "Show new output"),
  );
}

function body(output, ad) {
  const path = textOf(ad[output.stream]);
  if (output.problem) return problem(output.problem);
  if (output.isEarly) return empty("It has not started, so it has no output.");
  if (output.size === null)
    return empty(!path || path === "/dev/null" ? "This output is not kept." : `There is no file ${path}.`);
  if (output.size === 0) return empty("Nothing has been written to it.");
  const command = `jobyard logs ${idOf(ad)}${output.stream === "Err" ? " --stderr" : ""}`;
  return [
    screen(output),
    h(
      "footer",
      {},
      muted(
        bytes(output.size),
        output.isCut && prose(`, of which this is the end. \`${command}\` shows it all.`),
      ),
    ),
  ];
}

export const outputCard = (output, ad) =>
  card(
    "Output",
    tabs("Stream", "output", [
      ["", "stdout"],
      ["stderr", "stderr"],
    ]),
    body(output, ad),
  );
