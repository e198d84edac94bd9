// Starting a training, and watching it.
import { toast } from "./changes.js";
import { $, complain, say } from "./dom.js";
import { ask } from "./server.js";

const SECONDS_BETWEEN_LOOKS = 1;
let timer,
  wasRunning = false;

function describe({ state, stage, done, total, cause, has_torch, is_trained }) {
  if (!has_torch)
    return [
      "This server cannot train, because torch is not installed on it. Train on a machine that has torch.",
      "note",
    ];
  return {
    idle: [is_trained ? "This catalogue has been trained before." : "This catalogue has not been trained yet."],
    running: [stage ? `${stage}: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : "Getting ready…"],
    finished: ["Training has finished."],
    stopped: ["Training was stopped."],
    failed: [`Training failed. ${cause}`, "error"],
  }[state];
}

function show(status) {
  const isRunning = status.state === "running",
    bar = $("training-progress");
  say($("training-state"), ...describe(status));
  if (status.total) bar.value = status.done / status.total;
  else bar.removeAttribute("value");
  bar.hidden = $("stop-training").hidden = !isRunning;
  $("start-training").hidden = isRunning || !status.has_torch;
  if (wasRunning && !isRunning) {
    if ($("training-tab").hidden) toast(describe(status)[0]);
    document.dispatchEvent(new Event("changed"));
  }
  wasRunning = isRunning;
}

export async function watchTraining(method = "GET") {
  await ask("edit/training", { method }).then(show, complain($("training-state")));
  clearTimeout(timer);
  if (wasRunning) timer = setTimeout(() => watchTraining(), 1000 * SECONDS_BETWEEN_LOOKS);
}

$("start-training").onclick = () => watchTraining("POST");
$("stop-training").onclick = () => watchTraining("DELETE");
