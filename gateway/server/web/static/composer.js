// The box that a message is typed in. After a slash it offers the user's tools.

import { request } from "./api.js";
import { fill, h, iconButton } from "./dom.js";

const MAX_MESSAGE = 1_000_000;

export class Composer {
  tools = [];
  offered = [];
  chosen = 0;

  constructor({ has_model }, { send, stop }, ...buttons) {
    this.field = h("textarea", {
      rows: 1,
      "aria-label": "Message",
      "aria-autocomplete": "list",
      "aria-controls": "commands",
      placeholder: has_model ? "Ask, or type / for a command" : "Type / for a command",
      oninput: () => this.edited(),
      onkeydown: (event) => this.pressed(event),
      onblur: () => this.offer([]),
    });
    this.list = h("ul.commands", { id: "commands", role: "listbox", "aria-label": "Commands", tabindex: -1, hidden: true });
    this.go = iconButton("send", "Send", { type: "submit" });
    const onclick = () => {
      stop();
      this.field.focus();
    };
    this.halt = iconButton("stop", "Stop", { onclick, hidden: true });
    this.extras = h("span.extras", buttons);
    const onsubmit = async (event) => {
      event.preventDefault();
      const text = this.field.value.trim();
      if (!text || this.go.hidden) return;
      this.write("");
      const isAnswered = await send(text);
      if (!isAnswered && !this.field.value) this.write(text);
    };
    this.element = h("form.composer", { onsubmit }, this.list, this.field, this.extras, this.go, this.halt);
    request("GET", "api/v1/tools").then(({ tools }) => (this.tools = tools), () => {}); // Typing works without.
  }

  set busy(busy) {
    if (busy && document.activeElement === this.go) this.field.focus();
    this.go.hidden = busy;
    this.halt.hidden = !busy;
    this.extras.inert = busy;
  }

  write(text) {
    this.field.value = text;
    this.edited();
    this.offer([]);
  }

  edited() {
    const { field } = this;
    const over = [...field.value.trim()].length > MAX_MESSAGE;
    field.setCustomValidity(over ? `A message can have at most ${MAX_MESSAGE} characters.` : "");
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    const [, typed] = /^\/(\w*)$/.exec(field.value.toLowerCase()) ?? [];
    const whole = typed === undefined || typed === "help" || this.tools.some(({ name }) => name === typed);
    this.offer(whole ? [] : this.tools.filter(({ name }) => name.includes(typed)));
  }

  offer(tools, chosen = 0) {
    this.offered = tools;
    this.chosen = chosen;
    const option = (tool, index) => {
      const onmousedown = (event) => {
        event.preventDefault(); // The box keeps the focus.
        this.complete(tool);
      };
      return h("li", { id: `command-${index}`, role: "option", "aria-selected": String(index === chosen), onmousedown },
        h("code", `/${tool.name}`), h("small", tool.description));
    };
    fill(this.list, tools.map(option));
    this.list.hidden = !tools.length;
    this.list.children[chosen]?.scrollIntoView({ block: "nearest" });
    this.field.setAttribute("aria-activedescendant", this.list.children[chosen]?.id ?? "");
  }

  complete({ name, input_schema: { required = [] } }) {
    this.write([`/${name}`, ...required.map((argument) => `${argument}=`)].join(" "));
    const caret = this.field.value.indexOf("=") + 1 || this.field.value.length;
    this.field.setSelectionRange(caret, caret);
  }

  pressed(event) {
    if (event.isComposing || event.shiftKey) return;
    const { offered, chosen } = this;
    const move = (by) => () => this.offer(offered, (chosen + by + offered.length) % offered.length);
    const complete = () => this.complete(offered[chosen]);
    const keys = offered.length
      ? { ArrowDown: move(1), ArrowUp: move(-1), Enter: complete, Tab: complete, Escape: () => this.offer([]) }
      : { Enter: () => this.element.requestSubmit() };
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  }
}
