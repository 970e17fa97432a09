// One thing that waits for a person. What would be sent is shown as it is, and never as Markdown.

import { fill, h, visibly } from "./dom.js";
import { card, chip, letter } from "./inbox-cards.js";
import { notDonePanel } from "./inbox-not-done.js";
import { settler } from "./inbox-settle.js";
import { markdown } from "./markdown.js";

const TITLES = {
  approval: "Approve this?",
  plan: "Approve this plan?",
  question: "A question",
  escalation: "This needs a person",
  unassigned: "Who is this from?",
};
const CHANNELS = { sms: "Text", email: "E-mail", call: "Call" };
const DECLINE = { question: "Stop this run", escalation: "Mark as seen", unassigned: "Delete it" };

/** A message or a call, with a button for each contact who has its address and a field for any other. */
function assignment({ text, origin }, assign) {
  const name = h("input", { required: true, maxlength: 200, placeholder: "A name, or #id", "aria-label": "Contact" });
  function onsubmit(event) {
    event.preventDefault();
    assign(name.value.trim());
  }
  const buttons = origin.candidates.map((contact) => h("button.primary", { onclick: () => assign(`#${contact.id}`) }, `Assign to ${contact.name}`));
  return [
    h("div.letter", h("small", `${CHANNELS[origin.channel]} from `, visibly(origin.address)), h("p.exact", visibly(text))),
    h("footer", buttons),
    h("form.option", { onsubmit }, name, h(buttons.length ? "button" : "button.primary", "Assign")),
  ];
}

export function requestCard(item) {
  const trouble = h("div");
  const state = h("span", chip("waiting"));
  const { settle, isBusy } = settler(item.id, close, trouble);
  const notDone = item.kind === "escalation" && notDonePanel(item.run_id);
  if (notDone) notDone.load();
  let closed;

  function close(outcome, receipt) {
    closed = true;
    for (const control of element.querySelectorAll("button, input")) control.disabled = true;
    fill(state, chip(outcome));
    fill(trouble, receipt && markdown(receipt));
  }

  function option({ preview, letters }, index) {
    const call = markdown(preview, { exact: true });
    const shown = letters.length ? h("div", letters.map(letter), h("details", h("summary", "The exact call"), call)) : call;
    return h("div.option", shown,
      h("button.primary", { onclick: () => settle("approve", "approved", { option: index }) }, letters.length ? "Send this" : "Approve"));
  }
  const field = h("input", { required: true, maxlength: 2000, "aria-label": "Your answer" });
  function onsubmit(event) {
    event.preventDefault();
    settle("answer", "answered", { text: field.value });
  }
  const assign = (contact) => settle("assign", "assigned", { contact });
  function decline() {
    if (item.kind === "question" && !confirm("Stop this run? What is left of it will not be done.")) return;
    settle("decline", item.kind === "escalation" ? "seen" : "declined");
  }
  const element = card(TITLES[item.kind], item, state,
    h("p.muted.exact", item.goal),
    item.origin && assignment(item, assign),
    item.untrusted && item.run_id && h("p.note", "This agent has read what an outsider wrote, and that may have steered it. Check every word."),
    item.text && item.run_id && h("p.exact", visibly(item.text)),
    notDone && notDone.element,
    item.options.map(option),
    item.kind === "question" && h("form.option", { onsubmit }, field, h("button.primary", "Answer")),
    trouble,
    h("footer",
      item.kind === "plan" && h("button.primary", { onclick: () => settle("approve", "approved") }, "Approve"),
      h("button", { onclick: decline }, DECLINE[item.kind] ?? "Decline")));

  function update(now) {
    if (!now && !isBusy() && !closed) close("closed");
  }

  return { element, update };
}
