// All that was found in a photograph: its boxes, and a table of counts.
import { answerView } from "./answer.js";
import { counted, element } from "./dom.js";
import { summary, title, viewImage } from "./products.js";
import { gallery } from "./server.js";

// All are dark enough for white text, and none is the amber of an unknown product.
const COLOURS = ["#1f5fa6", "#12733f", "#b3246b", "#6b3fb5", "#00737a", "#c22b2b", "#3d4a5c", "#8f2d9e"];
const CROP_SIDE = 480;

const shown = (found) => found.detections.filter((one) => one.known || one.box_confidence >= gallery.sure_box);
// What ties a box that is too small for its name to its row of the table.
const key = (one, place) => (one.known ? place + 1 : "?");
const label = (one) => (one.known ? title(one) : "Unknown");

// The detections of each product, the commonest first, and then the unknown ones.
function groups(found) {
  const byName = new Map();
  for (const one of shown(found)) {
    const name = one.known ? one.object : null;
    byName.set(name, [...(byName.get(name) ?? []), one]);
  }
  return [...byName.values()].sort(
    (a, b) => b[0].known - a[0].known || b.length - a.length || label(a[0]).localeCompare(label(b[0])),
  );
}

function coloured(made, one, place) {
  made.style.setProperty("--mark", one.known ? COLOURS[place % COLOURS.length] : "var(--amber)");
  return made;
}

export function tally(found) {
  const all = shown(found),
    unknown = all.filter((one) => !one.known).length;
  if (!all.length) return "No products found";
  return `${counted(all.length - unknown, "product")} recognised${unknown ? `, ${unknown} unknown` : ""}`;
}

// Each detection's box as a button. The largest come first, so that none covers a smaller one.
export function boxes(found) {
  const [width, height] = found.size,
    area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const made = groups(found).flatMap((group, place) =>
    group.map((one) => {
      const [left, top, right, bottom] = one.box.map((value, at) => (100 * value) / (at % 2 ? height : width));
      const box = element(
        "button",
        { className: one.known ? "box" : "box unknown", title: label(one) },
        element("b", {}, key(one, place)),
        element("span", {}, label(one)),
      );
      Object.assign(box.style, {
        left: `${left}%`,
        top: `${top}%`,
        width: `${right - left}%`,
        height: `${bottom - top}%`,
      });
      return [one, coloured(box, one, place)];
    }),
  );
  return new Map(made.sort(([a], [b]) => area(b) - area(a)));
}

function crop(image, [width], [left, top, right, bottom]) {
  const part = [left, top, right - left, bottom - top].map((value) => (value * image.naturalWidth) / width);
  const scale = CROP_SIDE / Math.max(part[2], part[3]);
  const canvas = element("canvas", { width: Math.ceil(part[2] * scale), height: Math.ceil(part[3] * scale) });
  canvas.getContext("2d").drawImage(image, ...part, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg");
}

// image is the loaded photograph. teach(kind, detection, picture) asks which product a box holds.
export function detectionsView(found, image, teach) {
  const drawn = boxes(found),
    panel = element("div", { className: "chosen" });
  const isChosen = (one) => drawn.get(one).getAttribute("aria-pressed") === "true";

  function select(one) {
    const picture = crop(image, found.size, one.box);
    for (const [other, box] of drawn) box.setAttribute("aria-pressed", other === one);
    panel.replaceChildren(answerView(one, picture, (kind) => teach(kind, one, picture)));
    panel.scrollIntoView({ block: "nearest" });
  }

  function row(group, place) {
    const [first] = group,
      light = (isLit) => () => group.forEach((one) => drawn.get(one).classList.toggle("lit", isLit));
    const onclick = () => select(group[(group.findIndex(isChosen) + 1) % group.length]);
    return coloured(
      element(
        "tr",
        { onclick, onmouseenter: light(true), onmouseleave: light(false) },
        element("td", {}, element("span", { className: "key" }, key(first, place))),
        element("td", {}, first.known && first.candidates.length && viewImage(first.candidates[0].view)),
        element("td", {}, element("b", {}, label(first)), first.known && summary(first)),
        element("td", {}, group.length),
      ),
      first,
      place,
    );
  }

  for (const [one, box] of drawn) box.onclick = () => select(one);
  image.className = "";
  const scene = element("div", { className: "scene" }, image, ...drawn.values());
  scene.style.setProperty("--shape", found.size[0] / found.size[1]);
  const hint = drawn.size
    ? `Choose a box to see its match${gallery.mayEdit ? " or to correct it" : ""}.`
    : "Try closer, or in better light.";
  return element(
    "div",
    { className: "found" },
    scene,
    element(
      "div",
      {},
      element("h2", { className: "tally" }, tally(found)),
      element("p", { className: "soft small" }, hint),
      panel,
      drawn.size &&
        element(
          "table",
          {},
          element("thead", {}, element("tr", {}, element("th", { colSpan: 3 }, "Product"), element("th", {}, "Count"))),
          element("tbody", {}, ...groups(found).map(row)),
        ),
    ),
  );
}
