// Live decisions: the chart, the filters, the records and their export.

import { download } from "./api.js";
import { chart } from "./console-chart.js";
import { Filters } from "./console-filters.js";
import { API, failed, queryOf, verdict } from "./console-parts.js";
import { ruleOf, showRecord } from "./console-record.js";
import { Records } from "./console-records.js";
import { rowOf } from "./console-story.js";
import { fill, h, icon, problem } from "./dom.js";

const COLUMNS = {
  Outcome: ({ outcome }) => verdict(outcome),
  What: ({ action, details }) => [h("code", details.tool ?? action), details.channel === "snapshot" && h("small", " snapshot")],
  Who: ({ actor, details }) => actor ?? (details.subject && h("span.muted", `claims to be ${details.subject}`)),
  Row: (record) => h("span.label", rowOf(record)),
  Why: ({ details }) => h("span.muted", (details.reason ?? details.class)?.replaceAll("_", " ")),
  Rule: ({ details }) => h("code.muted", ruleOf(details)?.replace("policies/", "")),
};

export async function decisions({ query, signal, panel }) {
  const records = new Records({
    columns: COLUMNS,
    nothing: "No record matches. Calls appear here as they are made.",
    signal,
    picked: (row, record) => showRecord(panel, row, record),
  });
  const filters = new Filters(apply);
  const denials = chart(signal, listDenials);
  const unreadable = h("div");

  function wanted() {
    const { action, ...rest } = filters.values;
    return { ...rest, action: action === "all" ? "" : action };
  }

  /** While a filter cannot be read, no records are shown: they would answer another question. */
  function apply() {
    if (signal.aborted) return;
    const clear = h("button", { onclick: () => set({}) }, "Start again");
    fill(unreadable, filters.problem && [problem(filters.problem), clear]);
    records.element.hidden = Boolean(filters.problem);
    if (filters.problem) return;
    history.replaceState(null, "", `#decisions?${queryOf(filters.values)}`);
    records.filter(wanted());
    denials.follow(filters.values.actor);
    filters.offerActors();
  }

  function set(values) {
    filters.set(values);
    folded.open = true;
  }

  function listDenials(start, end) {
    set({ outcome: "denied", actor: filters.values.actor, since: start.toISOString(), until: end.toISOString() });
  }

  const save = (format, name) => {
    const onclick = () =>
      download(`${API}/export?${queryOf({ ...wanted(), format })}`, `audit.${format}`)
        .catch((error) => fill(records.trouble, failed(error)));
    return h("button", { onclick, "aria-label": `Export as ${name}`, title: "Export every record that matches" }, icon("down"), name);
  };
  records.element.querySelector("header").append(
    h("button", { onclick: () => set({}) }, "Clear filters"), save("csv", "CSV"), save("jsonl", "JSON Lines"));
  filters.set(Object.fromEntries(query));
  const narrow = matchMedia("(max-width: 48rem)");
  const folded = h("details.filtering", { open: !narrow.matches || query.size > 0 }, h("summary", "Filters"), filters.element);
  narrow.addEventListener("change", () => (folded.open = true), { signal });
  const notes = h("div.filter-notes", filters.choices, filters.zone, unreadable);
  return [denials.element, folded, notes, records.element];
}
