// The form that gives an agent work.

import { request } from "./api.js";
import { failed, field, select } from "./console-parts.js";
import { fill, h, words } from "./dom.js";

export async function orderForm(started) {
  const { agents, templates, briefings, features } = await request("GET", "api/v1/agents");
  // A value is a kind of work, and for a plan from a template, a space and the template's name.
  const kinds = [
    ["task", "A task"],
    ["plan", "A plan, from my words"],
    ...templates.map((name) => [`plan ${name}`, `Plan: ${words(name)}`]),
    ["briefing", "A briefing"],
  ];
  const offered = kinds.filter(([kind]) => features.includes(`${kind.split(" ")[0]}s`));
  if (!agents.length || !offered.length) return h("p.note", "No agent takes work from you here.");

  const agent = select({}, agents.map((name) => [name, words(name)]));
  const kind = select({ onchange: suggestAgent }, offered);
  const contact = h("input", { maxlength: 200, placeholder: "A name, or #id" });
  const prompt = h("input", { maxlength: 2000 });
  const start = h("button.primary", "Start");
  const trouble = h("div");

  function suggestAgent() {
    if (kind.value === "briefing" && agents.includes(briefings)) agent.value = briefings;
  }

  async function onsubmit(event) {
    event.preventDefault();
    const [what, template] = kind.value.split(/ (.*)/);
    const body = { kind: what, template, agent: agent.value, contact: contact.value.trim() || null, prompt: prompt.value };
    start.disabled = true;
    try {
      await request("POST", "api/v1/runs", { body });
      prompt.value = "";
      fill(trouble);
      await started();
    } catch (error) {
      fill(trouble, failed(error));
    }
    start.disabled = false;
  }

  return h("form.work", { onsubmit, "aria-label": "Give work" },
    h("div.filters", field("Kind", kind), field("Agent", agent), field("Contact", contact)),
    h("div.option", field("What to do", prompt), start), trouble);
}
