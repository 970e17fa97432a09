// The access matrix: a tool in each row, and a role in each column.

import { facts, failed, field, get } from "./console-parts.js";
import { excerpt } from "./console-policy.js";
import { fill, h, icon, words } from "./dom.js";

const MARKS = {
  runs: ["good", "check", "Runs at once"],
  waits: ["wait", "clock", "Waits for a yes"],
  approval: ["wait", "shield", "Waits for a second person"],
  depends: ["wait", "alert", "Depends on the call"],
  refused: ["bad", "cross", "Always refused"],
  reveals: ["masked", "mask", "Shows protected fields"],
};

function marksOf({ confirmation, approval, refused, revealed }) {
  if (refused === "always") return [MARKS.refused];
  const marks = [];
  if (confirmation === "always") marks.push(MARKS.waits);
  const conditional = approval.filter((role) => role.includes(" if "));
  if (conditional.length < approval.length) marks.push(MARKS.approval);
  if (conditional.length || [confirmation, refused].some((when) => when.startsWith("if "))) marks.push(MARKS.depends);
  if (!marks.length) marks.push(MARKS.runs);
  if (revealed.length) marks.push(MARKS.reveals);
  return marks;
}

const breakable = (name) => name.split(/(?<=_)/).map((part) => [part, h("wbr")]);
const mark = ([tone, name]) => h(`span.mark.${tone}`, icon(name));

export async function access({ signal, status, panel, redraw }) {
  status.addEventListener("revised", redraw, { signal });
  const entries = await get("matrix");
  const { revision } = status;
  const roles = [...new Set(entries.map(({ role }) => role))];
  const tools = Map.groupBy(entries, ({ tool }) => tool);

  function show(button, entry) {
    const granted = h("section");
    const condition = (text) => text && text !== "never" && h("code", text);
    panel.show(button, h("code", entry.tool),
      facts([
        ["Role", words(entry.role)],
        ["Kind", entry.kind],
        ["Rows", condition(entry.rows)],
        ["Waits for a yes", condition(entry.confirmation)],
        ["Waits for approval by", condition(entry.approval.join("; "))],
        ["Refused", condition(entry.refused)],
        ["Refused by", entry.refused_by],
        ["Revealed", entry.revealed.join(", ")],
        ["Revealed if", condition(entry.revealed_if)],
        ["Revealed in free text", entry.revealed_in_text.join(", ")],
        ["Masked", entry.masked.join(", ")],
        ["Visible", entry.visible.join(", ")],
      ]),
      granted);
    panel.enter();
    excerpt(entry.grant, revision).catch(failed).then((lines) => fill(granted, h("h3", "Granted by"), lines));
  }

  function cell(entry) {
    if (!entry) return h("td", h("span.unseen", "Not granted"));
    const label = `${words(entry.role)}, ${entry.tool}: ${marksOf(entry).map(([, , text]) => text).join(". ")}`;
    const button = h("button.plain", { "aria-label": label, title: label, onclick: () => show(button, entry) }, marksOf(entry).map(mark));
    return h("td", button);
  }

  const rows = [...tools].map(([tool, held]) =>
    h("tr", h("th", { scope: "row" }, h("code", breakable(tool))), roles.map((role) => cell(held.find((entry) => entry.role === role)))));
  const oninput = ({ target }) => {
    for (const row of rows) row.hidden = !row.firstChild.textContent.includes(target.value.trim().toLowerCase());
  };
  return [
    h("div.legend", field("Tool", h("input", { type: "search", placeholder: "Part of a name", oninput })),
      h("p.muted", Object.values(MARKS).map((one) => h("span", mark(one), one[2])), h("span", "Pick one for its rows and fields."))),
    h("div.table.matrix", h("table",
      h("thead", h("tr", ["Tool", ...roles.map(words)].map((name) => h("th", { scope: "col" }, name)))), h("tbody", rows))),
  ];
}
