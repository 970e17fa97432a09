// A contact's card: what they wrote since our last answer, any drafts, and a reply of one's own.

import { request } from "./api.js";
import { count, failed, moment, select } from "./console-parts.js";
import { fill, h, visibly } from "./dom.js";
import { card, chip, letter } from "./inbox-cards.js";
import { markdown } from "./markdown.js";
import { announce } from "./shell.js";

const CHANNELS = { sms: "Text", email: "E-mail" };

/** Splits an item of the inbox into what gets a card. A contact has one card, whichever item has their messages. */
export function withThread(item) {
  const isReply = item.kind === "suggestions" || item.kind === "message";
  if (!isReply && !item.messages?.length) return [item];
  const thread = { ...item, id: `contact-${item.contact}`, kind: "thread", requestId: item.id, options: isReply ? item.options : [] };
  return isReply ? [thread] : [thread, item];
}

const written = ({ channel, text, created_at }) =>
  h("div.written",
    h("small", `${CHANNELS[channel]} · ${moment(created_at, {})}`),
    text.trim() ? h("p.exact", visibly(text.replaceAll("\r\n", "\n"))) : h("p.muted", "A message with no text, such as a picture."));

export function threadCard(first) {
  // What is typed is kept in this tab, so it outlasts a reload and a change of view.
  const storageKey = `doorward.reply.${first.contact}`;
  const typed = JSON.parse(sessionStorage.getItem(storageKey)) ?? {};
  const state = h("span");
  const messages = h("div.stack");
  const drafts = h("div.stack");
  const notice = h("div");
  const field = h("textarea", { required: true, rows: 3, "aria-label": "Your reply", placeholder: "Write your own reply", oninput: keep }, typed.text);
  const channel = select({ "aria-label": "Send as", onchange: keep }, Object.entries(CHANNELS), typed.channel);
  const dismiss = h("button", { type: "button", onclick: () => settle(newestId(), "decline") }, "Send none");
  const noTexts = h("p.note");
  const form = h("form.stack", { onsubmit: sendOwn }, noTexts, field, h("footer", h("button.primary", "Send my reply"), channel, dismiss));
  const element = card("Choose a reply", first, state, messages, drafts, form, notice);
  let item;
  let shown;
  let busy = false;
  let closed = false;

  function newestId() {
    return item.messages.at(-1)?.id ?? item.requestId;
  }

  function keep() {
    if (field.value) sessionStorage.setItem(storageKey, JSON.stringify({ text: field.value, channel: channel.value }));
    else sessionStorage.removeItem(storageKey);
  }

  function edit({ medium, body }) {
    const isOwn = field.value.trim() && !item.options.some(({ letters }) => letters[0].body === field.value);
    field.value = isOwn ? `${field.value}\n\n${body}` : body;
    channel.value = medium;
    keep();
    field.focus();
  }

  async function sendOwn(event) {
    event.preventDefault();
    const text = field.value;
    const isSent = await settle(newestId(), "reply", { text, channel: channel.value });
    if (isSent && field.value === text) field.value = "";
    keep();
    form.hidden = closed && !field.value;
  }

  /** Returns whether the gateway accepted it. A refusal leaves the card as it is. */
  async function settle(id, how, body) {
    if (busy) return false;
    busy = true;
    try {
      const { receipt, letters = [], outcome } = await request("POST", `api/v1/inbox/${id}/${how}`, { body });
      if (outcome !== "awaiting_approval") close(how === "decline" ? "declined" : "answered");
      fill(notice, receipt && markdown(receipt), letters.map(letter));
      announce(receipt ?? "No reply was sent.");
      return true;
    } catch (error) {
      fill(notice, failed(error));
      return false;
    } finally {
      busy = false;
    }
  }

  function close(outcome) {
    closed = true;
    shown = null;
    for (const button of element.querySelectorAll("button")) button.disabled = true;
    form.hidden = !field.value;
    fill(state, chip(outcome));
  }

  function draft({ preview, letters }, option) {
    const { requestId } = item;
    return h("div.option",
      h("div", letters.map(letter), h("details", h("summary", "The exact call"), markdown(preview, { exact: true }))),
      h("button", { onclick: () => edit(letters[0]) }, "Edit"),
      h("button.primary", { onclick: () => settle(requestId, "approve", { option }) }, "Send this"));
  }

  /** With a reason why no text can go, the form shows it and offers only e-mail. */
  function offerTexts(whyNot) {
    fill(noTexts, whyNot);
    noTexts.hidden = !whyNot;
    channel.querySelector("[value=sms]").disabled = Boolean(whyNot);
    if (whyNot) channel.value = "email";
  }

  function update(now) {
    if (busy) return;
    if (!now) {
      if (!closed) close("closed");
      return;
    }
    const version = JSON.stringify([now.requestId, now.cannot_text, now.messages.map(({ id }) => id)]);
    if (version === shown) return;
    if (closed) fill(notice);
    item = now;
    shown = version;
    closed = false;
    const title = now.options.length ? "Choose a reply" : "Write a reply";
    element.ariaLabel = title;
    fill(element.querySelector("h2"), title);
    fill(state, chip("waiting"));
    fill(messages,
      now.earlier_messages && h("p.muted", `The contact's history has ${count(now.earlier_messages, "earlier message")} with no answer.`),
      now.messages.length ? now.messages.map(written) : h("p.muted.exact", now.goal));
    fill(drafts,
      now.options.length && h("p.note", "These drafts answer what an outsider wrote, and that may have steered them. Check every word."),
      now.options.map(draft));
    if (!field.value) channel.value = now.messages.at(-1)?.channel ?? "sms";
    offerTexts(now.cannot_text);
    form.hidden = false;
    for (const button of form.querySelectorAll("button")) button.disabled = false;
  }

  update(first);
  return { element, update };
}
