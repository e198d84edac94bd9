// Making the page's elements. Users' text goes in as text nodes and properties only, never as markup.

export const $ = (id) => document.getElementById(id);

// Children that are false, empty or missing are left out.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (text, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const chosen = (group) => document.querySelector(`[name=${group}]:checked`).value;

export function choose(group, value) {
  document.querySelector(`[name=${group}][value=${value}]`).checked = true;
}

export function say(place, text, className = "") {
  Object.assign(place, { textContent: text, className });
}

export const complain = (place) => (error) => say(place, error.message, "error");
