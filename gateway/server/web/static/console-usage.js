// What the organisation's model calls took, by day and feature.

import { get } from "./console-parts.js";
import { h, words } from "./dom.js";

const COUNTS = { calls: "Calls", prompt_tokens: "Tokens read", completion_tokens: "Tokens written" };

export async function usage() {
  const { tier, features, tokens_per_day: budget, today, items } = await get("usage");
  const ofToday = items.filter((one) => one.day === today);
  const used = ofToday.reduce((sum, one) => sum + one.prompt_tokens + one.completion_tokens, 0);
  const row = (one) =>
    h("tr", h("td", one.day), h("td", words(one.feature)), Object.keys(COUNTS).map((name) => h("td.number", one[name].toLocaleString())));
  return [
    h("section.chart",
      h("h2", `${used.toLocaleString()} tokens today`, budget === null ? ", with no budget" : `, of ${budget.toLocaleString()}`),
      budget !== null && h("meter", { value: used, max: budget || 1, high: budget * 0.8, optimum: 0, "aria-label": "Today's budget" }),
      h("p.muted", tier && `The tier is "${tier}". `, `Features: ${features.join(", ") || "none"}.`)),
    h("div.table",
      h("table",
        h("thead", h("tr", h("th", "Day"), h("th", "Feature"), Object.values(COUNTS).map((name) => h("th.number", name)))),
        h("tbody", items.map(row))),
      !items.length && h("p.muted.empty", "No model has been called in the last 30 days.")),
  ];
}
