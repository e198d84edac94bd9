// The live camera. A new frame is sent when the last has been answered.
import { sure } from "./answer.js";
import { boxes, tally } from "./detections.js";
import { $, chosen, complain, element, say } from "./dom.js";
import { addPhotographs } from "./photographs.js";
import { summary, title } from "./products.js";
import { upload } from "./server.js";

const PAUSE_SECONDS = 0.3,
  PAUSE_SECONDS_AFTER_AN_ERROR = 3;
const video = $("video");
let watching;

async function frame() {
  const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  return new File([blob], `Camera ${new Date().toLocaleTimeString("en-GB")}.jpg`);
}

async function answerFrame(signal) {
  const mode = chosen("mode"),
    [answer] = await upload(mode, await frame(), { signal });
  $("live-boxes").replaceChildren(...(mode === "detect" ? boxes(answer).values() : []));
  say(
    $("live-answer"),
    mode === "detect" ? tally(answer) : answer.known ? `${title(answer)} · ${sure(answer)}` : "Unknown",
  );
  if (answer.known) $("live-answer").append(element("br"), summary(answer));
}

async function watch(signal) {
  while (!signal.aborted) {
    let seconds = PAUSE_SECONDS;
    try {
      if (!document.hidden) await answerFrame(signal);
    } catch (error) {
      if (signal.aborted) return;
      $("live-boxes").replaceChildren();
      complain($("live-answer"))(error);
      seconds = PAUSE_SECONDS_AFTER_AN_ERROR;
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

async function start() {
  const { signal } = (watching = new AbortController());
  $("start-camera").disabled = true;
  say($("status"), "");
  try {
    const stream = await navigator.mediaDevices.getUserMedia({
      video: { facingMode: "environment", width: { ideal: 1920 } },
    });
    video.srcObject = stream;
    if (signal.aborted) return stopCamera();
    stream.getVideoTracks()[0].onended = stopCamera;
    await video.play();
  } catch (error) {
    stopCamera();
    const why =
      error.name === "NotAllowedError"
        ? "Allow it in the browser's settings for this page."
        : "Is one connected, and not in use?";
    return say($("status"), `The camera could not be started. ${why}`, "error");
  }
  say($("live-answer"), "Looking…");
  $("live").hidden = false;
  watch(signal);
}

export function stopCamera() {
  watching?.abort();
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
  $("live-boxes").replaceChildren();
  $("live").hidden = true;
  $("start-camera").disabled = false;
}

video.onresize = () =>
  video.videoHeight && video.parentElement.style.setProperty("--shape", video.videoWidth / video.videoHeight);
$("start-camera").hidden = !navigator.mediaDevices; // browsers offer it only over HTTPS and on localhost
$("start-camera").onclick = start;
$("stop-camera").onclick = stopCamera;
$("keep").onclick = async () => {
  const file = await frame();
  stopCamera();
  addPhotographs([file]);
};
