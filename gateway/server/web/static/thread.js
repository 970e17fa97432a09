// One conversation on the page.

import { request, stream } from "./api.js";
import { fill, h, icon, problem } from "./dom.js";
import { markdown } from "./markdown.js";
import { Card, splitPreview } from "./proposals.js";
import { announce } from "./shell.js";
import { chips } from "./why.js";

const NEAR_THE_END = 80;
const GONE = "That conversation no longer exists, so this is a new one.";
const asked = (text) => h("p.asked", h("span.unseen", "You: "), text);
const CUT = { message: "your message", earlier_message: "an earlier message", history: "this conversation" };
const leftOut = ({ part, tool, left_out }) =>
  h("p.muted", `The model could not read all of ${CUT[part] ?? `the result of ${tool}`}. Left out: ${left_out}.`);

class Reply {
  text = "";
  calls = [];
  /** Whether it was cut short, so that `calls` may not be all. */
  incomplete = false;
  body = h("div");
  account = h("footer");
  element = h("article.reply", { "aria-label": "Reply" }, this.body, this.account);

  constructor(explain) {
    this.why = h("button.why", { onclick: () => explain(this, { asked: true }) }, "Why?");
  }

  draw() {
    fill(this.body, this.text.trim() && markdown(this.text));
    fill(this.account, chips(this.calls), !this.element.ariaBusy && this.why);
  }

  add(node) {
    this.account.before(node);
  }
}

export class Thread {
  cards = [];
  busy = false;
  /** How each past proposal ended, by its reference. */
  standings = {};
  turns = h("div.turns");
  element = h("div.thread", this.turns);

  /**
   * `explain(reply)` shows a reply's account, and `changed()` follows whatever the gateway stored.
   * `gone(thread, cause)` is called if the conversation has nothing that can be shown.
   */
  constructor(id, { explain, changed, gone }) {
    Object.assign(this, { id, explain, changed, gone });
  }

  /** The card that a typed yes or no is about. It is never one that another tab has added. */
  get asking() {
    return this.cards.findLast((card) => card.waits && !card.awaitsApproval);
  }

  get shown() {
    return this.asking?.id ?? "";
  }

  welcome({ name, suggestions, has_model, features }, send) {
    const suggestion = ({ label, message }) => h("button", { onclick: () => send(message) }, label);
    fill(this.greeting ??= this.turns.insertBefore(h("section.welcome"), this.turns.firstChild),
      h("h1", `Hello, ${name}`),
      h("p.muted", !suggestions.length ? "Your role is granted no tools."
        : has_model ? "Ask in your own words, or try one of these."
        : "No language model is set, so each of these runs a typed command. Type / for the rest."),
      h("div.suggestions", suggestions.map(suggestion), !suggestions.length && features.includes("console") &&
        h("a.button.primary", { href: "console" }, icon("shield"), "Open the console")));
  }

  /** Shows the latest messages, or those before `cursor`. */
  async load(cursor = 0) {
    const trouble = (error) => {
      if (error.status === 404) this.gone(this, GONE);
      else if (error.status === 403) this.gone(this, error.message);
      else this.turns.prepend(problem(error.message));
    };
    const path = `api/v1/conversations/${encodeURIComponent(this.id)}?cursor=${cursor}`;
    const stored = await request("GET", path).catch(trouble);
    if (!stored) return;
    if (!cursor && !stored.messages.length) return this.gone(this);
    Object.assign(this.standings, stored.standings);
    const placed = this.cards.map(({ element }) => [element, element.nextSibling]);
    let last;
    const nodes = stored.messages.map(({ role, content, calls, interrupted }) => {
      if (role === "user") return asked(content);
      last = this.reply(content, calls, stored.pending_action, stored.awaiting_approval);
      last.incomplete = interrupted;
      if (interrupted) last.add(h("p.muted", "This reply was cut short."));
      return last.element;
    });
    for (const [card, next] of placed) next.before(card); // An older reply takes no card from a later one.
    const earlier = h("button.earlier", "Show earlier messages");
    earlier.addEventListener("click", () => {
      earlier.remove();
      this.load(stored.next_cursor);
    });
    this.turns.prepend(...(stored.next_cursor ? [earlier] : []), ...nodes);
    if (cursor) return;
    this.toEnd();
    if (last) this.explain(last);
  }

