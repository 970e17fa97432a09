// A proposal as a card, and the tray of those that wait outside the open conversation.

import { request } from "./api.js";
import { fill, h, icon, problem } from "./dom.js";
import { markdown } from "./markdown.js";

const OPENING = /^Nothing is saved yet\.\n\n/;
const QUESTION = /\n\n(?:.*\(yes \/ no\)|It waits for approval by .*) Reference (DW-[A-Z]{8})$/;
const AWAITING_APPROVAL = "awaiting_approval";
const NOTHING_SAVED = "Nothing was saved.";
/** For each standing that leaves its user nothing to do: the tone, the icon, the heading and a note. */
const ENDINGS = {
  confirmed: ["good", "check", "Confirmed"],
  approved: ["good", "check", "Approved"],
  awaiting_client: ["wait", "clock", "Waits for your app", "It runs when the app that has the tool goes on."],
  unknown: ["wait", "alert", "Outcome unknown", "It was sent, and may have been done. Check before you ask again."],
  failed: ["bad", "alert", "Failed", "It had its yes, but a call did not succeed."],
  stale: ["bad", "alert", "Failed", `It had its yes, but was then refused. ${NOTHING_SAVED}`],
  declined: ["bad", "cross", "Declined", `An approver said no. ${NOTHING_SAVED}`],
  cancelled: ["off", "cross", "Cancelled", `You said no. ${NOTHING_SAVED}`],
  dropped: ["off", "leave", "Dropped", `A later message took its place. ${NOTHING_SAVED}`],
  expired: ["off", "clock", "Expired", `Its time ran out. ${NOTHING_SAVED}`],
};
const NOT_KNOWN = ["off", "shield", "No longer waiting"];
const UNCLICKABLE_MS = 600;
const CANCELLED = "Cancelled. Nothing was saved.";

/** A stored reply, and the preview that ends it if one does. Only the gateway can write a reference. */
export function splitPreview(reply) {
  const [, ref] = QUESTION.exec(reply) ?? [];
  const at = `\n\n${reply}`.lastIndexOf("\n\nNothing is saved yet.\n\n");
  return ref && at >= 0 ? [reply.slice(0, at), { ref, preview: reply.slice(at) }] : [reply, null];
}

export class Card {
  busy = false;
  /** Whether an answer to it may have been sent with no reply, so that its user saw no receipt. */
  answerLost = false;
  header = h("header");
  trouble = h("div");

  /** A proposal with no id is a past one, with a `standing`. `settled` gets the receipt and the calls. */
  constructor({ id, ref, preview, expires_at, state, standing }, settled) {
    Object.assign(this, { id, ref, settled });
    const until = new Date(expires_at).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
    this.footer = h("footer",
      h("button.primary", { onclick: () => this.settle("confirm") }, "Confirm"),
      h("button", { onclick: () => this.settle("cancel") }, "Cancel"),
      h("small", `Nothing is saved yet. Expires at ${until}.`));
    this.element = h("section.card", { "aria-label": `Proposal ${ref}`, tabindex: -1 },
      this.header,
      markdown(preview.replace(OPENING, "").replace(QUESTION, ""), { exact: true }),
      this.trouble, this.footer);
    this.head("shield", "Needs your confirmation");
    if (!id) this.close(standing);
    else if (state === AWAITING_APPROVAL) this.awaitApproval();
  }

  head(mark, heading) {
    fill(this.header, icon(mark), h("strong", heading), h("code", this.ref));
  }

  /** From now on, its user can only withdraw it. */
  awaitApproval() {
    if (this.awaitsApproval) return;
    this.awaitsApproval = true;
    if (this.footer.contains(document.activeElement)) this.element.focus();
    fill(this.trouble);
    this.head("clock", "Waits for approval");
    fill(this.footer,
      h("button", { onclick: () => this.settle("cancel") }, "Withdraw"),
      h("small", "Nothing is saved yet. It runs by itself if a second person approves it."));
  }

  /** Follows the gateway's list of what waits. `listed` is this proposal, if it is still there. */
  async follow(listed) {
    if (!this.waits || this.busy) return;
    if (!listed) await this.check();
    else if (listed.state === AWAITING_APPROVAL) this.awaitApproval();
  }

