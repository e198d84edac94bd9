// How a product is shown wherever it appears: its name, its details and its tile.
import { element } from "./dom.js";

const NAME_HEADER = /^((product|item|article)[ _]?)?(name|title)$|^product$/i;

export const nameHeader = (headers) => headers.find((header) => NAME_HEADER.test(header));

// A catalogue's objects are often article numbers. People know a product by the name in its fields.
export const title = ({ object, fields = {} }) => fields[nameHeader(Object.keys(fields))] ?? object;

// Pairs of a header and a value, without the one that is the title.
function facts({ object, category, fields = {} }) {
  const header = nameHeader(Object.keys(fields));
  const others = Object.entries(fields).filter(([key]) => key !== header);
  return [header && ["Listed as", object], category && ["Category", category], ...others].filter(Boolean);
}

export function details(product) {
  const rows = facts(product).flatMap(([header, value]) => [element("dt", {}, header), element("dd", {}, value)]);
  return element("dl", {}, ...rows);
}

export function summary(product) {
  const parts = facts(product).map(([header, value]) =>
    Object.hasOwn(product.fields ?? {}, header) ? `${header}:\u00a0${value}` : value,
  );
  return element("small", {}, parts.join(" · "));
}

export const viewImage = (id, alt = "") => element("img", { loading: "lazy", src: `views/${id}`, alt });

export function tile(product, onclick) {
  const picture = product.views.length && viewImage(product.views[0].id);
  return element("button", { type: "button", onclick }, picture, element("b", {}, title(product)), summary(product));
}
