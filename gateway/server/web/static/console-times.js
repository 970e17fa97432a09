// One end of a period. Its controls are in the reader's zone, and its value is an instant.

import { h } from "./dom.js";

const WRITTEN = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+ -]\d\d:\d\d)?)?$/;

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The date and the time that a clock in the reader's zone shows. */
function onTheClock(instant) {
  const shifted = new Date(instant - instant.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace(/:00$/, "").split("T");
}

export class Bound {
  /** The instant in UTC, or "". It changes only by an edit, since a clock shows some hours twice. */
  value = "";
  /** What could not be read of an address. */
  unread = "";

  /** A date with no time is that whole day, so the end of a period is the next midnight. */
  constructor(label, { isEnd }) {
    this.label = label;
    this.isEnd = isEnd;
    const oninput = () => this.read(this.date.value && [this.date.value, this.time.value].filter(Boolean).join("T"));
    this.date = h("input", { type: "date", max: "9998-12-31", "aria-label": label, oninput });
    this.time = h("input", { type: "time", "aria-label": isEnd ? "End time" : "Start time", oninput });
    this.element = h("div.field.bound", h("span", label), h("div", this.date, this.time));
  }

  get problem() {
    if (this.unread) return `${this.label} cannot be read: “${this.unread}”. Choose a date.`;
    if (this.date.validity.badInput) return `${this.label} is not a complete date.`;
    if (this.time.validity.badInput) return `${this.label} has an incomplete time. Complete it, or clear it for the whole day.`;
    if (this.time.value && !this.date.value) return `${this.label} has a time and no date.`;
    return null;
  }

  set(text) {
    this.read(text);
    let [date, time] = this.value ? onTheClock(new Date(this.value)) : ["", ""];
    if (time === "00:00") {
      time = "";
      if (this.isEnd) [date] = onTheClock(new Date(Date.parse(this.value) - 1));
    }
    this.date.value = date;
    this.time.value = time;
  }

  read(text) {
    const [, date, time, offset = ""] = WRITTEN.exec(text) ?? [];
    // In an address, a plus sign arrives as a space.
    const instant = new Date(`${date}T${time ?? "00:00"}${offset.replace(" ", "+")}`);
    const isReal = date && !Number.isNaN(instant.getTime()) && new Date(date).toISOString().startsWith(date);
    if (isReal && !time && this.isEnd) instant.setHours(24);
    this.value = isReal ? instant.toISOString().replace(".000", "") : "";
    this.unread = isReal ? "" : text;
  }
}
