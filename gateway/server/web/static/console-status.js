// What runs, and whether the chain holds. Anything wrong is an alarm above every view.

import { count, get, moment } from "./console-parts.js";
import { fill, h, icon } from "./dom.js";

const alarm = (title, text, lines = []) =>
  h("section.alarm", { role: "alert" }, icon("alert"),
    h("div", h("h2", title), h("p", text), lines.length > 0 && h("pre", { tabindex: 0 }, lines.join("\n"))));

/** Several workers refuse the same revision. */
const distinct = (refusals) => [...new Map(refusals.filter(Boolean).map((one) => [one.revision, one])).values()];

export class Status extends EventTarget {
  running = h("span");
  chain = h("span");
  element = h("div.state", this.running, this.chain);
  refusals = h("div");
  broken = h("div");
  alarms = h("div.alarms", this.refusals, this.broken);
  workers = [];

  /** It fires `change` on any news, and `revised` on a new revision. Without news, no alarm is read out again. */
  showWorkers(state) {
    const seen = JSON.stringify(state);
    if (seen === this.seen) return;
    this.seen = seen;
    const { revision, workers } = state;
    const revised = revision !== this.revision;
    Object.assign(this, { revision, workers });
    const refused = distinct(workers.map((worker) => worker.refused));
    const behind = workers.filter((worker) => worker.revision !== revision).length;
    const [tone, mark] = workersLook(refused.length, behind);
    const title = workers.map((worker) => `${worker.name} runs ${worker.revision} since ${moment(worker.since)}`).join("\n");
    const where = workers.length > 1 && `on ${behind ? `${workers.length - behind} of ` : ""}${count(workers.length, "worker")}`;
    fill(this.running, h(`span.chip.${tone}`, { title }, icon(mark), h("span.wordy", "Running"), h("code", revision), where));
    fill(this.refusals,
      refused.map((one) => alarm(`Revision ${one.revision} was refused`,
        `The saved files are not in force. Revision ${revision} still decides, until this is fixed:`, one.problems)),
      distinct(workers.map((worker) => worker.shadow_refused)).map((one) =>
        alarm(`The shadow candidate ${one.revision} was refused`, "No call is compared with it, until this is fixed:", one.problems)));
    this.dispatchEvent(new Event("change"));
    if (revised) this.dispatchEvent(new Event("revised"));
  }

  /** The server checks a long chain a slice at a time, so this asks until it has caught up. */
  async checkChain(signal) {
    while (!signal.aborted) {
      const state = await get("chain");
      this.showChain(state);
      if (!isBehind(state) || document.hidden) return;
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }

  showChain(state) {
    const { intact, problem } = state;
    const [tone, text] = chainVerdict(state);
    fill(this.chain, h(`span.chip.${tone}`, { title: whatWasChecked(state) }, icon("shield"), text));
    if (problem === this.problem) return;
    this.problem = problem;
    fill(this.broken, !intact && alarm("The audit chain is broken", problem));
  }
}

/** The tone and the icon, from how many revisions were refused and how many workers lag. */
function workersLook(refused, behind) {
  if (refused) return ["bad", "alert"];
  if (behind) return ["wait", "clock"];
  return ["good", "check"];
}

/** Whether records remain that the server has not checked yet. */
const isBehind = (state) => state.intact && state.checked_through < state.newest;

function chainVerdict(state) {
  if (!state.intact) return ["bad", "Audit chain broken"];
  if (!isBehind(state)) return ["good", "Audit chain intact"];
  const checked = Math.max(0, state.checked_through - state.archived_through);
  const percent = Math.floor((100 * checked) / (state.newest - state.archived_through));
  return ["wait", `Checking audit chain: ${percent}%`];
}

function whatWasChecked(state) {
  if (!state.intact) return `Checked ${moment(state.checked_at)}`;
  const lines = [
    `Checked up to record ${state.checked_through} of ${state.newest}: ${moment(state.checked_at)}`,
    `Older records are checked again in turn, each of them since ${moment(state.all_checked_since)}`,
  ];
  if (state.archived_through) lines.push(`Records up to ${state.archived_through} are archived, and not checked here`);
  return lines.join("\n");
}
