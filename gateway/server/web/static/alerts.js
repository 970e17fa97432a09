// What needs the user's attention, above the conversation. It follows what arrives.

import { request } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { announce } from "./shell.js";

export class Alerts {
  notices = [];
  version = "";
  inbox = 0;
  asked = 0;
  element = h("ul.alerts", { "aria-label": "Alerts" });

  /** `send(command)` runs a typed command in the open conversation. */
  constructor(send) {
    this.send = send;
  }

  /** Takes the alerts of a greeting, and drops the answer of any poll that is under way. */
  greet({ notices, version }) {
    this.asked++;
    Object.assign(this, { notices, version });
    this.draw();
  }

  async refresh() {
    const asked = ++this.asked;
    const news = await request("GET", `api/v1/chatbot/news?version=${this.version}`).catch(() => null);
    if (!news || asked !== this.asked) return;
    if (!news.notices && news.inbox === this.inbox) return;
    const known = this.texts();
    this.notices = news.notices ?? this.notices;
    this.version = news.version;
    this.inbox = news.inbox;
    this.draw();
    const arrived = this.texts().filter((text) => !known.includes(text));
    if (arrived.length) announce(arrived.join(" "));
  }

  texts() {
    return [...this.element.querySelectorAll(".lasting .text")].map((text) => text.textContent);
  }

  draw() {
    fill(this.element, this.notices.map((notice) => this.item(notice)), this.inbox > 0 && inboxItem(this.inbox));
  }

  /** An alert that can be cleared lasts until it is. The others give way to a conversation. */
  item({ text, open, clear }) {
    const words = open ? h("button.text", { onclick: () => this.send(open) }, text) : h("span.text", text);
    if (!clear) return h("li", icon("alert"), words);
    return h("li.lasting", icon("alert"), words, h("button", { onclick: () => this.send(clear) }, "Mark as read"));
  }
}

function inboxItem(count) {
  const text = count === 1 ? "1 request waits in your inbox." : `${count} requests wait in your inbox.`;
  return h("li.lasting", icon("alert"), h("a.text", { href: "inbox" }, text));
}
