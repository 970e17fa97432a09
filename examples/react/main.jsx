// Stands in for your app, which already has the gateway's URL and the signed-in user's token.
import { useState } from "react";
import { createRoot } from "react-dom/client";
import Chatbot from "./Chatbot.jsx";

function App() {
  const [session, setSession] = useState(null);
  if (session) return <Chatbot url={session.url} token={session.token.trim()} />;
  return (
    <form action={(form) => setSession(Object.fromEntries(form))}>
      <input name="url" aria-label="Gateway" defaultValue="http://127.0.0.1:8000" required />
      <input name="token" aria-label="Token" placeholder="doorward token EMAIL" required />
      <button>Open</button>
    </form>
  );
}

createRoot(document.getElementById("root")).render(<App />);
