// The inbox: calls to approve and what agents wait for, then agents' runs, their schedules and what was sent.

import { ROOT, request } from "./api.js";
import { failed, poll } from "./console-parts.js";
import { fill, h, icon, words } from "./dom.js";
import { approvalCard } from "./inbox-approvals.js";
import { letterCard, runCard, scheduleCard } from "./inbox-cards.js";
import { orderForm } from "./inbox-order.js";
import { requestCard } from "./inbox-requests.js";
import { threadCard, withThread } from "./inbox-thread.js";
import { openShell } from "./shell.js";

const POLL_MS = 2000;
const CARDS = { second_approval: approvalCard, thread: threadCard };
const waitingCard = (item) => (CARDS[item.kind] ?? requestCard)(item);
const VIEWS = {
  waiting: { route: "inbox", card: waitingCard, nothing: "Nothing waits for you." },
  runs: { route: "runs", card: runCard, nothing: "No agent has worked for you yet." },
  schedules: { route: "schedules", card: scheduleCard, nothing: "No agent has a schedule." },
  outbox: { route: "outbox", card: letterCard, nothing: "Nothing has been sent." },
};

const { user } = await openShell();
const hasAgents = user.features.includes("inbox");
const views = hasAgents ? Object.keys(VIEWS) : ["waiting"];
const tabs = views.map((name) => h("a", { href: `#${name}` }, words(name)));
const stage = h("main");
let viewing = new AbortController();

async function open() {
  const name = views.includes(location.hash.slice(1)) ? location.hash.slice(1) : "waiting";
  const { route, card, nothing } = VIEWS[name];
  viewing.abort();
  viewing = new AbortController();
  const { signal } = viewing;
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  const list = h("div.cards");
  const trouble = h("div");
  const empty = h("p.muted.empty", { hidden: true }, nothing);
  const more = h("button", { hidden: true, onclick: showOlder }, "Show older ones");
  const cards = new Map();
  let pages = 1;
  let settled = false;

  function showOlder() {
    pages++;
    refresh();
  }

  /** A card stays where it is, and a new request goes below, so that no click lands on another. */
  async function refresh() {
    const items = [];
    let cursor = "0";
    for (let page = 0; page < pages && cursor; page++) {
      const found = await request("GET", `api/v1/${route}?cursor=${cursor}`);
      items.push(...found.items.flatMap(withThread));
      cursor = found.next_cursor;
    }
    for (const [id, shown] of cards) shown.update(items.find((item) => item.id === id));
    const first = list.firstChild;
    for (const item of items.filter(({ id }) => !cards.has(id))) {
      const made = card(item, refresh);
      cards.set(item.id, made);
      const older = items.slice(items.indexOf(item));
      const goesOnTop = name !== "waiting" && older.some(({ id }) => cards.get(id)?.element === first);
      if (goesOnTop) first.before(made.element);
      else list.append(made.element);
    }
    settled = name === "outbox" && !items.some(({ state }) => ["queued", "sending"].includes(state));
    empty.hidden = cards.size > 0;
    more.hidden = !cursor;
  }

  const form = name === "runs" && (await orderForm(refresh).catch(failed));
  if (signal.aborted) return;
  fill(stage, h("h1.unseen", words(name)), form, trouble, list, empty, more);
  // Each reading of the outbox is an audit record, so it is read again only while a letter is on its way.
  poll(async () => settled || refresh(), POLL_MS, signal, trouble);
}

if (hasAgents || user.features.includes("approvals")) {
  document.body.append(h("div.console.inbox", h("div.tabs", h("nav", { "aria-label": "Inbox" }, tabs)), h("div.split", stage)));
  addEventListener("hashchange", open);
  open();
} else {
  document.body.append(h("main.sign-in",
    h("h1", "You are not granted the inbox"),
    h("p.muted", "Whoever edits the policy can grant ", h("code", "@inbox"), " in ", h("code", "policies/grants.csv"), "."),
    h("a.button.primary", { href: ROOT }, icon("send"), "Go to the chat")));
}
