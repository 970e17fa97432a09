// The cards of a run, a schedule and a letter. Each is `{ element, update(item) }`.
// `update` is called with no item when that item is no longer listed.

import { request } from "./api.js";
import { failed, moment } from "./console-parts.js";
import { fill, h, visibly, words } from "./dom.js";
import { actionButton, notDonePanel } from "./inbox-not-done.js";
import { markdown } from "./markdown.js";

const LIVE = ["queued", "running", "waiting", "sleeping"];
const GOOD = ["done", "sent", "approved", "answered", "assigned", "active"];
const BAD = ["failed", "unknown", "expired", "drained", "not_all_done"];
const KINDS = { replies: "Reply", briefings: "Briefing", tasks: "Task", schedules: "Scheduled task", plans: "Plan" };

function toneOf(state) {
  if (GOOD.includes(state)) return "good";
  if (BAD.includes(state)) return "bad";
  if (LIVE.includes(state) || state === "sending") return "wait";
  return "quiet";
}

export function chip(state) {
  const text = state === "local" ? "Kept here: no carrier is set" : words(state);
  return h(`span.chip.${toneOf(state)}`, text);
}

export function card(title, item, state, ...body) {
  const author = item.sender ?? words(item.handed_to ?? item.agent);
  const byline = [item.contact_name, author, moment(item.created_at, {})].filter(Boolean).join(" · ");
  const header = h("header", h("h2", title), state, h("small", byline));
  return h("article.work", { "aria-label": title }, header, body);
}

const mediumName = (medium) => (medium === "sms" ? "Text" : "E-mail");

export function letter({ medium, to, subject, body }) {
  return h("div.letter",
    h("small", `${mediumName(medium)} to `, visibly(to)),
    subject && h("strong", visibly(subject)),
    h("p.exact", visibly(body)));
}

/** A button that ends something for good. With a `question`, it asks first. */
function stopper(label, path, refresh, question) {
  const trouble = h("div");
  function onclick() {
    if (question && !confirm(question)) return;
    request("POST", path).then(refresh, (error) => fill(trouble, failed(error)));
  }
  return h("footer", h("button", { onclick }, label), trouble);
}

export function runCard(item, refresh) {
  const state = h("span");
  const events = h("div");
  const question = item.feature === "plans" && `Stop the plan "${item.goal}"? Its remaining steps will not be done.`;
  const stop = stopper("Stop", `api/v1/runs/${item.id}/cancel`, refresh, question);
  const notDone = notDonePanel(item.id);
  const goal = h("p.exact");
  const event = ({ at, kind, text }) =>
    h("li", h("small", moment(at)), h("strong", words(kind)), kind === "said" ? markdown(text) : h("p.exact", text));
  function load() {
    request("GET", `api/v1/runs/${item.id}`).then(
      ({ timeline }) => fill(events, h("ol.timeline", timeline.map(event))),
      (error) => fill(events, failed(error)));
  }
  const details = h("details", { ontoggle: () => details.open && load() }, h("summary", "Timeline"), events);
  let shown;
  function update(now) {
    if (!now) return;
    notDone.update(now);
    if (goal.textContent !== now.goal) fill(goal, now.goal);
    const isIncomplete = now.not_done.length > 0 && ["done", "failed"].includes(now.state);
    const outcome = isIncomplete ? "not_all_done" : now.state;
    if (outcome === shown && !LIVE.includes(shown)) return;
    shown = outcome;
    fill(state, chip(shown), shown === "sleeping" && h("small", ` until ${moment(now.due_at, {})}`));
    stop.hidden = !LIVE.includes(shown);
    if (details.open) load();
  }
  details.open = LIVE.includes(item.state) && item.state !== "sleeping";
  update(item);
  const title = KINDS[item.feature] ?? words(item.agent);
  return { element: card(title, item, state, goal, notDone.element, details, stop), update };
}

export function scheduleCard(item, refresh) {
  const state = h("span", chip("active"));
  const stop = stopper("Cancel", `api/v1/schedules/${item.id}/cancel`, refresh);
  function update(now) {
    if (now) return;
    fill(state, chip("ended"));
    stop.remove();
  }
  return { element: card(`Wakes ${item.when}`, item, state, h("p.exact", item.goal), stop), update };
}

export function letterCard(item, refresh) {
  const state = h("span");
  const receipt = h("div");
  const caution = h("p.note", "It may have arrived, so it is not sent again. Ask the contact before you write.");
  const retry = actionButton("Retry", `outbox/${item.id}/retry`, (answer) => {
    fill(receipt, markdown(answer.receipt));
    return refresh();
  });
  function update(now) {
    if (!now) return;
    fill(state, chip(now.state), now.cause && h("small", ` ${now.cause}`));
    retry.hidden = !now.can_retry;
    caution.hidden = now.state !== "unknown";
  }
  update(item);
  const message = letter({ ...item, to: item.recipient });
  return { element: card(mediumName(item.medium), item, state, message, caution, receipt, retry), update };
}
