// The live calls that a candidate policy would have judged otherwise.

import { verdict } from "./console-parts.js";
import { ruleLink } from "./console-policy.js";
import { showRecord } from "./console-record.js";
import { Records } from "./console-records.js";
import { ZONE } from "./console-times.js";
import { fill, h } from "./dom.js";

function rows({ label, details }) {
  const ids = details.rows?.join(", ");
  return [label && h("div", label), ids && h("code.muted", ids)];
}

/** A side with no rule decides by default. Only the running policy's lines can be opened here. */
function rules({ details }) {
  const { live_rule: live, live_revision: revision, candidate_rule: candidate } = details;
  if (!live && !candidate) return null;
  return [
    h("div", "Running: ", live ? ruleLink(live, revision) : "no rule"),
    h("div", "Candidate: ", candidate ? h("code", candidate) : "no rule"),
  ];
}

const COLUMNS = {
  Result: ({ outcome }) => verdict(outcome),
  What: ({ details }) => h("code", details.tool),
  Who: ({ actor }) => actor,
  Row: rows,
  Difference: ({ details }) => details.reason,
  Rule: rules,
  Candidate: ({ details }) => h("code.muted", details.revision),
};

export async function shadow({ signal, status, panel }) {
  const state = h("p.note");
  const describe = () => {
    const candidate = status.workers.find((worker) => worker.shadow)?.shadow;
    fill(state, candidate
      ? ["Each call is judged again under the candidate ", h("code", candidate), ", which decides nothing. Those that would go otherwise, or cannot be judged, are listed."]
      : ["No candidate is loaded. To try a policy on live calls without enforcing it, start the gateway with ", h("code", "DOORWARD_SHADOW_DIR"), " set to its folder."]);
  };
  describe();
  status.addEventListener("change", describe, { signal });
  const records = new Records({
    columns: COLUMNS,
    nothing: "No difference has been recorded.",
    signal,
    picked: (row, record) => showRecord(panel, row, record),
  });
  records.filter({ action: "policy.shadow" });
  return [state, records.element, h("p.muted", `Times are in ${ZONE.replaceAll("_", " ")}.`)];
}
