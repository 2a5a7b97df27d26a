// The list of streams, the token, and choosing a view from the address.

import { json, token } from "./api.js";
import { addRows, closeStream, openStream } from "./stream.js";
import { fillTable, find, reporting, say, tableRow, takeFiles, turns } from "./widgets.js";

const EMPTY_POLL_MS = 2000;
const nextTurn = turns();
const addressOf = (name) => `#/${encodeURIComponent(name)}`;
let greeting = "";

async function showStreams(isCurrent) {
  const page = await json("/v1/streams", { limit: 200 });
  if (!isCurrent()) return;
  const isEmpty = !page.items.length;
  find("#empty").hidden = !isEmpty;
  find("#streams").hidden = isEmpty;
  fillTable(find("#streams"), page, (stream) =>
    tableRow(
      element("a", { href: addressOf(stream.name) }, stream.name),
      stream.rows.toLocaleString("en"),
      stream.columns.length.toLocaleString("en"),
      stream.latest_model ?? "–",
    ),
  );
  const curl = token.get() ? 'curl -H "Authorization: Bearer $EIGENSTREAM_TOKEN"' : "curl";
  const url = new URL("v1/streams/demo", location.href);
  const lines = [
    `${curl} -d '[[1,1],[1,2],[4,4],[5,4]]' ${url}/chunks`,
    `${curl} -d '{"n_components": 2}' ${url}/models`,
    `${curl} -d '[3,3]' ${url}/project`,
  ].join("\n");
  // Setting it again would undo a selection that is being copied.
  if (find("#empty pre").textContent !== lines) find("#empty pre").textContent = lines;
  find("#home").hidden = false;
  if (isEmpty) setTimeout(() => isCurrent() && showStreams(isCurrent).catch(() => {}), EMPTY_POLL_MS);
}

async function route(event) {
  const isCurrent = nextTurn();
  closeStream();
  find("#home").hidden = true;
  await reporting(find("#page-status"), "", async () => {
    const name = decodeURIComponent(location.hash.slice(2));
    document.title = name ? `${name} – Eigenstream` : "Eigenstream";
    await (name ? openStream(name, greeting) : showStreams(isCurrent));
    if (event) find(name ? "#stream h1" : "#home h1").focus({ preventScroll: true });
  });
  greeting = "";
}

takeFiles(find("#new-stream"), (file) => {
  const form = find("#new-stream");
  const stem = file.name.replace(/\..*/, "").replace(/[^\w-]+/g, "-").replace(/^-+/, "");
  const name = form.elements.stream.value.trim() || stem.slice(0, 128) || "rows";
  return reporting(form.querySelector(".status"), "Sending…", async () => {
    greeting = await addRows(name, file, form);
    form.elements.stream.value = "";
    location.hash = addressOf(name);
  });
});

function askForToken() {
  if (!find("#sign-in").hidden) return;
  find("#sign-in").hidden = false;
  find("#sign-in input").focus();
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(event.target.elements.token.value);
  event.target.reset();
  event.target.hidden = true;
  say(find("#page-status"));
  route(event);
});
find("#change-token").addEventListener("click", askForToken);
addEventListener("token-needed", askForToken);
addEventListener("hashchange", route);
// A file that misses its target would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
route();
