// What a run left undone, with the buttons that retry it or do it as this person.

import { request } from "./api.js";
import { failed } from "./console-parts.js";
import { fill, h, visibly } from "./dom.js";
import { markdown } from "./markdown.js";
import { announce } from "./shell.js";

/** A button that POSTs to a route, is disabled meanwhile, and shows a refusal beside itself. */
export function actionButton(label, route, onAnswer, body) {
  const trouble = h("div");
  const button = h("button.primary", { onclick }, label);

  async function onclick() {
    button.disabled = true;
    fill(trouble);
    try {
      await onAnswer(await request("POST", `api/v1/${route}`, { body }));
    } catch (error) {
      fill(trouble, failed(error));
    }
    button.disabled = false;
  }

  return h("footer", button, trouble);
}

function notDoneItem({ what, why, details, action }, onDone) {
  const controls = h("div");
  const label = action?.startsWith("outbox/") ? "Retry" : "Approve and do it";

  function onAnswer({ receipt, preview, proposal }) {
    if (proposal) {
      const cancel = h("button", { onclick: offer }, "Cancel");
      const confirm = actionButton("Confirm", action, onAnswer, { proposal });
      confirm.firstChild.after(cancel);
      fill(controls, markdown(preview, { exact: true }), confirm);
      return;
    }
    announce(receipt);
    fill(controls);
    onDone(receipt);
  }

  function offer() {
    fill(controls, action && actionButton(label, action, onAnswer));
  }

  offer();
  const lines = Object.entries(details).map(([name, value]) => h("p.exact", h("small", `${name}: `), visibly(value)));
  return h("div.letter", h("strong", `Not done: ${what}`), h("p.exact", why), lines, controls);
}

/** `update` takes a run. The panel is drawn again only if that has changed, so an open preview stays. */
export function notDonePanel(runId) {
  const items = h("div.cards");
  const receipts = h("div");
  const element = h("div", { hidden: true }, receipts, items);
  let shown;

  async function onDone(receipt) {
    receipts.append(markdown(receipt));
    await load();
  }

  function update(run) {
    const state = JSON.stringify([run.not_done, run.can_retry]);
    if (state === shown) return;
    shown = state;
    const hasAction = run.not_done.some((item) => item.action);
    fill(items,
      hasAction && run.untrusted && h("p.note", "This was written after reading an outsider's text, and would be done in your name. Check every word."),
      run.not_done.map((item) => notDoneItem(item, onDone)),
      run.can_retry && actionButton("Retry", `runs/${runId}/retry`, update));
    element.hidden = !items.firstChild && !receipts.firstChild;
  }

  function load() {
    return request("GET", `api/v1/runs/${runId}`).then(update, (error) => {
      fill(items, failed(error));
      element.hidden = false;
    });
  }

  return { element, update, load };
}
