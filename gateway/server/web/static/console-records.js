// A table of audit records, a page at a time. The first page is live.

import { failed, get, moment, poll } from "./console-parts.js";
import { damagedMark } from "./console-story.js";
import { fill, h } from "./dom.js";

const PAGE = 100;
const STEPS = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" };

export class Records {
  body = h("tbody");
  trouble = h("div");
  empty = h("p.muted.empty", { hidden: true });
  newer = h("button", { onclick: () => this.turn(this.cursors.slice(0, -1)) }, "Newer");
  older = h("button", { onclick: () => this.turn([...this.cursors, this.items.at(-1).seq]) }, "Older");
  place = h("small");
  live = h("input", { type: "checkbox", checked: true });
  /** The `before` of each page past the first. */
  cursors = [];
  items = [];

  /** `columns` maps a heading to what a record shows under it. `picked` gets a row and its record. */
  constructor({ columns, nothing, signal, picked }) {
    Object.assign(this, { columns, picked });
    const headings = ["Time", ...Object.keys(columns)].map((name) => h("th", { scope: "col" }, name));
    this.element = h("section.records", { "aria-label": "Records" },
      h("header", this.place, h("label.live", this.live, "Live"), this.newer, this.older), this.trouble,
      h("div.table", h("table", h("thead", h("tr", headings)), this.body), fill(this.empty, nothing)));
    poll(() => this.catchUp(), 3000, signal, this.trouble);
  }

  /** Starts again at the first page. */
  filter(wanted) {
    this.wanted = wanted;
    return this.turn([]);
  }

  async turn(cursors) {
    const asked = Symbol();
    this.asked = asked;
    this.shown = null;
    const page = await get("records", { ...this.wanted, before: cursors.at(-1) }).catch((error) => ({ error, items: [] }));
    if (asked !== this.asked) return;
    Object.assign(this, { cursors, items: [], shown: asked });
    fill(this.body);
    fill(this.trouble, page.error && failed(page.error));
    this.more = page.more;
    this.add(page.items);
    if (page.error) this.empty.hidden = true;
  }

  async catchUp() {
    const { shown } = this;
    if (!shown || this.cursors.length || !this.live.checked) return;
    const page = await get("records", { ...this.wanted, after: this.items[0]?.seq });
    if (shown !== this.shown) return;
    fill(this.trouble);
    this.more ||= page.more || this.items.length + page.items.length > PAGE;
    this.add(page.items);
  }

  /** Rows that stay are not drawn again, so that they keep the focus. */
  add(items) {
    this.items = [...items, ...this.items].slice(0, PAGE);
    this.body.prepend(...items.map((record) => this.row(record)));
    for (const row of [...this.body.rows].slice(PAGE)) row.remove();
    if (!this.body.querySelector("[tabindex='0']")) this.body.querySelector("button")?.setAttribute("tabindex", 0);
    const first = this.cursors.length * PAGE;
    fill(this.place, this.items.length > 0 && `Records ${first + 1} to ${first + this.items.length}, the newest first`);
    this.empty.hidden = this.items.length > 0;
    this.newer.disabled = !this.cursors.length;
    this.older.disabled = !this.more;
    this.live.parentElement.hidden = this.cursors.length > 0;
  }

  /** The table is one stop for Tab, and the arrow keys move within it. */
  row(record) {
    const onfocus = () => {
      this.body.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
      button.tabIndex = 0;
    };
    const onkeydown = (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      row[STEPS[event.key]]?.querySelector("button").focus();
    };
    const button = h("button.plain", { tabindex: -1, onfocus, onkeydown }, moment(record.at));
    const onclick = () => {
      button.focus();
      this.picked(row, record);
    };
    const row = h("tr", { onclick }, h("td", button), this.cells(record));
    return row;
  }

  cells(record) {
    const columns = Object.values(this.columns);
    if (!record.damaged) return columns.map((cell) => h("td", cell(record)));
    const said = [`Record ${record.seq}`, record.action, record.actor].filter(Boolean).join(" · ");
    return [h("td", damagedMark()), h("td", { colspan: columns.length - 1 }, said)];
  }
}
