// Values as words.

// Made once: toLocaleString would make one for each cell of a table.
const NUMBERS = [0, 1].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** Filled if the console shows a snapshot: when that was `taken`, and its `systems`, the usual one first. */
export const snapshot = {};
export const now = () => snapshot.taken ?? Date.now() / 1000;
export const number = (value, digits = 0) => NUMBERS[digits].format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => (/^[a-z]+( |$)/.test(text) ? text[0].toUpperCase() + text.slice(1) : text);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const numeric = (value) => (typeof value === "number" ? value : null);
export const shortened = (text, most) =>
  text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;

/** Spells out stray bytes, control characters and those that would turn the text around. */
export function plain(value) {
  return String(value).replace(/[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu, (char) => {
    const code = char.charCodeAt(0);
    if (char === "\n" || char === "\t") return char === "\n" ? "\\n" : "\\t";
    const isByte = code < 0x100 || (code >= 0xdc80 && code <= 0xdcff);
    return isByte ? `\\x${(code & 0xff).toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (seconds > 0 && seconds < 0.95) return `${Math.max(0.1, seconds).toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  const [big, small, names] =
    whole < 3600 ? [60, 1, "ms"] : whole < 86400 ? [3600, 60, "hm"] : [86400, 3600, "dh"];
  return `${Math.floor(whole / big)}${names[0]} ${two(Math.floor((whole % big) / small))}${names[1]}`;
}

export function megabytes(amount) {
  if (amount < 1024) return `${number(amount)} MB`;
  return amount < 1 << 20 ? `${number(amount / 1024, 1)} GB` : `${number(amount / (1 << 20), 1)} TB`;
}

export const bytes = (size) =>
  size < 1024
    ? plural(size, "byte")
    : size < 1 << 20
      ? `${number(size / 1024)} kB`
      : megabytes(size / (1 << 20));

const two = (value) => String(value).padStart(2, "0");
export const secondsOf = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

export function clock(seconds, withSeconds = false) {
  const date = new Date(seconds * 1000);
  return [date.getHours(), date.getMinutes(), ...(withSeconds ? [date.getSeconds()] : [])].map(two).join(":");
}

export function day(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? "" : ` ${date.getFullYear()}`;
  return `${MONTHS[date.getMonth()]} ${date.getDate()}${year}`;
}

export const moment = (seconds, withSeconds = true) =>
  `${day(seconds) === day(now()) ? "" : `${day(seconds)}, `}${clock(seconds, withSeconds)}`;

export function ago(seconds) {
  const age = now() - seconds;
  if (age < 0 || age >= 86400) return moment(seconds, false);
  return age < 60
    ? "just now"
    : age < 3600
      ? `${Math.floor(age / 60)} min ago`
      : `${Math.floor(age / 3600)} h ago`;
}

export const shellWords = (words) =>
  words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
