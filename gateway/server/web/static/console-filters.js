// The filters of the decisions. Their values are also the page's address.

import { field, get, select } from "./console-parts.js";
import { Bound, ZONE } from "./console-times.js";
import { fill, h } from "./dom.js";

const TYPING_MS = 300;
const ACTIONS = [
  ["tool.call", "Tool calls"], ["tool.send", "Writes sent out"], ["value.reveal", "Values shown"],
  ["chatbot.query", "Chat turns"], ["token.refuse", "Refused tokens"],
  ["conversation.read", "Conversations read"], ["conversation.continue", "Conversations refused"],
  ["conversation.delete", "Conversations deleted"], ["proposal.select", "Proposals refused in a chat"],
  ["response.read", "Responses read"], ["response.continue", "Responses refused"],
  ["response.delete", "Responses deleted"],
  ["proposal.confirm", "Confirmations refused"], ["proposal.cancel", "Proposals cancelled"],
  ["approval.request", "Approvals asked for"], ["approval.approve", "Approvals given"],
  ["approval.decline", "Approvals declined"], ["approval.expire", "Approvals expired"],
  ["approval.run", "Approved calls refused"], ["approval.alert", "Approval alerts"],
  ["outbox.read", "Outbox read"], ["run.read", "Runs refused"], ["inbound.keep", "Messages kept to assign"],
  ["sms.opt_out", "Opt-outs from texts"], ["sms.opt_in", "Opt-ins to texts"],
  ["inbound.assign", "Messages assigned"], ["inbound.dismiss", "Messages dismissed"], ["policy.load", "Policy loads"],
  ["all", "Every record"],
];
const OUTCOMES = [
  ["", "Any"], ["allowed", "Allowed"], ["pending", "Held"], ["denied", "Denied"], ["failed", "Failed"], ["unknown", "Unknown"],
];
/** The fields that take text, as `[name, label, placeholder]`. */
const FIELDS = [
  ["actor", "Who", "Whole address"],
  ["tool", "Tool", "Name"],
  ["label", "Row or person", "Name or number"],
  ["class", "Class", "Such as ssn"],
];

export class Filters {
  bounds = { since: new Bound("From", { isEnd: false }), until: new Bound("Until", { isEnd: true }) };
  controls = { action: select({ name: "action" }, ACTIONS), outcome: select({ name: "outcome" }, OUTCOMES) };
  choices = h("p.choices", { hidden: true });
  /** The names in the address that are not filters. */
  unknown = [];

  /** `changed` is called after each change. */
  constructor(changed) {
    this.changed = () => {
      this.reported = this.problem;
      changed();
    };
    for (const [name, , placeholder] of FIELDS) {
      this.controls[name] = h("input", { name, type: "search", placeholder, maxlength: 200, autocomplete: "off" });
    }
    const oninput = ({ target }) => {
      const { action } = this.controls;
      if (target.name === "class" && target.value) action.value = "value.reveal"; // No other record has a class.
      this.unknown = [];
      clearTimeout(this.typing);
      this.typing = setTimeout(this.changed, TYPING_MS);
    };
    // A half-typed date fires no input event.
    const onkeyup = (event) => this.problem !== this.reported && oninput(event);
    this.element = h("form.filters", { role: "search", oninput, onkeyup, onsubmit: (event) => event.preventDefault() },
      field("Show", this.controls.action),
      field("Outcome", this.controls.outcome),
      FIELDS.map(([name, label]) => field(label, this.controls[name])),
      Object.values(this.bounds).map((bound) => bound.element));
    this.zone = h("p.muted.zone", `Times are in ${ZONE.replaceAll("_", " ")}. A date with no time means that whole day.`);
  }

  get values() {
    const all = Object.entries({ ...this.controls, ...this.bounds });
    return Object.fromEntries(all.map(([name, control]) => [name, control.value.trim()]));
  }

  /** Why no search can be made, or null. */
  get problem() {
    const { since, until } = this.bounds;
    if (this.unknown.length) return `The address has a filter that is not known: ${this.unknown.join(", ")}.`;
    if (since.problem || until.problem) return since.problem ?? until.problem;
    return Date.parse(since.value) >= Date.parse(until.value) ? "From must be before Until." : null;
  }

  set(given) {
    const values = { ...given, action: given.action || (given.class ? "value.reveal" : "tool.call") };
    this.unknown = Object.keys(values).filter((name) => !Object.hasOwn(this.values, name));
    for (const [name, control] of Object.entries(this.controls)) {
      const value = values[name] ?? "";
      const isMissing = control.options && ![...control.options].some((option) => option.value === value);
      if (isMissing) control.append(h("option", { value }, value));
      control.value = value;
    }
    for (const [name, bound] of Object.entries(this.bounds)) bound.set(values[name] ?? "");
    this.changed();
  }

  /** Part of an address matches nobody, so the addresses that contain it are offered. */
  async offerActors() {
    const part = this.values.actor;
    const found = part ? await get("actors", { part }).catch(() => []) : [];
    if (part !== this.values.actor) return;
    const choose = (actor) => {
      this.controls.actor.value = actor;
      this.changed();
    };
    this.choices.hidden = !found.length || found.includes(part.toLowerCase());
    fill(this.choices, !this.choices.hidden && [
      "Who needs a whole address. Choose one: ",
      found.map((actor) => h("button", { onclick: () => choose(actor) }, actor)),
    ]);
  }
}