  warn(message) {
    this.turns.append(problem(message));
    this.toEnd();
  }

  /** `message` is a text or a recording. Resolves to false if it got no answer. */
  async send(message) {
    const reply = new Reply(this.explain);
    this.stopper = new AbortController();
    const { signal } = this.stopper;
    this.busy = true;
    reply.element.ariaBusy = "true";
    const spoken = message instanceof Blob;
    const question = asked(spoken ? "(A recording)" : message);
    this.turns.append(question, reply.element);
    this.toEnd();
    const card = this.asking;
    if (card) card.answerLost = false;
    let frame, answer, failure;
    try {
      // The id comes first, so that a first turn that stops or fails stays in this conversation.
      if (!this.id) {
        this.id = (await request("POST", "api/v1/conversations", { signal })).id;
        this.changed(this);
      }
      const options = { stream: true, conversation_id: this.id };
      const [path, body] = spoken
        ? [`audio?${new URLSearchParams({ ...options, pending_action: this.shown })}`, message]
        : ["message", { message, ...options, pending_action: { id: this.shown } }];
      for await (const [name, data] of stream(`api/v1/chatbot/${path}`, { body, signal })) {
        if (name === "transcript") question.replaceWith(asked(data.transcript));
        if (name === "delta") reply.text += data.text;
        if (name === "call") reply.calls.push(data);
        if (name === "done") answer = data;
        cancelAnimationFrame(frame);
        frame = requestAnimationFrame(() => this.following(() => reply.draw()));
      }
    } catch (error) {
      failure = signal.aborted ? h("p.muted", "Stopped.") : problem(error.message);
      if (error.status === 404) {
        this.id = null;
        failure = problem("This conversation no longer exists. Send your message again to start a new one.");
      }
    }
    if (answer) await card?.check();
    cancelAnimationFrame(frame);
    this.busy = false;
    reply.element.ariaBusy = null;
    reply.incomplete = !answer;
    this.following(() => {
      this.finish(reply, answer?.pending_action);
      for (const cut of answer?.cut ?? []) reply.add(leftOut(cut));
      if (failure) reply.add(failure);
    });
    // A command's result comes at once and is read from its top. A card or an error is at the end.
    const isResult = !spoken && message.startsWith("/") && answer && !answer.pending_action;
    if (isResult) this.element.scrollTop = question.offsetTop;
    this.arrived(reply);
    if (answer) return true;
    const standing = await card?.recover(); // The message may have been a yes.
    const tookEffect = standing && !["pending", "gone"].includes(standing);
    return Boolean(tookEffect) || signal.aborted;
  }

  reply(text, calls, pending, awaitingApproval) {
    return this.finish(Object.assign(new Reply(this.explain), { text, calls }), pending, awaitingApproval);
  }

  /** A card that can be confirmed shows the stored proposal, never the words of the reply. */
  finish(reply, pending, awaitingApproval = []) {
    const [before, past] = splitPreview(reply.text);
    const waits = pending && reply.text.endsWith(pending.preview);
    reply.text = waits ? reply.text.slice(0, -pending.preview.length) : before;
    reply.draw();
    if (waits) {
      this.place(pending, reply);
    } else if (past) {
      const open = [pending, ...awaitingApproval].find((proposal) => proposal?.ref === past.ref);
      this.place(open ?? { ...past, standing: this.standings[past.ref] }, reply);
    }
    return reply;
  }

  /** A proposal has one card, under the latest reply that shows it. */
  place(proposal, reply) {
    let card = this.cards.find(({ ref }) => ref === proposal.ref);
    if (!card) {
      card = new Card(proposal, (receipt, calls) => {
        const told = this.reply(receipt, calls);
        this.following(() => this.turns.append(told.element));
        this.arrived(told);
      });
      this.cards.push(card);
    }
    reply.add(card.element);
  }

  arrived(reply) {
    announce(reply.element.innerText.slice(0, 500));
    this.explain(reply);
    this.changed(this);
  }

  /** Keeps the end in view through a change, unless the reader has scrolled away from it. */
  following(change) {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    change();
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.toEnd();
  }

  toEnd() {
    this.element.scrollTop = this.element.scrollHeight;
  }
}
