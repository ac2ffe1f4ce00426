// What `jobyard why` says.

import { escape, get, optional } from "./api.js";
import { h } from "./dom.js";
import { capital, plain } from "./format.js";
import { fetchTail } from "./output.js";
import { link } from "./route.js";
import { problem, prose } from "./widgets.js";

const LAST_LINES = 3;
const LONGEST_QUOTE = 600;

export async function loadWhy(id, source, signal) {
  const withErrors = async (each) => {
    if (source || each.state !== "failed" || each.workflow) return each;
    const { text = "" } = await optional(fetchTail(each.job, "Err", signal));
    return {
      ...each,
      errors: text.trimEnd().split("\n").slice(-LAST_LINES).join("\n").slice(-LONGEST_QUOTE),
    };
  };
  const why = await optional(get(`jobs/${escape(id)}/why`, { source }, signal));
  return why.problem ? why : Promise.all(why.map(withErrors));
}

/** A command stands bare in a step, and ends at a comma or a word of advice. */
const step = (text) =>
  prose(
    text.includes("`") ? text : text.replace(/(jobyard |condor_)[a-z]+.*?(?=, | or | shows |$)/g, "`$&`"),
  );

export function explanation(why, ownId) {
  if (why.problem) return problem(why.problem);
  const subject = ({ job, node, script, workflow }) => {
    if (job === ownId) return workflow ? "The workflow" : "This job";
    return h(
      "a",
      { href: link("job", job) },
      node ? `${script ? `The ${script} script of node` : "Node"} ${plain(node)}` : `Job ${job}`,
    );
  };
  const part = (each) =>
    h(
      "div.why",
      { key: each.job, "data-state": each.state },
      h("p", {}, subject(each), " ", prose(each.reason)),
      [each.note, ...(each.details ?? [])].map((text) => text && h("p.muted", {}, prose(capital(text)))),
      each.errors && h("pre", { title: "The end of its stderr" }, each.errors),
      each.next_steps.length > 0 &&
        h(
          "p.muted",
          {},
          "Next: ",
          each.next_steps.map((text, index) => [index > 0 && " · ", step(text)]),
        ),
    );
  return h("section.whys", { "aria-label": "Why" }, why.map(part));
}
