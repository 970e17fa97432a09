// The console: its tabs, and the view that the address names, as in `#decisions?outcome=denied`.

import { ROOT } from "./api.js";
import { access } from "./console-access.js";
import { decisions } from "./console-decisions.js";
import { explain } from "./console-explain.js";
import { Panel } from "./console-panel.js";
import { failed, get, poll } from "./console-parts.js";
import { policy } from "./console-policy.js";
import { shadow } from "./console-shadow.js";
import { Status } from "./console-status.js";
import { usage } from "./console-usage.js";
import { fill, h, icon, words } from "./dom.js";
import { openShell } from "./shell.js";

/** Each is `async ({ query, signal, status, panel, redraw })`, and gives its elements. `signal` aborts when it is left. */
const VIEWS = { decisions, access, policy, explain, shadow, usage };

const { user } = await openShell();
const status = new Status();
const panel = new Panel();
const visit = new AbortController();
const tabs = Object.keys(VIEWS).map((name) => h("a", { href: `#${name}` }, words(name)));
const trouble = h("div");
const stage = h("main");
const whole = h("div.console",
  h("div.tabs", h("nav", { "aria-label": "Console" }, tabs), status.element),
  status.alarms, trouble, h("div.split", stage, panel.element));
let viewing = new AbortController();

async function open() {
  const [, named, query] = /^#?([^?]*)(.*)$/.exec(location.hash);
  const name = Object.hasOwn(VIEWS, named) ? named : "decisions";
  viewing.abort();
  viewing = new AbortController();
  const signal = AbortSignal.any([viewing.signal, visit.signal]);
  if (signal.aborted) return;
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  panel.close();
  fill(stage, h("p.muted", "Loading…"));
  const view = await VIEWS[name]({ query: new URLSearchParams(query), signal, status, panel, redraw: open }).catch(failed);
  if (signal.aborted) return;
  fill(stage, h("h1.unseen", words(name)), view);
  stage.scrollTop = 0;
  stage.querySelector(".marked")?.scrollIntoView({ block: "center" });
}

/** Also when the grant is lost during a visit: what was shown goes, and nothing more is asked. */
function turnAway() {
  visit.abort();
  whole.replaceWith(h("main.sign-in.refused",
    h("span.mark.bad", icon("mask")),
    h("h1", "You are not granted the console"),
    h("p.muted", `No role of ${user.email} has it. Whoever edits the policy can grant `, h("code", "@console"), " in ", h("code", "policies/grants.csv"), "."),
    h("a.button.primary", { href: ROOT }, "Go to the chat")));
}

addEventListener("not-granted", turnAway, { once: true });
addEventListener("hashchange", open);
whole.hidden = !user.features.includes("console");
document.body.append(whole);
poll(async () => status.showWorkers(await get("status")), 3000, visit.signal, trouble).then(() => {
  if (visit.signal.aborted) return;
  whole.hidden = false;
  poll(() => status.checkChain(visit.signal), 60_000, visit.signal, status.chain);
  open();
});
