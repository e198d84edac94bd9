// A card for each photograph. They are sent one by one, since the server answers one at a time.
import { answerView } from "./answer.js";
import { detectionsView } from "./detections.js";
import { $, button, chosen, element } from "./dom.js";
import { upload } from "./server.js";
import { teach } from "./teaching.js";

let queue = Promise.resolve(),
  latest = [];

class Card {
  constructor(file) {
    this.file = file;
    this.body = element("div", { ariaLive: "polite" });
    const close = Object.assign(
      button("×", () => this.remove(), "close"),
      { ariaLabel: "Remove this photograph" },
    );
    const head = element("div", { className: "head soft" }, element("span", { className: "file" }, file.name), close);
    this.element = element("article", { className: "card" }, head, this.body);
  }

  remove() {
    this.asking.abort();
    URL.revokeObjectURL(this.image?.src);
    this.element.remove();
    latest = latest.filter((card) => card !== this);
  }

  ask(mode) {
    this.asking?.abort();
    const { signal } = (this.asking = new AbortController());
    this.wait("Waiting its turn…");
    queue = queue
      .then(() => signal.aborted || this.answer(mode, signal))
      .catch((error) => {
        if (!signal.aborted)
          this.wait(
            error.message,
            "error",
            error.status !== 415 && button("Try again", () => this.ask(chosen("mode")), "quiet"),
          );
      });
  }

  wait(text, className = "soft", action = false) {
    if (this.image) this.image.className = "waiting";
    this.body.replaceChildren(element("div", {}, this.image, element("p", { className }, text), action));
  }

  async answer(mode, signal) {
    this.wait("Looking…");
    this.image ??= await preview(this.file, signal);
    this.wait(mode === "detect" ? "Looking… A full shelf can take a minute or more." : "Looking…");
    const [answer] = await upload(mode, this.file, { signal, query: mode === "identify" ? { points: true } : {} });
    $("legend").hidden = false;
    if (mode === "detect") this.showDetections(answer);
    else this.showAnswer(answer);
  }

  showAnswer(answer) {
    const again = () => this.element.isConnected && this.ask("identify");
    const lesson = {
      file: this.file,
      picture: this.image.src,
      candidates: answer.candidates,
      onSaved: again,
      onUndone: again,
    };
    this.body.replaceChildren(answerView(answer, this.image.src, (kind) => teach(kind, lesson)));
  }

  // A whole shelf is slow to search again, so a corrected box is only renamed.
  showDetections(found) {
    const swap = (place, one) => {
      found.detections[place] = one;
      if (this.asking === asking) this.showDetections(found);
    };
    const asking = this.asking;
    this.body.replaceChildren(
      detectionsView(found, this.image, (kind, one, picture) => {
        const place = found.detections.indexOf(one),
          { box, candidates } = one;
        const corrected = (product) => ({
          ...product,
          box,
          known: true,
          isCorrected: true,
          candidates: [{ view: product.views[0].id }],
        });
        teach(kind, {
          file: this.file,
          picture,
          box,
          candidates,
          onSaved: (product) => swap(place, corrected(product)),
          onUndone: () => swap(place, one),
        });
      }),
    );
  }
}

// The server's upright JPEG of a file in any format, as a loaded image.
export async function preview(file, signal) {
  const image = element("img", { src: URL.createObjectURL(await upload("preview", file, { signal })), alt: file.name });
  await image.decode();
  return image;
}

export function addPhotographs(files) {
  if (!files.length) return;
  latest = [...files].map((file) => new Card(file));
  $("cards").prepend(...latest.map((card) => card.element));
  location.hash = "photographs";
  askAgain();
  latest[0].element.scrollIntoView({ block: "nearest" });
}

// About the photographs that were given last.
export function askAgain() {
  for (const card of latest) card.ask(chosen("mode"));
}

$("take").onclick = () => $("camera").click();
$("choose").onclick = () => $("file").click();
for (const input of [$("camera"), $("file")])
  input.onchange = () => {
    addPhotographs(input.files);
    input.value = "";
  };
document.onpaste = (event) => addPhotographs(event.clipboardData.files);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.className = "over";
};
document.ondragleave = () => {
  document.body.className = "";
};
document.ondrop = (event) => {
  event.preventDefault();
  document.ondragleave();
  addPhotographs(event.dataTransfer.files);
};
