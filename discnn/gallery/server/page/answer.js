// One answer: a photograph or a box of it, beside the catalogue's picture that matched.
import { button, element } from "./dom.js";
import { axes, dots, shape } from "./marks.js";
import { details, title, viewImage } from "./products.js";
import { gallery } from "./server.js";

// An estimate is never shown as a certainty.
export const sure = (answer) => `${Math.min(99, Math.round(100 * answer.confidence))}% sure`;

function figure(image, caption, className = "", marks = () => []) {
  const overlay = shape("svg", { viewBox: "0 0 100 100", "aria-hidden": true });
  image.onload = () => overlay.append(...marks(image));
  return element("figure", { className }, image, overlay, element("figcaption", {}, caption));
}

function verdict(answer) {
  if (answer.isCorrected) return "You named this product.";
  if (answer.known) return sure(answer);
  return `Why: ${answer.reason ?? "this may not be one whole product"}. Try closer, with the product in the middle.`;
}

// teach(kind) asks which product it is, where kind is "listed" or "new".
export function answerView(answer, picture, teach) {
  const [best, ...others] = answer.candidates,
    points = best?.points ?? [],
    rotation = answer.known && answer.rotation;
  const legend =
    (points.length ? "Dots of one colour mark the same detail in both pictures. " : "") +
    (rotation ? "Red, green and blue lines are the product's x, y and z axes." : "");
  const own = figure(element("img", { src: picture, alt: "" }), "Your photograph", "photograph", (image) => [
    ...dots(points, 0, image),
    ...(rotation ? axes(rotation) : []),
  ]);
  const match =
    best &&
    figure(viewImage(best.view), answer.known ? "In the catalogue" : `Closest: ${title(answer)}`, "best", (image) =>
      dots(points, 2, image),
    );
  return element(
    "div",
    { className: `answer ${answer.known ? "known" : "unknown"}` },
    element(
      "div",
      {},
      element("div", { className: "pair" }, own, match),
      element("p", { className: "soft small" }, legend),
    ),
    element(
      "div",
      {},
      element("h2", { className: "name" }, answer.known ? title(answer) : "Unknown"),
      element("p", { className: "soft" }, verdict(answer)),
      answer.known && details(answer),
      gallery.mayEdit &&
        !answer.isCorrected &&
        element(
          "div",
          { className: "buttons" },
          button(answer.known ? "Correct this" : "Say which it is", () => teach("listed"), answer.known ? "quiet" : ""),
          button("Add as a new product", () => teach("new"), "quiet"),
        ),
      others.length &&
        element(
          "details",
          {},
          element("summary", {}, "Next most alike"),
          element("div", { className: "others" }, ...others.map((one) => figure(viewImage(one.view), one.object))),
        ),
    ),
  );
}
