// Runs in the browser. It is the npm twin of `python_sdk` in test_sdks.py.
import Groq from "groq-sdk";
import OpenAI from "openai";

window.ask = async ([sdk, url, apiKey, request]) => {
  const options = { apiKey, dangerouslyAllowBrowser: true };
  const client =
    sdk === "groq-sdk"
      ? new Groq({ ...options, baseURL: url })
      : new OpenAI({ ...options, baseURL: `${url}/v1` });
  const seen = { text: "" };
  try {
    const answer = await client.chat.completions.create(request);
    if (!request.stream) return { text: answer.choices[0].message.content, account: answer.doorward };
    for await (const chunk of answer) {
      seen.text += chunk.choices[0].delta.content ?? "";
      seen.account = chunk.doorward;
    }
  } catch (error) {
    // The bundler numbers the classes that both SDKs have.
    return { ...seen, error: error.constructor.name.replace(/^_|\d+$/g, ""), message: error.message };
  }
  return seen;
};
