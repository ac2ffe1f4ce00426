// A workflow's graph, coloured by the state of its nodes.

import { escape, get } from "./api.js";
import { h, redraw } from "./dom.js";
import { number, plain, plural } from "./format.js";
import { arrange } from "./layout.js";
import { link } from "./route.js";
import { loadSubmission, submissionHead } from "./submissions.js";
import { explanation, loadWhy } from "./why.js";
import { card, empty, muted } from "./widgets.js";

const MOST_NODES = 2000;
const MOST_EDGES = 10_000;
const MOST_WAYPOINTS = 4000;
const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP, MARGIN] = [150, 40, 76, 12, 20];
const LONGEST_LABEL = 19;
const ZOOMS = [0.15, 0.25, 0.4, 0.6, 0.8, 1, 1.25];
const SMALLEST_FIT = 0.8;
const COLOURS = { waiting: "idle", ready: "idle", pre: "running", post: "running", futile: "removed" };
const WORDS = { pre: "PRE script", post: "POST script", futile: "will not run", idle: "queued" };

const BY_INTEREST = ["failed", "held", "running", "idle"];
const KINDS = { subdag: "sub-DAG", final: "FINAL", service: "SERVICE", provisioner: "PROVISIONER" };

let zoom = null;
let filter = "";

/** Many parents of many children meet in one point, in place of an edge for each pair. */
function placesOf({ nodes, joins }) {
  let count = nodes.length;
  const edges = joins.flatMap(({ parents, children }) => {
    if (parents.length * children.length <= parents.length + children.length) {
      return parents.flatMap((parent) => children.map((child) => [parent, child]));
    }
    const point = count++;
    return [...parents.map((parent) => [parent, point]), ...children.map((child) => [point, child])];
  });
  const { column, row, paths } = arrange(count, edges, MOST_WAYPOINTS);
  const widths = [];
  column.forEach((each, vertex) => (widths[each] = vertex < nodes.length ? WIDTH : (widths[each] ?? 0)));
  const lefts = [MARGIN];
  for (const width of widths) lefts.push(lefts.at(-1) + (width ?? 0) + COLUMN_GAP);
  const places = column.map((each, vertex) => ({
    left: lefts[each],
    right: lefts[each] + widths[each],
    y: MARGIN + HEIGHT / 2 + Math.round(row[vertex] * (HEIGHT + ROW_GAP)),
  }));
  for (const place of places.slice(nodes.length, count))
    place.left = place.right = (place.left + place.right) / 2;
  const height = places.reduce((most, { y }) => Math.max(most, y), 0) + HEIGHT / 2 + MARGIN;
  const edgesDrawn = paths
    .slice(0, MOST_EDGES)
    .map((path) => ({ from: path[0], d: curve(path.map((vertex) => places[vertex])) }));
  return {
    places,
    edges: edgesDrawn,
    edgeCount: paths.length,
    points: places.slice(nodes.length, count),
    width: lefts.at(-1) - COLUMN_GAP + MARGIN,
    height,
  };
}

function curve([first, ...rest]) {
  let from = first;
  const steps = rest.map((to, index) => {
    const middle = (from.right + to.left) / 2;
    const step = `C${middle} ${from.y} ${middle} ${to.y} ${to.left} ${to.y}${index < rest.length - 1 ? `H${to.right}` : ""}`;
    from = to;
    return step;
  });
  return `M${first.right} ${first.y}${steps.join("")}`;
}

async function load(route, signal, before) {
  const [graph, each, why] = await Promise.all([
    get(`workflows/${escape(route.id)}/graph`, { limit: MOST_NODES }, signal),
    loadSubmission(route, signal),
    loadWhy(route.id, "", signal),
  ]);
  const shape = JSON.stringify([graph.nodes.length, graph.joins]);
  return { graph, each, why, shape, layout: shape === before?.shape ? before.layout : placesOf(graph) };
}

