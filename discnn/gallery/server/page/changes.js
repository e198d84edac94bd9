// Telling of a change, and taking it back. Each fires "changed" on the document.
import { $ } from "./dom.js";
import { ask } from "./server.js";

const UNDONE = {
  add: "The added pictures were taken out again.",
  remove: "What was removed is back.",
  train: "The training was taken back.",
};

export function toast(text, onUndo = null) {
  // An open dialog makes the rest of the page inert.
  (document.querySelector("dialog[open]") ?? document.body).append($("toast"));
  $("toast").hidden = false;
  $("toast-text").textContent = text;
  Object.assign($("undo"), { hidden: !onUndo, onclick: onUndo });
}

export function announce(text, revision, onUndone) {
  toast(text, () => undo(revision, onUndone));
  document.dispatchEvent(new Event("changed"));
}

// The server refuses if the gallery is no longer at that revision, so no one takes back another's change unawares.
export async function undo(revision, onUndone) {
  toast("Undoing…");
  try {
    const { undone } = await ask("edit/undo", { method: "POST", query: { revision } });
    toast(`Undone. ${UNDONE[undone] ?? `It was a “${undone}”.`}`);
    onUndone?.();
  } catch (error) {
    toast(error.message);
  }
  document.dispatchEvent(new Event("changed"));
}

$("dismiss").onclick = () => {
  $("toast").hidden = true;
};
for (const dialog of document.querySelectorAll("dialog")) dialog.onclose = () => document.body.append($("toast"));
