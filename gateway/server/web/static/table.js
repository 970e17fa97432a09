// A table that never hides a value to its side: where its columns do not fit, each row is a card.

import { h } from "./dom.js";

const NUMBER = /^-?\$?\d[\d,]*(\.\d+)?%?$/;
const ID_HEADING = /(^| )ID$/;
const SHORT = 12;
const LONG = 40;
/** A word that one column of a card would break, such as a mail address. */
const WIDE_WORD = /\S{18}/;

class FittedTable extends HTMLElement {
  // It watches a line of its own width, since fitting changes its height.
  ruler = h("div");
  observer = new ResizeObserver(() => this.fit());

  connectedCallback() {
    this.append(this.ruler);
    this.fit();
    this.observer.observe(this.ruler);
  }

  disconnectedCallback() {
    this.observer.disconnect();
  }

  fit() {
    this.classList.remove("stacked");
    this.classList.toggle("stacked", this.scrollWidth > this.clientWidth);
  }
}
customElements.define("fitted-table", FittedTable);

/** `head` and each row of `body` are lists of Markdown texts, which `spans` turns into nodes. */
export function table(head, body, spans) {
  const isNumeric = head.map((_, column) => body.every((row) => !row[column] || NUMBER.test(row[column])));

  function classesOf(text, column) {
    const classes = [];
    if (isNumeric[column]) classes.push(".number");
    if (ID_HEADING.test(head[column] ?? "")) classes.push(".id");
    if (text.length > LONG) classes.push(".long");
    else if (text.length > SHORT) classes.push(".wraps");
    if (WIDE_WORD.test(text)) classes.push(".wide");
    return classes.join("");
  }

  const headings = head.map((text, column) => h(`th${classesOf("", column)}`, spans(text)));
  const cell = (text, column) => h(`td${classesOf(text, column)}`, { "data-heading": headings[column]?.textContent }, spans(text));
  const rows = body.map((texts) => h("tr", texts.map(cell)));
  return h("fitted-table.table", { role: "group", "aria-label": "Table" }, h("table", h("thead", h("tr", headings)), h("tbody", rows)));
}
