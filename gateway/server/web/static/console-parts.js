// What the console's views share.

import { request } from "./api.js";
import { fill, h, icon, problem } from "./dom.js";
import { look } from "./why.js";

export const API = "api/v1/console";

/** A query string, without the empty values. */
export const queryOf = (values = {}) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

export const get = (route, values) =>
  request("GET", `${API}/${route}?${queryOf(values)}`).catch((error) => {
    if (error.code === "not_granted" && !values?.label) dispatchEvent(new Event("not-granted"));
    throw error;
  });

export const failed = (error) => problem(error.message);

/** Runs `job` now, and then while the tab is seen. A failure shows in `trouble` until a run succeeds. */
export async function poll(job, ms, signal, trouble) {
  let shown;

  async function run() {
    try {
      await job();
      shown?.remove();
    } catch (error) {
      if (shown?.textContent !== error.message) shown = failed(error);
      fill(trouble, shown);
    }
  }

  async function repeat() {
    if (signal.aborted) return;
    if (!document.hidden) await run();
    setTimeout(repeat, ms);
  }

  await run();
  setTimeout(repeat, ms);
}

export function verdict(outcome) {
  const [tone, mark, word] = look(outcome);
  return h(`span.chip.${tone}`, icon(mark), word);
}

/** A time in the browser's zone. `parts` are further options of `toLocaleString`. */
export function moment(at, parts = { second: "2-digit" }) {
  if (at === null) return "Unknown time";
  const options = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", ...parts };
  return new Date(at).toLocaleString([], options);
}

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const field = (label, control) => h("label.field", h("span", label), control);

/** `choices` are `[value, label]`. */
export const select = (attributes, choices, chosen) =>
  h("select", attributes, choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** A list of `[name, value]`, without those that have no value. */
export const facts = (pairs) => h("dl.facts", pairs.map(([name, value]) => value && [h("dt", name), h("dd", value)]));
