// Browsing the catalogue, and one product's pictures.
import { announce, undo } from "./changes.js";
import { $, button, complain, counted, element, say } from "./dom.js";
import { preview } from "./photographs.js";
import { details, tile, title, viewImage } from "./products.js";
import { ask } from "./server.js";
import { teach } from "./teaching.js";

const PAGE = 24;
let offset = 0,
  searches = 0,
  revision,
  opened;

async function list() {
  const own = ++searches,
    q = $("search").value;
  const [state, { products, total }] = await Promise.all([
    ask("edit/state"),
    ask("edit/products", { query: { q, offset, limit: PAGE } }),
  ]);
  if (own !== searches) return;
  if (offset && offset >= total) return showPage(offset - PAGE);
  revision = state.revision;
  $("products").replaceChildren(
    ...products.map((one) => tile(one, () => open(one.object).catch(complain($("status"))))),
  );
  const [first, last, all] = [offset + 1, offset + products.length, total].map((number) => number.toLocaleString("en"));
  $("range").textContent =
    total > PAGE ? `${first} to ${last} of ${all}` : total || !q ? counted(total, "product") : "No product matches.";
  Object.assign($("previous"), { hidden: total <= PAGE, disabled: !offset });
  Object.assign($("next"), { hidden: total <= PAGE, disabled: offset + PAGE >= total });
}

export function showPage(start = offset) {
  offset = Math.max(0, start);
  list().catch(complain($("status")));
}

async function open(object) {
  const product = await ask("edit/product", { query: { object } });
  opened = object;
  $("product-title").textContent = title(product);
  $("product-details").replaceChildren(
    details(product),
    element("h3", {}, `Recognised by ${counted(product.views.length, "picture")}`),
  );
  $("product-views").replaceChildren(
    ...product.views.map((view) =>
      element(
        "figure",
        {},
        viewImage(view.id),
        button("Remove", () => remove(product, view), "quiet"),
        element("figcaption", {}, view.source),
      ),
    ),
  );
  say($("product-status"), "");
  if (!$("product").open) $("product").showModal();
}

async function remove(product, view) {
  if (
    product.views.length === 1 &&
    !confirm(`This is the only picture of “${title(product)}”. Remove the whole product?`)
  )
    return;
  say($("product-status"), "Removing…");
  try {
    const removed = await ask(`edit/views/${view.id}`, { method: "DELETE" });
    if (removed.is_gone) $("product").close();
    announce(`Removed ${removed.is_gone ? "" : "a picture of "}“${title(product)}”.`, removed.revision);
  } catch (error) {
    complain($("product-status"))(error);
  }
}

async function addProduct(file) {
  say($("status"), "Reading the photograph…", "soft");
  const { src } = await preview(file);
  say($("status"), "");
  teach("new", { file, picture: src });
}

$("search").oninput = () => showPage(0);
$("previous").onclick = () => {
  showPage(offset - PAGE);
  scrollTo(0, 0);
};
$("next").onclick = () => {
  showPage(offset + PAGE);
  scrollTo(0, 0);
};
$("add-product").onclick = () => $("product-file").click();
$("product-file").onchange = ({ target }) => {
  addProduct(target.files[0]).catch(complain($("status")));
  target.value = "";
};
$("undo-last").onclick = () =>
  confirm("Take back the last change to the catalogue, whoever made it? It cannot be redone.") && undo(revision);
document.addEventListener("changed", () => {
  if (!$("catalogue-tab").hidden) showPage();
  if ($("product").open) open(opened).catch(() => $("product").close());
});
