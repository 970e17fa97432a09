// Sends a person's answer to something that waits in the inbox.

import { request } from "./api.js";
import { failed } from "./console-parts.js";
import { fill } from "./dom.js";
import { announce } from "./shell.js";

const GONE = [404, 409, 410];

/** Sends one answer at a time. `close(outcome, receipt)` ends the card, and `trouble` shows a refusal. */
export function settler(id, close, trouble) {
  let busy = false;

  async function settle(how, outcome, body) {
    if (busy) return;
    busy = true;
    try {
      const { receipt } = await request("POST", `api/v1/inbox/${id}/${how}`, { body });
      close(outcome, receipt);
      announce(receipt ?? outcome);
    } catch (error) {
      // An assignment's 404 may be about the contact. If the message is gone, the next poll says so.
      if (how !== "assign" && GONE.includes(error.status)) close("closed");
      fill(trouble, failed(error));
    }
    busy = false;
  }

  return { settle, isBusy: () => busy };
}
