// The gateway's API, called with the token of this tab.

export const ROOT = new URL("../../", import.meta.url);
const TOKEN = "doorward.token";
const NOTICE = "doorward.notice";
const CUT_OFF = "The connection to the gateway was lost.";

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor({ message, code }, status = 0) {
    super(message);
    Object.assign(this, { code, status });
  }
}

export const session = {
  token: () => sessionStorage.getItem(TOKEN),
  begin: (token) => sessionStorage.setItem(TOKEN, token),

  /** Loads the page anew, so that nothing of this user stays on it. */
  end(notice = "") {
    sessionStorage.clear();
    sessionStorage.setItem(NOTICE, notice);
    history.replaceState(null, "", location.pathname);
    location.reload();
  },

  takeNotice() {
    const notice = sessionStorage.getItem(NOTICE);
    sessionStorage.removeItem(NOTICE);
    return notice;
  },
};

async function send(method, path, { body, signal, token = session.token() } = {}) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": "application/json" };
  if (isFile && body.type) headers["Content-Type"] = body.type;
  if (token) headers.Authorization = `Bearer ${token}`;
  const options = { method, headers, signal, body };
  if (body && !isFile) options.body = JSON.stringify(body);
  const response = await fetch(new URL(path, ROOT), options).catch(() => {
    throw new ApiError({ message: "The gateway cannot be reached." });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const error = answer?.error ?? { message: `The gateway answered with status ${response.status}.` };
  if (response.status === 401 && token && token === session.token()) session.end(error.message);
  throw new ApiError(error, response.status);
}

/** `path` has no leading slash. The options are `body`, `signal` and `token`. */
export async function request(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** Has the browser save an answer as the file `name`. A plain link could not carry the token. */
export async function download(path, name) {
  const file = await (await send("GET", path)).blob().catch(() => {
    throw new ApiError({ message: CUT_OFF });
  });
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yields each server-sent event as `[name, data]`, up to `done`. Any other end throws. */
export async function* stream(path, options) {
  const response = await send("POST", path, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  while (true) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw new ApiError({ message: CUT_OFF });
    const blocks = (unread + value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) {
      const [, name, json] = /^event: (\w+)\ndata: (.*)$/s.exec(block) ?? [];
      if (!name) continue;
      const data = JSON.parse(json);
      if (name === "error") throw new ApiError(data.error);
      yield [name, data];
      if (name === "done") return;
    }
  }
}
