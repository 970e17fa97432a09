// Denials over time, as bars. The pointer or the arrow keys read one out, and a click or Enter picks it.

import { count, get, moment, poll, select } from "./console-parts.js";
import { fill, h } from "./dom.js";

const PERIODS = [["2", "Last 2 hours"], ["24", "Last 24 hours"], ["144", "Last 6 days"], ["576", "Last 24 days"]];
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/** The least round and even number that is no lower, so that the middle line is a whole number too. */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 2, 4, 6, 8, 10].map((digit) => digit * power).find((top) => top >= Math.max(most, 2));
}

/** `picked` gets the start and the end of a bar. `follow` narrows the chart to one address. */
export function chart(signal, picked) {
  let buckets = [];
  let pointed = null;
  let actor = "";
  const title = h("h2", "Denials");
  const period = select({ "aria-label": "Period of the chart", onchange: () => draw().catch(() => {}) }, PERIODS, "24");
  const reading = h("p.muted", { "aria-live": "off" });
  const scale = h("div.scale");
  const axis = h("div.axis");
  const trouble = h("div");
  const bars = h("div.bars", {
    tabindex: 0,
    role: "group",
    "aria-label": "Denials over time. The arrow keys read each bar, and Enter lists its denials.",
    onpointerleave: () => point(null),
    onfocus: () => (reading.ariaLive = "polite"),
    onblur: () => {
      reading.ariaLive = "off";
      point(null);
    },
    onkeydown: ({ key }) => {
      if (key === "Enter" && pointed !== null) pick(pointed);
      if (!(key in STEPS)) return;
      const next = (pointed ?? buckets.length) + STEPS[key];
      point(Math.min(Math.max(next, 0), buckets.length - 1));
    },
  });

  function pick(index) {
    const start = Date.parse(buckets[index].start);
    const width = Date.parse(buckets[1].start) - Date.parse(buckets[0].start);
    picked(new Date(start), new Date(start + width));
  }

  function point(index) {
    pointed = index;
    [...bars.children].forEach((bar, each) => bar.classList.toggle("pointed", each === index));
    const summed = index === null ? buckets : [buckets[index]];
    const sum = (name) => summed.reduce((total, bucket) => total + bucket[name], 0);
    fill(reading, h("strong", sum("denied").toLocaleString()), ` of ${count(sum("calls"), "call")} denied`,
      index !== null && `, from ${moment(buckets[index].start, {})}`);
  }

  async function draw() {
    const hours = period.value;
    const asked = actor;
    const found = await get("denials", { hours, actor });
    if (hours !== period.value || asked !== actor) return;
    fill(title, actor ? `Denials of ${actor}` : "Denials");
    if (JSON.stringify(found) === JSON.stringify(buckets)) return;
    buckets = found;
    const top = ceiling(Math.max(...buckets.map((bucket) => bucket.denied)));
    const parts = hours > 24 ? { month: "short", day: "numeric" } : { hour: "numeric", minute: "2-digit" };
    fill(scale, [top, top / 2, 0].map((tick) => h("span", tick.toLocaleString())));
    fill(axis, buckets.map(({ start }, index) => index % 4 === 0 && h("span", new Date(start).toLocaleString([], parts))));
    fill(bars, buckets.map(({ denied }, index) => {
      const bar = h("span");
      if (denied) bar.style.height = `max(2px, ${(100 * denied) / top}%)`;
      return h("div", { onpointerenter: () => point(index), onclick: () => pick(index) }, bar);
    }));
    point(pointed);
  }

  function follow(address) {
    if (address === actor) return;
    actor = address;
    draw().catch(() => {}); // The next poll reports a failure.
  }

  poll(draw, 10_000, signal, trouble);
  const element = h("section.chart", { "aria-label": "Denials" },
    h("header", h("div", title, reading), period), trouble, h("div.plot", scale, bars, axis));
  return { element, follow };
}
