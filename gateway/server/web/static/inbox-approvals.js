// A call that waits for this person's approval.

import { moment } from "./console-parts.js";
import { fill, h, words } from "./dom.js";
import { card, chip } from "./inbox-cards.js";
import { settler } from "./inbox-settle.js";
import { markdown } from "./markdown.js";

export function approvalCard(item) {
  const state = h("span", chip("waiting"));
  const progress = h("p.muted");
  const trouble = h("div");
  const reason = h("input", { maxlength: 1000, placeholder: "Why you decline (optional)", "aria-label": "Reason for declining" });
  const controls = h("div.option",
    h("button.primary", { onclick: () => settle("approve", "approved") }, "Approve"),
    reason,
    h("button", { onclick: () => settle("decline", "declined", { reason: reason.value }) }, "Decline"));
  const { settle, isBusy } = settler(item.id, close, trouble);

  function close(outcome, receipt) {
    controls.remove();
    progress.remove();
    fill(state, chip(outcome));
    fill(trouble, receipt && h("p", receipt));
  }

  function show({ waits_for, approved_by, expires_at }) {
    const given = Object.entries(approved_by).map(([role, who]) => `${who} approved as ${words(role)}. `);
    const needs = waits_for.length ? `Needs: ${waits_for.map(words).join(", ")}.` : "It has yet to run.";
    fill(progress, given, `${needs} Expires ${moment(expires_at, {})}.`);
  }

  function update(now) {
    if (now) show(now);
    else if (!isBusy() && controls.parentNode) close("closed");
  }

  const { requester, requester_name: name, agent } = item;
  const person = name === requester ? name : `${name} (${requester})`;
  let asker = person;
  if (agent === requester) asker = words(agent);
  else if (agent) asker = `The agent ${words(agent)} of ${person}`;
  show(item);
  const element = card("Approve this call?", { ...item, sender: name }, state,
    h("p.exact", `${asker} asks to run:`),
    item.untrusted && h("p.note", "It was asked for after reading what an outsider wrote. Check every word."),
    markdown(item.preview, { exact: true }), progress, trouble, controls);
  return { element, update };
}
