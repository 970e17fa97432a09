// One audit record in the side panel, with the lines of policy that decided it.

import { facts, failed, moment, queryOf, verdict } from "./console-parts.js";
import { excerpt } from "./console-policy.js";
import { damagedMark, rowOf, storyOf } from "./console-story.js";
import { fill, h, words } from "./dom.js";

const BY_CHECK = {
  tool: ["default", "No line grants this tool, since there is none of this name."],
  allowlist: ["the allowlist", "policies/agents.yaml does not list this tool for this agent or service."],
  scope: ["the tool's scope", "This tool is not for this kind of caller, whatever their roles are granted."],
  grant: ["default", "No line grants this tool to the caller, and what nothing allows is denied."],
  tier: ["the tier", "The tool is granted, but the organisation's tier in policies/limits.yaml leaves it out."],
  narrowing: ["the page or turn", "The tool is granted, but the page or the agent's turn that called it leaves it out."],
  client: ["the client", "The tool is granted, but the client runs it, and this client did not offer to."],
};
const BY_DEFAULT = {
  not_granted: "The caller did not have this tool, or a feature that it needs. The record does not say why.",
  not_found: "No row that the caller may read matched, and what nothing allows is denied.",
  row_denied: "No rule allows this on that row, and what nothing allows is denied.",
};

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** A 404 tells its caller of no rule. The record's cause does. */
export const ruleOf = ({ rule, cause }) => rule ?? /: (\S+:\d+)$/.exec(cause ?? "")?.[1];

export function showRecord(panel, row, record) {
  if (record.damaged) return showDamaged(panel, row, record);
  const { tool, reason, rule, roles, arguments: given, nulls, ...rest } = record.details;
  const pairs = Object.entries(given ?? {}).filter(([name, value]) => value !== null || nulls?.includes(name));
  const asked = { user: record.actor, tool, channel: rest.channel, arguments: given && JSON.stringify(given) };
  const decided = h("section", { "aria-label": "Deciding line" });
  const story = h("section", { "aria-label": "Story" });
  panel.show(row, [h("code", tool ?? record.action), verdict(record.outcome)],
    facts([
      ["Who", record.actor],
      ["Roles", roles?.map(words).join(", ")],
      ["When", moment(record.at, { second: "2-digit", year: "numeric", timeZoneName: "short" })],
      ["Reason", reason],
      [record.action === "value.reveal" ? "Whose" : "Label", record.label],
      ["Row", rowOf({ ...record, label: null })],
      ["Arguments", pairs.map(([name, value]) => `${name}=${text(value)}`).join(" ")],
    ]),
    decided,
    story,
    tool && h("a.button", { href: `#explain?${queryOf(asked)}` }, "Explain this call"),
    facts([
      ...Object.entries(rest).map(([name, value]) => [words(name), text(value)]),
      ["Address", record.ip_address],
      [`Record ${record.seq}`, h("code", record.id)],
      ["Hash", h("code", record.hash)],
    ]));
  const openStep = (step) => {
    showRecord(panel, row, step);
    panel.enter();
  };
  storyOf(record, openStep)
    .then(async ({ items, list }) => {
      fill(story, list);
      fill(decided, await deciding(record, items));
    })
    .catch((error) => fill(decided, failed(error)));
}

/** Nothing is read into a damaged record's details, which may have any shape. */
function showDamaged(panel, row, record) {
  panel.show(row, [h("code", record.action), damagedMark()],
    h("p", "This record cannot be read whole, or does not match its hash. Do not rely on what it says."),
    facts([
      ["Who", record.actor],
      ["When", moment(record.at, { second: "2-digit", year: "numeric", timeZoneName: "short" })],
      ["Outcome", record.outcome],
      ["Row", rowOf(record)],
      ["Details", Object.keys(record.details).length > 0 && JSON.stringify(record.details)],
      [`Record ${record.seq}`, h("code", record.id)],
      ["Hash", h("code", record.hash)],
    ]));
}

/** Lines move between revisions, so they come from the revision that judged the call. */
async function deciding(record, story) {
  const callId = record.details.decision_id ?? record.id;
  const call = story.find(({ id, damaged }) => id === callId && !damaged);
  const rule = ruleOf(record.details) ?? (call && ruleOf(call.details));
  if (rule) return [h("h3", "Decided by"), call?.details.revision ? await excerpt(rule, call.details.revision) : h("code", rule)];
  const [check, because] = BY_CHECK[call?.details.check] ?? [];
  if (check) return [h("h3", `Decided by ${check}`), h("p.muted", because)];
  const why = BY_DEFAULT[call?.details.reason];
  return why && [h("h3", "Decided by default"), h("p.muted", why)];
}
