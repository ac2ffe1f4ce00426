// Pages describe themselves with h(), and patch() makes the document match. A string only ever becomes a text
// node, and elements that stay keep their focus, selection and scroll position through a live update.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "selected", "indeterminate"]);
const drawn = new WeakMap();

const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";
const flatten = (children) =>
  children
    .flat(Infinity)
    .filter(isShown)
    .map((child) => (child.tag ? child : String(child)));

/** `selector` is a tag with classes, as in "span.badge". `key` tells siblings apart; `after` gets the element. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, props?.class].filter(Boolean).join(" ") || null;
  return { tag, props: { ...props, class: className }, children: flatten(children) };
}

const identity = (node) => (node.tag ? `${node.tag} ${node.props.key ?? node.props.id ?? ""}` : "text");

export function patch(parent, ...children) {
  const spare = new Map();
  for (const element of [...parent.childNodes].reverse()) {
    const name = identity(drawn.get(element) ?? "");
    if (!spare.has(name)) spare.set(name, []);
    spare.get(name).push(element);
  }
  const pairs = flatten(children).map((node) => [
    spare.get(identity(node))?.pop() ?? create(node, parent),
    node,
  ]);
  for (const elements of spare.values()) elements.forEach((element) => element.remove());
  let next = parent.firstChild;
  for (const [element, node] of pairs) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
    update(element, node);
  }
}

function create(node, parent) {
  if (!node.tag) return document.createTextNode(node);
  const isSvg = node.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag);
}

function update(element, node) {
  const before = drawn.get(element);
  if (before === node) return;
  drawn.set(element, node);
  if (!node.tag) {
    element.data = node;
    return;
  }
  for (const name of Object.keys({ ...before?.props, ...node.props })) {
    const value = node.props[name];
    // A field's text is set only when the page changes it, so that an update cannot undo typing.
    if (value !== before?.props[name] || name === "checked") assign(element, name, value);
  }
  patch(element, node.children);
  node.props.after?.(element);
}

function assign(element, name, value) {
  if (name === "key" || name === "after") return;
  if (name.startsWith("on") || PROPERTIES.has(name)) element[name] = value ?? (name === "value" ? "" : null);
  else if (name === "style")
    element.style.cssText = value ?? ""; // the policy forbids the attribute
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

let draw = () => {};
export const setDrawing = (drawing) => (draw = drawing);
export const redraw = () => draw();
