// The gateway's own account of a reply: each call, and what each layer made of it.

import { h, icon, words } from "./dom.js";

const OUTCOMES = {
  allowed: ["good", "check", "Allowed"],
  pending: ["wait", "clock", "Held"],
  denied: ["bad", "cross", "Denied"],
  failed: ["bad", "cross", "Failed"],
  unknown: ["wait", "alert", "Unknown"],
};
const LAYERS = {
  grant: ["Grant", "2, 3", "Your role has this tool."],
  arguments: ["Arguments", "", "They fit the tool's schema."],
  rows: ["Rows", "4", "Only rows that policy allows you."],
  rules: ["Call rules", "4", "No rule forbids this call."],
  confirmation: ["Confirmation", "4", "You confirmed it."],
  approval: ["Approval", "4", "A second person approved it."],
  handler: ["Tool", "", "It ran on those rows."],
};
const REASONS = {
  not_granted: "This tool is not available to you here.",
  forbidden: "A rule forbids this call.",
  row_denied: "You may not do this to that row.",
  not_found: "No such row among those that you may read.",
  needs_confirmation: "It runs only on your yes.",
  needs_approval: "It runs only if a second person approves it.",
  invalid_arguments: "The arguments were refused.",
  ambiguous: "A name matches several rows.",
  wrong_state: "The row's state does not allow it.",
  stale: "Something changed after it was proposed.",
  outcome_unknown: "It was sent, and the service did not confirm it. It may have been done.",
  bad_answer: "The service failed, or gave no usable answer.",
  service_found_none: "The service did not find what the call names.",
  service_refused: "Policy allowed it, and the service did not.",
  service_unauthenticated: "The service did not accept the gateway's credential.",
  rate_limited: "There were too many calls for now.",
};

/** The tone, the icon and the word for an outcome. */
export const look = (outcome) => OUTCOMES[outcome] ?? ["wait", "alert", words(outcome)];
const found = (call) => Object.entries(call.masked).map(([name, count]) => `${count} × ${name}`).join(", ");

/** A line for each call, to go under the reply. */
export function chips(calls) {
  return calls.map((call) => {
    const [tone, mark, verdict] = look(call.outcome);
    return [
      h(`span.chip.${tone}`, icon(mark), h("span.unseen", verdict), h("code", call.tool)),
      found(call) && h("span.chip.masked", icon("mask"), found(call)),
    ];
  });
}

/** A reply that is `incomplete` was cut short, so it may have made more calls than it lists. */
export function explain(calls, user, { incomplete = false } = {}) {
  if (!calls.length && !incomplete) return h("p.muted", "No tool was called for this reply, so it changed nothing.");
  const sections = calls.map((call) => {
    const [tone, , verdict] = look(call.outcome);
    return h("section.call",
      h("h3", h("code", call.tool), h(`span.chip.${tone}`, verdict)),
      h("ol", layers(call, user)),
      h("dl",
        h("dt", "Reason"), h("dd", call.reason),
        h("dt", "Policy revision"), h("dd", { title: call.revision }, call.revision.slice(0, 12)),
        h("dt", "Audit record"), h("dd.whole", { title: call.decision_id }, call.decision_id)));
  });
  if (!incomplete) return sections;
  return [...sections, h("p.muted", "This reply did not arrive whole, so not all that it did is known here.")];
}

function layers(call, user) {
  const steps = call.steps.map(({ layer, outcome, rules }) => {
    const [name, number, passed] = LAYERS[layer] ?? [words(layer)];
    const reason = call.reason === "not_found" && outcome === "failed" ? "service_found_none" : call.reason;
    const text = outcome === "allowed" ? passed : (REASONS[reason] ?? words(reason));
    return step(name, number, look(outcome), text, rules);
  });
  const identity = step("Identity", "1", OUTCOMES.allowed, `A valid token for ${user.email}.`, []);
  if (call.outcome !== "allowed") return [identity, steps];
  const fields = found(call)
    ? [["masked", "mask", "Protected"], `${found(call)}: kept from the model, and masked unless policy reveals it to you.`, ["policies/fields.yaml"]]
    : [OUTCOMES.allowed, "No value had to be kept from the model. A field that is hidden from you is empty.", []];
  return [identity, steps, step("Masking", "5", ...fields)];
}

export function step(name, number, [tone, mark, verdict], text, rules) {
  return h("li",
    h(`span.mark.${tone}`, { role: "img", "aria-label": verdict }, icon(mark)),
    h("div", h("strong", name), number && h("small", `Layer ${number}`), h("p", text), rules.map((rule) => h("code", rule))));
}