  /** Asks the gateway where it stands, and shows that. Resolves to the standing, if one came. */
  async check() {
    let status;
    try {
      status = await request("GET", `api/v1/actions/${this.id}`);
    } catch (error) {
      if (![403, 404].includes(error.status)) return null;
      status = { standing: "gone" };
    }
    if (status.standing === AWAITING_APPROVAL) {
      this.awaitApproval();
    } else if (status.standing !== "pending") {
      const untold = this.answerLost || (this.waits && this.awaitsApproval);
      if (this.waits) this.close(status.standing);
      this.answerLost = false;
      if (untold && status.message) this.settled(status.message, status.answer?.calls ?? []);
    }
    return status.standing;
  }

  get waits() {
    return !this.element.classList.contains("closed");
  }

  close(standing) {
    const [tone, mark, heading, note] = ENDINGS[standing] ?? NOT_KNOWN;
    if (this.footer.contains(document.activeElement)) this.element.focus();
    this.element.classList.add("closed", tone);
    this.head(mark, heading);
    fill(this.trouble);
    fill(this.footer, note && h("small", note));
  }

  async settle(how) {
    if (this.busy) return;
    this.busy = true;
    this.answerLost = false;
    fill(this.trouble);
    try {
      const { receipt = CANCELLED, calls = [], outcome } = await request("POST", `api/v1/actions/${this.id}/${how}`);
      if (outcome === AWAITING_APPROVAL) this.awaitApproval();
      else this.close(outcome === "allowed" ? "confirmed" : outcome);
      this.settled(receipt, calls);
    } catch (error) {
      const refused = error.status > 0 && error.status < 500;
      const standing = refused ? await this.check() : await this.recover();
      if (refused || (standing && this.waits)) fill(this.trouble, problem(error.message));
    }
    this.busy = false;
  }

  /** Finds out what came of an answer whose reply was lost. Resolves as `check` does. */
  async recover() {
    this.answerLost = true;
    const standing = await this.check();
    if (standing || !this.waits) return standing;
    fill(this.footer.querySelector("small"));
    fill(this.trouble, problem("The gateway did not answer, so the outcome is not known yet. You can answer again: it runs at most once."));
    return null;
  }
}

export class Tray {
  cards = new Map();
  asked = 0;
  list = h("div");
  count = h("span");
  element = h("details.tray", { open: true, hidden: true }, h("summary", this.count), this.list);

  constructor(settled) {
    this.settled = settled;
  }

  /** Brings the tray, and the cards of the open conversation, in line with what waits. */
  async refresh(thread) {
    const asked = ++this.asked;
    const known = [...thread.cards, ...this.cards.values()];
    const answer = await request("GET", "api/v1/actions").catch(() => null);
    if (!answer || asked !== this.asked) return;
    const waiting = new Map(answer.pending_actions.reverse().map((proposal) => [proposal.id, proposal]));
    for (const card of known) card.follow(waiting.get(card.id));
    if (thread.busy) return; // Its proposal may be stored, and not yet shown.
    for (const [id, proposal] of waiting) {
      if (!this.cards.has(id) && !thread.cards.some((card) => card.id === id)) this.add(proposal);
    }
    if (![...this.cards.values()].some((card) => card.waits)) this.moveFinishedTo(thread);
    this.recount();
  }

  /** In the conversation, a finished card scrolls away and does not cover what comes next. */
  moveFinishedTo(thread) {
    for (const [id, card] of this.cards) {
      if (card.waits || card.busy) continue;
      const hadFocus = card.element.contains(document.activeElement);
      this.cards.delete(id);
      thread.following(() => thread.turns.append(card.element));
      if (hadFocus) card.element.focus();
    }
    this.recount();
  }

  /** A new card goes last and an old one stays, so none takes the place of one that is being read. */
  add(proposal) {
    const card = new Card(proposal, (receipt) => {
      card.element.append(markdown(receipt));
      this.settled(receipt);
    });
    this.cards.set(proposal.id, card);
    this.list.append(card.element);
    card.footer.inert = true; // It comes unasked, perhaps under a click that was meant for something else.
    setTimeout(() => (card.footer.inert = false), UNCLICKABLE_MS);
    this.element.open = true;
  }

  clear() {
    this.asked++;
    this.cards.clear();
    fill(this.list);
    this.recount();
  }

  recount() {
    const waiting = [...this.cards.values()].filter((card) => card.waits).length;
    fill(this.count, `Outside this conversation: ${waiting || "none"} waiting`);
    this.element.hidden = !this.cards.size;
  }
}
