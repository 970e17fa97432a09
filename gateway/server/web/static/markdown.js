// Markdown as DOM nodes. No element that it makes loads or opens an address: a model that was
// misled could put a user's data into one, so a link or an image is shown as text.

import { h } from "./dom.js";
import { table } from "./table.js";

const MAX_DEPTH = 6;
const MASK = String.raw`\*{3}[-\u2010-\u2015]\*{2}[-\u2010-\u2015][\d*]{4}|\*{4}\d`;
const ESCAPE_OR_CODE = /\\([!-/:-@[-`{-~])|`([^`]+)`/;
const TOKEN = new RegExp(
  [
    String.raw`\\(?<escaped>[!-/:-@[-\x60{-~])`,
    String.raw`(?<!(?<!\\)\x60)(?<ticks>\x60{1,3})(?!\x60)(?<code>.*?[^\x60])\k<ticks>(?!\x60)`,
    String.raw`(?<br>\n|<br ?/?>)`,
    String.raw`!?\[(?<label>[^[\]\n]*)\]\((?<address>[^()\s]*)\)`,
    MASK,
    String.raw`(?<run>(?:(?!${MASK})\*)+|_+)`,
  ].join("|"),
  "gi",
);
const EMPHASIS = [null, (inner) => h("em", inner), (inner) => h("strong", inner), (inner) => h("strong", h("em", inner))];
const WORD = /[\p{L}\p{N}]/u;
const FENCE = /^\s*```[^`]*$/;
const HEADING = /^#{1,6} +(.*)/;
const RULE = /^ {0,3}-{3,}\s*$/;
const QUOTE = /^> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(.*)/;

/** With `exact`, only a line that is wholly bold has emphasis, so a value keeps its every `*` and `_`. */
export function markdown(text, { exact = false } = {}) {
  return h("div.markdown", blocks(text.split(/\r?\n/), exact ? verbatim : inline, 0));
}

function verbatim(text, isParagraph) {
  const [, title] = (isParagraph && /^\*\*([^*]+)\*\*$/.exec(text)) || [];
  // A split gives plain text, an escaped sign and a code span, in turn.
  const nodes = (title ?? text).split(ESCAPE_OR_CODE).map((part, index) => {
    if (!part) return "";
    return index % 3 === 2 ? h("code", part) : part;
  });
  return title ? h("strong", nodes) : nodes;
}

function inline(text) {
  const nodes = [];
  const open = new Map(); // From a run such as "**" to its place in `nodes`.
  let end = 0;
  for (const { 0: whole, index, groups } of text.matchAll(TOKEN)) {
    nodes.push(text.slice(end, index));
    end = index + whole.length;
    const { escaped, code, br, label, address, run } = groups;
    const before = text[index - 1] ?? " ";
    const after = text[end] ?? " ";
    if (code) nodes.push(h("code", code));
    else if (br) nodes.push(h("br"));
    else if (address) nodes.push(label && label !== address ? `${label} (${address})` : address);
    else if (!EMPHASIS[run?.length]) nodes.push(escaped ?? whole);
    else if (open.has(run) && before.trim() && !WORD.test(after)) {
      const start = open.get(run);
      for (const [other, place] of open) if (place >= start) open.delete(other);
      nodes.push(EMPHASIS[run.length](nodes.splice(start).slice(1)));
    } else {
      if (after.trim() && !WORD.test(before)) open.set(run, nodes.length);
      nodes.push(run);
    }
  }
  return [nodes, text.slice(end)];
}

function blocks(lines, spans, depth) {
  if (depth > MAX_DEPTH) return h("p", spans(lines.join("\n")));
  const nodes = [];
  let at = 0;
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const atTable = () => lines[at].includes("|") && isDivider(lines[at + 1] ?? "");
  const atBlock = () => atTable() || [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(lines[at]));

  while (at < lines.length) {
    const line = lines[at];
    if (!line.trim()) at++;
    else if (!atBlock()) nodes.push(h("p", spans(take((next) => next.trim() && !atBlock()).join("\n"), true)));
    else if (FENCE.test(line)) {
      at++;
      nodes.push(h("pre", { tabindex: 0 }, h("code", take((next) => !FENCE.test(next)).join("\n"))));
      at++;
    } else if (atTable()) {
      const [head, , ...body] = take((next) => next.includes("|")).map(cells);
      nodes.push(table(head, body, spans));
    } else if (HEADING.test(line)) nodes.push(h("h3", spans(HEADING.exec(lines[at++])[1])));
    else if (QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      nodes.push(h("blockquote", blocks(quoted, spans, depth + 1)));
    } else if (ITEM.test(line)) {
      const [, indent, start] = ITEM.exec(line);
      const items = [];
      while (at < lines.length) {
        const item = ITEM.exec(lines[at]);
        if (!item) break;
        const [, , number, text] = item;
        if (Boolean(number) !== Boolean(start)) break; // A list has numbers or bullets, not both.
        at++;
        const under = take((next) => !next.trim() || next.startsWith(`${indent}  `));
        const nested = blocks(under.map((next) => next.slice(indent.length + 2)), spans, depth + 1);
        items.push(h("li", { value: number }, spans(text), nested));
      }
      nodes.push(h(start ? "ol" : "ul", items));
    } else {
      nodes.push(h("hr"));
      at++;
    }
  }
  return nodes;
}

const isDivider = (line) => line.includes("|") && cells(line).every((cell) => /^:?-+:?$/.test(cell));

function cells(line) {
  const found = [""];
  for (const [piece] of line.trim().replace(/^\|/, "").matchAll(/\\.?|\||[^\\|]+/gs)) {
    if (piece === "|") found.push("");
    else found[found.length - 1] += piece;
  }
  if (!found.at(-1)) found.pop();
  return found.map((cell) => cell.trim());
}
