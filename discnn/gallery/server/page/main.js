// Starting the page: what the gallery can do, whether this browser may edit it, and the tabs.
import { stopCamera } from "./camera.js";
import { showPage } from "./catalogue.js";
import { $, choose, chosen, complain, counted, say } from "./dom.js";
import { askAgain } from "./photographs.js";
import { ask, gallery, token } from "./server.js";
import { watchTraining } from "./training.js";

const TABS = ["photographs", "catalogue", "training"];

async function readAbout() {
  Object.assign(gallery, await ask("about"));
  $("about").textContent = `The catalogue has ${counted(gallery.objects, "product")}.`;
  explainMode();
}

function explainMode() {
  $("untrained").hidden = gallery.can_detect || chosen("mode") !== "detect";
  const remedy = gallery.mayEdit ? "Start it under Training." : "Run: discnn gallery train GALLERY";
  $("untrained").textContent = `Finding all products needs training. ${remedy}`;
}

async function unlock() {
  try {
    await ask("edit/state");
    gallery.mayEdit = true;
    watchTraining();
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  $("unlock").hidden = Boolean(gallery.mayEdit);
  $("tabs").hidden = !gallery.mayEdit;
  showTab();
}

function showTab() {
  const tab = (gallery.mayEdit && TABS.find((name) => location.hash === `#${name}`)) || TABS[0];
  for (const name of TABS) $(`${name}-tab`).hidden = name !== tab;
  for (const link of $("tabs").children) link.setAttribute("aria-current", link.hash === `#${tab}` && "page");
  say($("status"), "");
  if (tab !== "photographs") stopCamera();
  if (tab === "catalogue") showPage();
  if (tab === "training") watchTraining();
}

// The token comes after the # of a link, which a browser sends to no one. It is taken out of the address bar.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return false;
  token.set(given);
  history.replaceState(null, "", location.pathname);
  return true;
}

async function start() {
  takeToken();
  await readAbout();
  if (gallery.can_detect && !$("cards").children.length) choose("mode", "detect");
  if (gallery.can_edit) await unlock();
}

for (const input of document.getElementsByName("mode"))
  input.onchange = () => {
    explainMode();
    if ($("untrained").hidden) askAgain();
  };
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value);
  unlock().then(
    () => gallery.mayEdit || say($("status"), "That is not this server's token.", "error"),
    complain($("status")),
  );
};
onhashchange = () => (takeToken() ? unlock().catch(complain($("status"))) : showTab());
document.addEventListener("changed", () => readAbout().catch(complain($("status"))));
start().catch(complain($("status")));