/** To the nearest node in that direction. */
function onArrow(event, layout, count) {
  const [dx, dy] =
    { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  const here = layout.places[event.target.dataset.index];
  if (!here || dx === undefined) return;
  event.preventDefault();
  const away = ({ left, y }) => [Math.abs(left - here.left), Math.abs(y - here.y)];
  const isThatWay = ({ left, y }) =>
    dx ? Math.sign(left - here.left) === dx : left === here.left && Math.sign(y - here.y) === dy;
  const [nearest] = layout.places
    .slice(0, count)
    .filter(isThatWay)
    .sort((a, b) => away(a)[0] - away(b)[0] || away(a)[1] - away(b)[1]);
  event.currentTarget.querySelector(`[data-index="${layout.places.indexOf(nearest)}"]`)?.focus();
}

const wordOf = (node) => WORDS[node.state] ?? node.state;
const matches = (node) => `${node.name} ${wordOf(node)}`.toLowerCase().includes(filter.toLowerCase());

/** Names often differ only at their ends. */
function label(name) {
  const chars = [...name];
  const half = Math.floor(LONGEST_LABEL / 2);
  return chars.length > LONGEST_LABEL ? [...chars.slice(0, half), "…", ...chars.slice(-half)].join("") : name;
}

function drawNode(node, index, { left, y }, isEntry) {
  const name = plain(node.name);
  const status = [wordOf(node), KINDS[node.kind], node.retries > 0 && `retry ${node.retries}`]
    .filter(Boolean)
    .join(" · ");
  const href =
    node.cluster &&
    (node.kind === "subdag" ? link("workflow", node.cluster) : link("job", `${node.cluster}.0`));
  return h(
    "a.node.opens",
    {
      key: index,
      href,
      tabindex: isEntry ? 0 : -1,
      class: !matches(node) && "dim",
      "data-index": index,
      "data-state": COLOURS[node.state] ?? node.state,
      "aria-label": `${name}, ${status}`,
    },
    h("title", {}, [name, status, node.details && plain(node.details)].filter(Boolean).join("\n")),
    h("rect", { x: left, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 7 }),
    h("text", { x: left + 10, y: y - 3 }, label(name)),
    h("text", { x: left + 10, y: y + 12 }, status),
  );
}

function picture({ nodes }, layout, scale) {
  const { width, height, places, edges, points } = layout;
  const isMet = ({ from }) => nodes[from]?.state === "succeeded";
  const lines = (some, props) => h("path.edge", { ...props, d: some.map(({ d }) => d).join("") });
  // A large graph opens at a node that matters, which is also where the Tab key enters it.
  const firsts = BY_INTEREST.map((state) => nodes.findIndex((node) => node.state === state));
  const entry = firsts.find((index) => index >= 0) ?? 0;
  const after = (canvas) => {
    if (scale === canvas.drawnAt) return;
    const [x, y] = canvas.middle ?? [places[entry].right, places[entry].y];
    canvas.scrollTo(x * scale - canvas.clientWidth / 2, y * scale - canvas.clientHeight / 2);
    canvas.drawnAt = scale;
  };
  const onscroll = ({ target: canvas }) => {
    canvas.middle = [
      (canvas.scrollLeft + canvas.clientWidth / 2) / scale,
      (canvas.scrollTop + canvas.clientHeight / 2) / scale,
    ];
  };
  return h(
    "div.canvas",
    { after, onscroll, onkeydown: (event) => onArrow(event, layout, nodes.length) },
    h(
      "svg",
      {
        viewBox: `0 0 ${width} ${height}`,
        width: width * scale,
        height: height * scale,
        role: "group",
        "aria-label": "Nodes",
      },
      lines(
        edges.filter((edge) => !isMet(edge)),
        {},
      ),
      lines(edges.filter(isMet), { class: "met", "data-state": "succeeded" }),
      points.map(({ left, y }) => h("circle.join", { cx: left, cy: y, r: 4 })),
      nodes.map((node, index) => drawNode(node, index, places[index], index === entry)),
    ),
  );
}

function controls(scale) {
  const step = (label, text, to) =>
    h(
      "button",
      {
        "aria-label": label,
        "aria-disabled": !to && "true",
        onclick: () => {
          zoom = to ?? zoom;
          redraw();
        },
      },
      text,
    );
  const oninput = ({ target }) => {
    filter = target.value;
    redraw();
    document.querySelector(".node:not(.dim)")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    document.querySelector(".node:not(.dim)")?.focus();
  };
  return h(
    "div.toolbar",
    {},
    h("input", {
      type: "search",
      placeholder: "Find a name or state",
      "aria-label": "Find nodes",
      value: filter,
      oninput,
      onkeydown,
    }),
    step(
      "Zoom out",
      "−",
      ZOOMS.findLast((each) => each < scale),
    ),
    step(
      "Zoom in",
      "+",
      ZOOMS.find((each) => each > scale),
    ),
  );
}

function view({ graph, each, why, layout }, route) {
  const room = Math.min(document.documentElement.clientWidth, 1440) - 70;
  const scale = zoom ?? Math.max(SMALLEST_FIT, Math.min(1, room / layout.width));
  const left = [
    graph.truncated &&
      `Only ${number(graph.nodes.length)} of its ${plural(graph.node_count, "node")} are drawn. Its jobs list the rest.`,
    layout.edgeCount > MOST_EDGES && `Only ${number(MOST_EDGES)} of its edges are drawn.`,
  ]
    .filter(Boolean)
    .join(" ");
  return [
    submissionHead(each, route),
    card(
      String(graph.id) === each.id ? "Graph" : `Sub-DAG ${graph.id}`,
      controls(scale),
      graph.nodes.length ? picture(graph, layout, scale) : empty("It has no nodes."),
      left && h("footer", {}, muted(left)),
    ),
    explanation(why, `${graph.id}.0`),
  ];
}

export const workflow = {
  load,
  view,
  title: (route) => `Workflow ${plain(route.id)}`,
  enter() {
    [zoom, filter] = [null, ""];
  },
};
