// The chat page.

import { Alerts } from "./alerts.js";
import { Composer } from "./composer.js";
import { Conversations } from "./conversations.js";
import { fill, h, icon, iconButton } from "./dom.js";
import { microphone } from "./microphone.js";
import { Tray } from "./proposals.js";
import { announce, openShell } from "./shell.js";
import { greeting } from "./signin.js";
import { Thread } from "./thread.js";
import { uploader } from "./upload.js";
import { explain } from "./why.js";

const POLL_MS = 10_000;
const TAP_MS = 300;
const { user, header } = await openShell();
let thread;

const composer = new Composer(user, { send, stop: () => thread.stopper.abort() },
  user.documents_about.length > 0 && uploader(() => tray.refresh(thread)),
  user.features.includes("voice") && microphone({ send, trouble: (message) => thread.warn(message) }));
const alerts = new Alerts(send);
const tray = new Tray((receipt) => {
  announce(receipt);
  changed(thread);
});
const conversations = new Conversations((id) => {
  if (id === thread.id) gone(thread);
  else tray.refresh(thread);
  conversations.refresh();
});

// Both side panels are popovers, which the style sheet docks where there is room.
const close = (id) => iconButton("cross", "Close", { popovertarget: id, popovertargetaction: "hide" });
const past = h("nav.panel", { id: "past", popover: true, "aria-label": "Conversations" },
  h("header", h("button.new", { onclick: startAnew }, icon("plus"), "New chat"), close("past")),
  h("h2", "Conversations"), conversations.element);
const account = h("div");
const why = h("aside.panel", { id: "why", popover: true, "aria-label": "Why", tabindex: -1 },
  h("header", h("h2", "Why this reply"), close("why")), account);
const stage = h("div.stage");

header.prepend(iconButton("menu", "Conversations", { popovertarget: "past" }));
const main = h("main", alerts.element, tray.element, stage, composer.element);
document.body.append(h("div.chat", main, why, past));

// A popover's backdrop lets taps through. The tap that closes a panel must not also press Confirm.
const cover = () => main.classList.toggle("covered", [why, past].some((panel) => panel.matches(":popover-open")));
for (const panel of [why, past]) {
  panel.addEventListener("toggle", ({ newState }) => (newState === "open" ? cover() : setTimeout(cover, TAP_MS)));
}

function showAccount(reply, { asked } = {}) {
  if (!reply.element.isConnected) return;
  stage.querySelector(".explained")?.classList.remove("explained");
  reply.element.classList.add("explained");
  fill(account, explain(reply.calls, user, reply));
  if (!asked) return;
  if (!why.checkVisibility()) why.showPopover();
  why.focus();
}

/** Resolves to false if the message got no answer, and should go back into the box. */
async function send(message) {
  const asking = thread;
  if (asking.busy) {
    if (message instanceof Blob) asking.warn("The recording was not sent, since a reply was under way.");
    return false;
  }
  composer.busy = true;
  tray.moveFinishedTo(asking);
  const answered = await asking.send(message);
  composer.busy = thread.busy;
  return answered || asking !== thread;
}

function changed(which) {
  if (which === thread && thread.id) history.replaceState(null, "", `#${thread.id}`);
  conversations.refresh();
  tray.refresh(thread);
  alerts.refresh();
}

function startAnew() {
  if (location.hash) history.pushState(null, "", location.pathname);
  open();
}

/** A new chat takes the place of an address that leads nowhere, so that Back does not return to it. */
function gone(which, cause) {
  if (which !== thread) return;
  history.replaceState(null, "", location.pathname);
  open();
  if (cause) thread.warn(cause);
  conversations.refresh();
}

/** Opens the conversation that the address names. `known` is a greeting that is fresh. */
async function open(known) {
  const opened = new Thread(location.hash.slice(1) || null, { explain: showAccount, changed, gone });
  thread = opened;
  fill(stage, opened.element);
  fill(account, h("p.muted", "Each reply's tool calls appear here, with the verdict of each layer and the line of policy behind it."));
  past.togglePopover(false);
  conversations.mark();
  tray.clear();
  composer.busy = false;
  if (matchMedia("(hover: hover)").matches) composer.field.focus();
  if (!known && !opened.id) greeting().then((fresh) => alerts.greet(fresh), () => {});
  if (opened.id) await opened.load();
  else opened.welcome(user, send);
  if (opened !== thread) return;
  if (opened.cards.length) tray.clear(); // A poll during the load may have put one of them there.
  tray.refresh(thread);
}

function poll() {
  if (document.hidden) return;
  tray.refresh(thread);
  alerts.refresh();
}

past.addEventListener("click", ({ target }) => target.closest("a") && past.togglePopover(false));
addEventListener("hashchange", () => open());
addEventListener("focus", poll);
setInterval(poll, POLL_MS);
conversations.refresh();
alerts.greet(user);
alerts.refresh();
open(user);
