// Building elements. A string child is always text.

const SVG = "http://www.w3.org/2000/svg";
const ICONS = {
  alert: "M6 16v-5a6 6 0 0 1 12 0v5l2 2H4zM10 21h4",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clip: "M19 11l-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5l8-8a3.2 3.2 0 0 1 4.5 4.5l-7.5 7.5a1.5 1.5 0 0 1-2-2l6.5-6.5",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  cross: "M6 6l12 12M18 6L6 18",
  down: "M12 4v11M7 11l5 5 5-5M5 20h14",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  mask: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  menu: "M4 7h16M4 12h16M4 17h16",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

/** `h("a.link", { href, onclick }, "text")`. The attributes are optional, and empty children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  const path = document.createElementNS(SVG, "path");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const iconButton = (name, label, attributes) =>
  h("button.icon", { type: "button", "aria-label": label, title: label, ...attributes }, icon(name));

export const problem = (text) => h("p.problem", { role: "alert" }, text);

/** "FIELD_AGENT" as "Field agent". */
export const words = (code) => code.charAt(0).toUpperCase() + code.slice(1).toLowerCase().replaceAll("_", " ");

export const avatar = (name) =>
  h("span.avatar", { "aria-hidden": "true" }, name.split(/\s+/, 2).map(([first]) => first));

const INVISIBLE = /((?![\n\ufe0f])[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\ufffc]|(?<!\p{Extended_Pictographic})\ufe0f)/u;

function escaped(codePoint) {
  const hex = codePoint.toString(16);
  return codePoint > 0xffff ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
}

/** A text's nodes, with an escape in the place of each character that cannot be seen. */
export function visibly(text) {
  // The split puts each invisible character at an odd index.
  return text.split(INVISIBLE).map((part, index) => (index % 2 ? h("code", escaped(part.codePointAt(0))) : part));
}
