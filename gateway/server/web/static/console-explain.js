// How a colleague's call would be judged, layer by layer.

import { request } from "./api.js";
import { API, failed, field, get, select, verdict } from "./console-parts.js";
import { ruleLink } from "./console-policy.js";
import { fill, h, words } from "./dom.js";
import { look, step } from "./why.js";

const CHANNELS = [["chat", "Chat"], ["api", "Direct call"], ["mcp", "MCP"], ["snapshot", "Snapshot"]];
const isNested = ({ type }) => type === "array" || type === "object";

function asText(value) {
  if (value == null) return "";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function placeholderOf(schema) {
  if (isNested(schema)) return "JSON";
  if (schema.refers) return "An id";
  return schema.default ?? schema.description;
}

function control(name, { required, ...schema }, value) {
  const given = asText(value);
  const choices = schema.type === "boolean" ? ["true", "false"] : schema.enum?.map(String);
  if (choices) return select({ name, required }, ["", ...choices].map((choice) => [choice, choice]), given);
  const placeholder = placeholderOf(schema);
  return h("input", { name, required, placeholder, value: given, type: schema.format === "date" ? "date" : "text" });
}

function parsed(name, text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${name} must be JSON.`);
  }
}

function account({ outcome, revision, layers }, tool) {
  const layer = ({ layer, outcome, says, rule, nearest, sql, statement, values }) => {
    const item = step(layer === "sql" ? "SQL" : words(layer), "", look(outcome), says, []);
    item.lastChild.append(...[
      rule && ruleLink(rule, revision),
      nearest && h("p", "The nearest rule is ", ruleLink(nearest.rule, revision), ", which needs ", h("code", nearest.failed.join(" and "))),
      sql && h("pre", `WHERE ${sql}`),
      statement && h("pre", [statement, ...Object.entries(values ?? {}).map(([name, value]) => `${name} = ${value}`)].join("\n")),
    ].filter(Boolean));
    return item;
  };
  return h("section.call", h("h3", h("code", tool), verdict(outcome)), h("ol", layers.map(layer)), h("small", `Under revision ${revision}. Nothing ran.`));
}

export async function explain({ query }) {
  const [tools, recent] = await Promise.all([get("tools"), get("records")]);
  const names = [...new Set([...Object.keys(tools), query.get("tool")])].filter(Boolean).sort();
  const schemaOf = () => (Object.hasOwn(tools, tool.value) ? tools[tool.value] : {});
  const user = h("input", { required: true, list: "people", autocomplete: "off", placeholder: "An address", value: query.get("user") });
  const tool = select({ onchange: () => offer({}) }, names.map((name) => [name, name]), query.get("tool"));
  const channel = select({}, CHANNELS, query.get("channel"));
  const given = h("fieldset");
  const answer = h("div", { role: "status" }, h("p.muted.empty", "Each layer's verdict appears here, with its line of policy and the SQL filter. Nothing runs."));

  function offer(values) {
    fill(given, Object.entries(schemaOf()).map(([name, schema]) =>
      field(schema.required ? name : `${name} (optional)`, control(name, schema, values[name]))));
  }

  async function ask() {
    const typed = [...given.elements].filter(({ value }) => value !== "");
    const values = typed.map(({ name, value }) => [name, isNested(schemaOf()[name]) ? parsed(name, value) : value]);
    const body = { user: user.value.trim(), tool: tool.value, channel: channel.value, arguments: Object.fromEntries(values) };
    return account(await request("POST", `${API}/explain`, { body }), body.tool);
  }

  const show = async () => fill(answer, await ask().catch(failed));
  async function onsubmit(event) {
    event.preventDefault();
    await show();
    answer.scrollIntoView({ block: "nearest" });
  }
  const form = h("form", { onsubmit }, field("As", user), field("Tool", tool), given, field("Channel", channel), h("button.primary", "Explain"),
    h("datalist", { id: "people" }, [...new Set(recent.items.map(({ actor }) => actor))].map((value) => h("option", { value }))));
  offer(parsed("arguments", query.get("arguments") ?? "{}") ?? {});
  if (form.checkValidity()) await show();
  return h("div.explain", form, answer);
}
