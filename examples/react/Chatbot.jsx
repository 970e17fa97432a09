// A chat on Doorward's native route. The browser holds the user's token, and no model key.
import { useEffect, useState } from "react";
import Markdown from "react-markdown";
import remarkGfm from "remark-gfm";

export default function Chatbot({ url, token }) {
  const [greeting, setGreeting] = useState(null);
  const [messages, setMessages] = useState([]);
  const [answer, setAnswer] = useState({});
  const [draft, setDraft] = useState("");
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");

  useEffect(() => {
    request(url, token, "greeting")
      .then((response) => response.json())
      .then(setGreeting, (problem) => setError(problem.message));
  }, [url, token]);

  async function send(message) {
    const earlier = [...messages, { role: "user", content: message }];
    const { conversation_id, pending_action } = answer;
    let reply = "";
    setMessages(earlier);
    setDraft("");
    setError("");
    setBusy(true);
    try {
      const body = { message, conversation_id, pending_action, stream: true };
      for await (const [event, data] of events(await request(url, token, "message", body))) {
        if (event === "error") throw new Error(data.error.message);
        if (event === "done") return setAnswer(data);
        if (event === "delta") {
          reply += data.text;
          setMessages([...earlier, { role: "assistant", content: reply }]);
        }
      }
      throw new Error("The connection closed before the reply ended.");
    } catch (problem) {
      setError(problem.message);
      setDraft(message);
    } finally {
      setBusy(false);
    }
  }

  return (
    <section>
      {greeting && <h1>Hello, {greeting.name}</h1>}
      <ul>{greeting?.alerts.map((alert) => <li key={alert}>{alert}</li>)}</ul>
      <div role="log">
        {messages.map(({ role, content }, index) => (
          <article key={index} className={role}>
            {role === "user" ? content : <Reply text={content} />}
          </article>
        ))}
      </div>
      {answer.pending_action && !busy && (
        <p>
          <button onClick={() => send(`yes ${answer.pending_action.ref}`)}>Confirm</button>{" "}
          <button onClick={() => send(`no ${answer.pending_action.ref}`)}>Cancel</button>
        </p>
      )}
      {error && <p role="alert">{error}</p>}
      <form action={() => send(draft)}>
        <input aria-label="Message" value={draft} onChange={(e) => setDraft(e.target.value)} />
        <button disabled={busy || !draft.trim()}>Send</button>
      </form>
    </section>
  );
}

// Rows and models write this text, and an image or a link could carry data to another host.
// The stars of a mask are escaped, since Markdown would read them as emphasis.
function Reply({ text }) {
  return (
    <Markdown remarkPlugins={[remarkGfm]} disallowedElements={["img", "a"]} unwrapDisallowed>
      {text.replace(/\*{3}-\*\*-|\*{4}(?=\d{4})/g, (mask) => mask.replaceAll("*", "\\*"))}
    </Markdown>
  );
}

async function request(url, token, route, body) {
  const response = await fetch(`${url}/api/v1/chatbot/${route}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// EventSource can neither POST nor send a token, so the stream is read here.
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const found = /^event: (\w+)\ndata: (.*)$/s.exec(block);
      if (found) yield [found[1], JSON.parse(found[2])];
    }
  }
}
