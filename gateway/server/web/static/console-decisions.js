// Live decisions: the chart, the filters, the records and their export.

import { download } from "./api.js";
import { chart } from "./console-chart.js";
import { API, failed, field, queryOf, select, verdict } from "./console-parts.js";
import { ruleOf, showRecord } from "./console-record.js";
import { Records } from "./console-records.js";
import { rowOf } from "./console-story.js";
import { fill, h, icon } from "./dom.js";

const TYPING_MS = 300;
const ACTIONS = [
  ["tool.call", "Tool calls"], ["tool.send", "Writes sent out"], ["value.reveal", "Values shown"],
  ["chatbot.query", "Chat turns"], ["token.refuse", "Refused tokens"],
  ["conversation.read", "Conversations read"], ["conversation.continue", "Conversations refused"],
  ["conversation.delete", "Conversations deleted"], ["proposal.select", "Proposals refused in a chat"],
  ["response.read", "Responses read"], ["response.continue", "Responses refused"],
  ["response.delete", "Responses deleted"],
  ["proposal.confirm", "Confirmations refused"], ["proposal.cancel", "Proposals cancelled"],
  ["approval.request", "Approvals asked for"], ["approval.approve", "Approvals given"],
  ["approval.decline", "Approvals declined"], ["approval.expire", "Approvals expired"],
  ["approval.run", "Approved calls refused"], ["approval.alert", "Approval alerts"],
  ["outbox.read", "Outbox read"], ["run.read", "Runs refused"], ["inbound.keep", "Messages kept to assign"],
  ["inbound.assign", "Messages assigned"], ["inbound.dismiss", "Messages dismissed"], ["all", "Every record"],
];
const OUTCOMES = [
  ["", "Any"], ["allowed", "Allowed"], ["pending", "Held"], ["denied", "Denied"], ["failed", "Failed"], ["unknown", "Unknown"],
];
const COLUMNS = {
  Outcome: ({ outcome }) => verdict(outcome),
  What: ({ action, details }) => [h("code", details.tool ?? action), details.channel === "snapshot" && h("small", " snapshot")],
  Who: ({ actor, details }) => actor ?? (details.subject && h("span.muted", `claims to be ${details.subject}`)),
  Row: (record) => h("span.label", rowOf(record)),
  Why: ({ details }) => h("span.muted", (details.reason ?? details.class)?.replaceAll("_", " ")),
  Rule: ({ details }) => h("code.muted", ruleOf(details)?.replace("policies/", "")),
};

const local = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

export async function decisions({ query, signal, panel }) {
  const input = (name, type, more) => h("input", { name, type, value: query.get(name), autocomplete: "off", ...more });
  const time = (name) => input(name, "datetime-local", { max: "9999-01-01T00:00" });
  const records = new Records({
    columns: COLUMNS,
    nothing: "No record matches. Calls appear here as they are made.",
    signal,
    picked: (row, record) => showRecord(panel, row, record),
  });
  let typing;
  const form = h("form.filters", {
    role: "search",
    oninput: () => (clearTimeout(typing), (typing = setTimeout(apply, TYPING_MS))),
    onsubmit: (event) => event.preventDefault(),
  },
    field("Show", select({ name: "action" }, ACTIONS, query.get("action"))),
    field("Outcome", select({ name: "outcome" }, OUTCOMES, query.get("outcome"))),
    field("Who", input("actor", "search", { placeholder: "Address", maxlength: 200 })),
    field("Tool", input("tool", "search", { placeholder: "Name", maxlength: 200 })),
    field("Row or person", input("label", "search", { placeholder: "Name, address or number", maxlength: 200 })),
    field("From", time("since")),
    field("Until", time("until")));

  const typed = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

  function wanted() {
    const { action, since, until, ...rest } = typed();
    const utc = (value) => value && new Date(value).toISOString();
    return { ...rest, action: action === "all" ? "" : action, since: utc(since), until: utc(until) };
  }

  function apply() {
    if (signal.aborted) return;
    history.replaceState(null, "", `#decisions?${queryOf(typed())}`);
    records.filter(wanted());
  }

  function set(values) {
    for (const control of form.elements) control.value = { action: "tool.call", ...values }[control.name] ?? "";
    filters.open = true;
    apply();
  }

  const save = (format, name) => {
    const onclick = () =>
      download(`${API}/export?${queryOf({ ...wanted(), format })}`, `audit.${format}`)
        .catch((error) => fill(records.trouble, failed(error)));
    return h("button", { onclick, "aria-label": `Export as ${name}`, title: "Export every record that matches" }, icon("down"), name);
  };
  records.element.querySelector("header").append(
    h("button", { onclick: () => set({}) }, "Clear filters"), save("csv", "CSV"), save("jsonl", "JSON Lines"));
  records.filter(wanted());
  const narrow = matchMedia("(max-width: 48rem)");
  const filters = h("details.filtering", { open: !narrow.matches || query.size > 0 }, h("summary", "Filters"), form);
  narrow.addEventListener("change", () => (filters.open = true), { signal });
  const listDenials = (start, end) => set({ outcome: "denied", since: local(start), until: local(end) });
  return [chart(signal, listDenials), filters, records.element];
}
