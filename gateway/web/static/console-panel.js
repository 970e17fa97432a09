// The side panel. It is docked where there is room, and elsewhere it covers the view.

import { fill, h, iconButton } from "./dom.js";

export class Panel {
  body = h("div.details");
  title = h("h2");
  element = h("dialog.drawer", { "aria-label": "Details", onclose: () => this.element.open || this.choose(null) },
    h("header", this.title, iconButton("cross", "Close", { onclick: () => this.close() })), this.body);

  constructor() {
    addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
  }

  /** `source` is the element that it is about. A docked panel leaves the focus where it was. */
  show(source, title, ...content) {
    const focused = document.activeElement;
    this.choose(source);
    fill(this.title, title);
    fill(this.body, content);
    if (this.element.open) return;
    if (matchMedia("(max-width: 68rem)").matches) return this.element.showModal();
    this.element.show();
    focused.focus();
  }

  close() {
    this.element.close();
  }

  choose(source) {
    if (this.source) this.source.ariaCurrent = null;
    if ((this.source = source)) source.ariaCurrent = "true";
  }
}
