// Areas over time, stacked. The pointer or the arrow keys pick a moment to read.

import { h, redraw } from "./dom.js";
import { clock, day, moment, number } from "./format.js";

const TIME_STEPS = [
  60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 1209600,
];
const MOST_TIME_TICKS = 5;

let picked = null;

function pick(index) {
  if (index === picked) return;
  picked = index;
  redraw();
}

function scaleFor(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(peak, 2) / 2));
  const step = [1, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * magnitude).find((step) => 2 * step >= peak);
  return [0, step, 2 * step];
}

function timeTicks(start, end) {
  const step = TIME_STEPS.find((step) => (end - start) / step <= MOST_TIME_TICKS) ?? TIME_STEPS.at(-1) * 6;
  const zone = new Date(end * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let time = Math.ceil((start - zone) / step) * step + zone; time <= end; time += step) ticks.push(time);
  return ticks.map((time) => [time, step >= 86400 ? day(time) : clock(time)]);
}

const compact = (value) => value.toLocaleString("en", { notation: "compact" });
const amount = (value) => number(value, value < 10 ? 1 : 0);

/** Each of `series` has `name`, `state` (its colour) and `values`, one for each step from `start`. */
export function chart({ title, start, step, series, capacity }) {
  const count = series[0].values.length;
  const levels = [Array(count).fill(0)];
  for (const { values } of series)
    levels.push(values.map((value, index) => (value ?? 0) + levels.at(-1)[index]));
  const peak = Math.max(...levels.at(-1));
  const scale = scaleFor(Math.max(peak, capacity ?? 0));
  const y = (value) => (100 - (100 * value) / scale.at(-1)).toFixed(2);
  const edge = (level) =>
    level.flatMap((value, index) => [`${index},${y(value)}`, `${index + 1},${y(value)}`]);
  const area = ({ name, state }, layer) =>
    h("polygon", {
      key: name,
      "data-state": state,
      points: [...edge(levels[layer + 1]), ...edge(levels[layer]).reverse()].join(" "),
    });
  const rule = (value, kind) => h("line", { class: kind, x1: 0, x2: count, y1: y(value), y2: y(value) });

  const at = picked !== null && picked < count ? picked : null;
  const clamp = (index) => Math.max(0, Math.min(count - 1, Math.floor(index)));
  const onpointermove = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    pick(clamp((count * (clientX - box.left)) / box.width));
  };
  const onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -count, End: count }[event.key];
    if (!by) return;
    event.preventDefault();
    pick(clamp((at ?? count) + by));
  };
  const leave = () => pick(null);
  const reading = ({ name, state, values, current }) =>
    h(
      "span",
      { key: name, "data-state": state },
      h("b", {}, amount((at === null ? (current ?? values.at(-1)) : values[at]) ?? 0)),
      capacity > 0 ? ` of ${number(capacity)} ${name}` : ` ${name}`,
    );

  return h(
    "section.card.chart",
    { key: title, "aria-label": title },
    h(
      "header",
      {},
      h("h2", {}, title, at !== null && h("span.muted", {}, ` ${moment(start + at * step, step < 60)}`)),
      h("span.legend", {}, series.map(reading)),
    ),
    h(
      "div.plot",
      {
        tabindex: 0,
        role: "img",
        "aria-label": `${title} over time, at most ${amount(peak)}`,
        onpointermove,
        onkeydown,
        onpointerleave: leave,
        onblur: leave,
      },
      h(
        "svg",
        { viewBox: `0 0 ${count} 100`, preserveAspectRatio: "none" },
        scale.map((value) => rule(value, "grid")),
        series.map(area),
        capacity > 0 && rule(capacity, "limit"),
        at !== null && h("line.cursor", { x1: at + 0.5, x2: at + 0.5, y1: 0, y2: 100 }),
      ),
      scale.map((value) => h("span.y", { style: `top: ${y(value)}%` }, compact(value))),
      timeTicks(start, start + count * step).map(([time, text]) =>
        h("span.x", { style: `left: ${(100 * (time - start)) / (count * step)}%` }, text),
      ),
    ),
  );
}
