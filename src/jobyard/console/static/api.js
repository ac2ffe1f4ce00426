// Requests to the console's server, each with the token.

const TOKEN = "jobyard-token";
const SILENT_MS = 30_000;
const RETRY_MS = 1000;

const memory = new Map();

/** Storage may be switched off, in which case a value lasts as long as the page. */
export const stored = {
  get(name) {
    try {
      return localStorage.getItem(name) ?? memory.get(name);
    } catch {
      return memory.get(name);
    }
  },
  set(name, value) {
    try {
      localStorage.setItem(name, value);
    } catch {
      memory.set(name, value);
    }
  },
};

export class Failure extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** Keeps it only if it works, so that an old link cannot lock out the tabs that are open. */
export async function offerToken(token) {
  if (!/^[\w-]+$/.test(token)) return false;
  const reply = await fetch(`/?token=${token}`).catch(() => null);
  if (reply?.ok) stored.set(TOKEN, token);
  return Boolean(reply?.ok);
}

/** A lone surrogate stands for a byte that is not UTF-8, and goes as that byte. */
export function escape(text) {
  const stray = (char) => `%${(char.charCodeAt(0) & 0xff).toString(16)}`;
  return [...String(text)]
    .map((char) => (/\p{Cs}/u.test(char) ? stray(char) : encodeURIComponent(char)))
    .join("");
}

export function queryText(query) {
  const pairs = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return pairs.length ? `?${pairs.map(([name, value]) => `${name}=${escape(value)}`).join("&")}` : "";
}

export async function send(address, options) {
  const headers = { Authorization: `Bearer ${stored.get(TOKEN) ?? ""}`, "Content-Type": "application/json" };
  const reply = await fetch(address, { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new Failure("gone", "the console cannot be reached");
  });
  if (reply.ok) return reply;
  const failure = await reply.json().catch(() => ({ error: "failed", message: "the request was refused" }));
  throw new Failure(failure.error, failure.message);
}

export const request = (path, query, signal) => send(`/v1/${path}${queryText(query)}`, { signal });
export const get = async (path, query, signal) => (await request(path, query, signal)).json();
export const post = async (path, body) =>
  (await send(`/v1/${path}`, { method: "POST", body: JSON.stringify(body) })).json();

export async function getPage(path, query, signal) {
  const reply = await request(path, query, signal);
  return { items: await reply.json(), next: reply.headers.get("Next-Page") };
}

/** For a part that a page can do without: the manager's refusal becomes its `problem`. */
export const optional = (promise) =>
  promise.catch((error) => {
    if (!(error instanceof Failure) || ["away", "gone", "locked"].includes(error.kind)) throw error;
    return { problem: error.message };
  });

async function listen(tell, connection) {
  const watch = () => setTimeout(() => connection.abort(), SILENT_MS);
  let watchdog = watch();
  try {
    const reply = await send("/live", { signal: connection.signal });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done;) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const { away } of lines.map((line) => JSON.parse(line))) tell(away && new Failure("away", away));
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/** Calls `tell` with null whenever something may have changed, and with a Failure while nothing can be seen. */
export async function follow(tell) {
  let connection;
  // A browser allows six connections to a host, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
  for (;;) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    connection = new AbortController();
    const error = await listen(tell, connection).catch((error) => error);
    if (document.hidden) continue;
    tell(error instanceof Failure ? error : new Failure("gone", "the console cannot be reached"));
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
