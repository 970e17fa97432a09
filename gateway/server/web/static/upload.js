// The button and the form that upload a document. Its proposal then waits in the tray.

import { request } from "./api.js";
import { fill, h, iconButton, problem, words } from "./dom.js";

/** The file, and a title that follows the file's name unless the user typed one for this file. */
function fileFields() {
  const title = h("input", { required: true, maxlength: 200 });
  const file = h("input", { type: "file", accept: ".pdf,.txt,.md", required: true, onchange });
  let hadFile = false;

  function onchange() {
    const chosen = file.files[0];
    if (chosen && (hadFile || !title.value)) title.value = chosen.name.replace(/\.\w+$/, "").slice(0, 200);
    hadFile ||= Boolean(chosen);
  }
  return { file, title, labels: [h("label", "A PDF or a text file", file), h("label", "Title", title)] };
}

/** What the document is about. A kind that has only one row is filled in. */
function placeFields(places) {
  const options = places.map((place) => h("option", { value: place.argument }, words(place.noun)));
  const kind = h("select", { onchange: showKind }, options);
  const name = h("input", { required: true, maxlength: 200 });
  const chosen = () => places[kind.selectedIndex];

  function showKind() {
    name.value = chosen().only?.name ?? "";
  }

  function query() {
    const { argument, only } = chosen();
    return { [argument]: name.value === only?.name ? `#${only.id}` : name.value };
  }
  showKind();
  return { query, labels: [h("label", "It is about a", kind), h("label", "Its name or #id", name)] };
}

function uploadForm(places, cancel, uploaded) {
  const { file, title, labels } = fileFields();
  const place = placeFields(places);
  const trouble = h("div");
  const submit = h("button.primary", { type: "submit" }, "Upload");

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      const query = new URLSearchParams({ title: title.value, ...place.query() });
      await request("POST", `api/v1/documents?${query}`, { body: file.files[0] });
      uploaded();
    } catch (error) {
      fill(trouble, problem(error.message));
    }
    submit.disabled = false;
  }
  return h("form", { onsubmit }, h("h2", "Upload a document"), labels, place.labels, trouble, h("footer", submit, cancel));
}

/** Each opening builds a new form, so nothing carries over from the last upload. */
export function uploader(uploaded) {
  const dialog = h("dialog.upload", { "aria-label": "Upload a document" });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const refusal = (message) => h("form", problem(message), h("footer", cancel));

  function finish() {
    dialog.close();
    uploaded();
  }

  async function open() {
    try {
      const places = await request("GET", "api/v1/documents/places");
      fill(dialog, places.length ? uploadForm(places, cancel, finish) : refusal("You have nothing to file a document under yet."));
    } catch (error) {
      fill(dialog, refusal(error.message));
    }
    dialog.showModal();
  }
  document.body.append(dialog);
  return iconButton("clip", "Upload a document", { onclick: open });
}
