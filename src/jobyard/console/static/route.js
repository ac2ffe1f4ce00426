// All that a page shows is decided by the address after "#", so any view can be shared as a link.

import { escape, queryText } from "./api.js";

function unescape(text) {
  return text.replace(/(%[0-9a-f]{2})+/gi, (run) => {
    try {
      return decodeURIComponent(run);
    } catch {
      const byteOf = (_, hex) => String.fromCharCode(parseInt(hex, 16) + (hex >= "8" ? 0xdc00 : 0));
      return run.replace(/%(..)/g, byteOf);
    }
  });
}

export function currentRoute() {
  const [, path, search = ""] = location.hash.match(/^#?\/?([^?]*)(?:\?(.*))?$/s);
  const [name, id = ""] = path.split("/").map(unescape);
  const pairs = search
    .split("&")
    .filter(Boolean)
    .map((pair) =>
      pair
        .match(/^([^=]*)=?(.*)$/s)
        .slice(1)
        .map(unescape),
    );
  const query = Object.fromEntries(pairs);
  return { name: name || "overview", id, query, source: query.source === "yard" ? "" : (query.source ?? "") };
}

/** Stays with the source that is being looked at. */
export function link(name, id, query = {}) {
  return `#/${name}${id ? `/${escape(id)}` : ""}${queryText({ source: currentRoute().source, ...query })}`;
}

/** This page with some settings changed, from its first rows. */
export function changed(settings) {
  const { name, id, query } = currentRoute();
  return link(name, id, { ...query, page: null, ...settings });
}

export function go(address) {
  location.hash = address;
}
