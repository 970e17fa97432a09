// The story of a call: every record that is linked to one, in order.

import { get, moment, verdict } from "./console-parts.js";
import { h, words } from "./dom.js";

const STEPS = {
  "approval.request": "Approval asked for",
  "approval.approve": "Approved",
  "approval.decline": "Declined",
  "approval.expire": "Approval expired",
  "approval.run": "Approved, but not run",
  "approval.alert": "Approvers alerted",
  "proposal.confirm": "Confirmed",
  "proposal.cancel": "Cancelled",
  "tool.send": "Sent to the service",
  "message.send": "Message sent",
  "message.outcome": "Message's outcome",
  "value.reveal": "Value shown",
  "policy.shadow": "Judged by the candidate policy",
  "run.start": "Run started",
  "run.cancel": "Run cancelled",
  "run.end": "Run ended",
};

/** What a record is about: its label, or else its type and id. */
export function rowOf({ label, resource_type: type, resource_id: id }) {
  return label ?? (type && [type, id].filter(Boolean).join(":"));
}

export const damagedMark = () => h("span.chip.bad", "Damaged");

function stepOf({ action, outcome, details, damaged }) {
  if (damaged) return action;
  if (action === "tool.call") return callStep(outcome, details);
  if (outcome === "denied" && action !== "approval.run") return `Refused: ${action}`;
  if (action === "approval.request" && details.confirmed) return "Confirmed, and approval asked for";
  if (action === "request.settle") return `${words(details.state)} in the inbox`;
  return STEPS[action] ?? action;
}

function callStep(outcome, { confirms, reason }) {
  if (outcome === "pending") return "Proposed";
  if (outcome !== "allowed") return confirms ? "Tried after the yes" : "Called";
  if (!confirms) return "Run";
  return reason === "confirmed" ? "Confirmed and run" : "Run";
}

function step(record, isShown, open) {
  const about = record.damaged ? [] : [record.details.tool, record.details.class, record.label];
  const name = h("button.plain", { onclick: () => open(record) }, stepOf(record));
  return h("li", { "aria-current": isShown ? "step" : null },
    h("div", name, " ", record.damaged ? damagedMark() : verdict(record.outcome)),
    h("div", about.filter(Boolean).join(" · ")),
    h("small", [moment(record.at), record.actor].filter(Boolean).join(" · ")));
}

/** Gives the records, and their list if there are several. `open` gets the record that is picked. */
export async function storyOf(shown, open) {
  const { items, more } = await get("story", { seq: shown.seq });
  if (items.length < 2) return { items };
  const steps = items.map((record) => step(record, record.seq === shown.seq, open));
  const cut = more && h("p.muted", `Only ${items.length} records of this story are shown.`);
  return { items, list: [h("h3", "Story"), h("ol.story", steps), cut] };
}
