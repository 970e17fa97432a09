// The button that records a message. A second press sends it.

import { fill, icon, iconButton } from "./dom.js";

const MAX_MS = 120_000;

export function microphone({ send, trouble }) {
  let recorder;
  const button = iconButton("microphone", "Speak", { "aria-pressed": "false", onclick: () => (recorder ? recorder.stop() : record()) });
  const show = (recording) => {
    button.ariaPressed = String(recording);
    fill(button, icon(recording ? "stop" : "microphone"));
  };

  async function record() {
    button.disabled = true;
    const source = await navigator.mediaDevices?.getUserMedia({ audio: true }).catch(() => null);
    button.disabled = false;
    if (!source) return trouble("The microphone cannot be used. Allow it for this page, which needs HTTPS or localhost.");
    const parts = [];
    const limit = setTimeout(() => recorder.stop(), MAX_MS);
    recorder = new MediaRecorder(source);
    recorder.ondataavailable = ({ data }) => parts.push(data);
    recorder.onstop = () => {
      clearTimeout(limit);
      for (const track of source.getTracks()) track.stop();
      recorder = null;
      show(false);
      send(new Blob(parts, { type: parts[0]?.type }));
    };
    recorder.start();
    show(true);
  }
  return button;
}
