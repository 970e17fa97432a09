// What every page starts with: the theme, the sign-in and the header.

import { ROOT, session } from "./api.js";
import { avatar, fill, h, iconButton, words } from "./dom.js";
import { signIn } from "./signin.js";

const THEME = "doorward.theme";
const CHAT = { path: "", name: "Chat" };
/** The further pages. A user who has any of a page's features gets its link. */
const PAGES = [
  { path: "inbox", name: "Inbox", features: ["inbox", "approvals"] },
  { path: "console", name: "Console", features: ["console"] },
];
const spoken = h("div.unseen", { role: "status" });

/** Tells a screen reader. */
export const announce = (text) => fill(spoken, text);

/** Resolves once someone is signed in, to their greeting and the header. The page appends to `document.body`. */
export async function openShell() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
  const user = await signIn(document.body);
  const granted = PAGES.filter(({ features }) => features.some((feature) => user.features.includes(feature)));
  const header = h("header.bar",
    h("a.brand", { href: ROOT }, h("img", { src: new URL("web/static/icon.svg", ROOT), alt: "" }), "Doorward"),
    granted.length > 0 && h("nav.pages", { "aria-label": "Pages" }, [CHAT, ...granted].map(link)),
    h("div.user", avatar(user.name), h("span", h("strong", user.name), h("small", user.roles.map(words).join(", ")))),
    iconButton("theme", "Switch between light and dark", { onclick: switchTheme }),
    iconButton("leave", "Sign out", { onclick: () => session.end() }));
  fill(document.body, header, spoken);
  return { user, header };
}

function link({ path, name }) {
  const href = new URL(path, ROOT);
  return h("a", { href, "aria-current": href.pathname === location.pathname && "page" }, name);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem(THEME, dataset.theme);
}
