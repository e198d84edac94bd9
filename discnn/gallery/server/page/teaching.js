// The dialog in which a person says which product a picture shows, or adds it as a new one.
import { announce, toast } from "./changes.js";
import { $, choose, chosen, complain, element, say } from "./dom.js";
import { nameHeader, tile, title } from "./products.js";
import { ask } from "./server.js";

const MOST_MATCHES = 20;
let lesson,
  searches = 0;

// A lesson has the file, its picture to show, and optionally a box, the candidates, onSaved(product) and onUndone().
export function teach(kind, given) {
  lesson = given;
  choose("kind", kind);
  $("teach-picture").src = given.picture;
  $("teach-search").value = $("new-name").value = "";
  $("teach-products").replaceChildren();
  say($("teach-status"), "");
  showHeaders([]);
  showKind();
  $("teach").showModal();
  const failed = complain($("teach-status"));
  search().catch(failed);
  ask("edit/products", { query: { limit: 0 } }).then(({ headers }) => lesson === given && showHeaders(headers), failed);
}

function showKind() {
  const isNew = chosen("kind") === "new";
  $("teach-title").textContent = isNew ? "Add a new product" : "Which product is this?";
  $("teach-listed").hidden = isNew;
  $("teach-new").hidden = !isNew;
}

function showHeaders(headers) {
  $("new-name-label").textContent = nameHeader(headers) ? "Article number" : "Name or article number";
  const input = (name) => element("input", { name, autocomplete: "off" });
  $("new-fields").replaceChildren(
    ...headers.map((header) => element("label", {}, header, element("small", {}, " (optional)"), input(header))),
  );
}

async function mostAlike() {
  const found = await Promise.allSettled(
    lesson.candidates.map(({ object }) => ask("edit/product", { query: { object } })),
  );
  return { products: found.map((one) => one.value).filter(Boolean) }; // one may have been removed since
}

async function search() {
  const q = $("teach-search").value.trim(),
    own = ++searches,
    isGuess = !q && lesson.candidates?.length;
  const { products, total } = await (isGuess
    ? mostAlike()
    : ask("edit/products", { query: { q, limit: MOST_MATCHES } }));
  if (own !== searches) return;
  $("teach-hint").textContent = isGuess
    ? "These look most alike. Choose one, or search."
    : total > products.length
      ? `The first ${products.length} of ${total.toLocaleString("en")}. Type more to narrow them down.`
      : total
        ? "Choose the product."
        : "No product matches.";
  $("teach-products").replaceChildren(...products.map((one) => tile(one, () => save({ object: one.object }))));
}

async function save(form) {
  const own = lesson,
    { file, box, onSaved, onUndone } = own;
  $("teach-controls").disabled = true;
  say($("teach-status"), "Saving…");
  try {
    const saved = await ask("edit/views", {
      method: "POST",
      form: { image: file, ...form, ...(box && { box: box.join() }) },
    });
    const product = await ask("edit/product", { query: { object: saved.object } });
    if (lesson === own) $("teach").close();
    if (saved.already_there) toast(`“${title(product)}” has this picture already.`);
    else announce(`${saved.is_new ? "Added" : "Saved as"} “${title(product)}”.`, saved.revision, onUndone);
    onSaved?.(product);
  } catch (error) {
    if (lesson === own && $("teach").open) complain($("teach-status"))(error);
    else toast(error.message);
  }
  $("teach-controls").disabled = false;
}

for (const input of document.getElementsByName("kind")) input.onchange = showKind;
$("teach-search").oninput = () => search().catch(complain($("teach-status")));
$("teach-new").onsubmit = (event) => {
  event.preventDefault();
  const filled = [...$("new-fields").querySelectorAll("input")].filter((input) => input.value.trim());
  save({
    object: $("new-name").value,
    new: true,
    fields: JSON.stringify(Object.fromEntries(filled.map((one) => [one.name, one.value]))),
  });
};
