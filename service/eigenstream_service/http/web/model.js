// One model: its notes, table and figures, and the figures of rows that are dropped on it.

import { json, request, streamPath } from "./api.js";
import { count, find, gapOption, percent, reporting, tableRow, takeFiles, turns } from "./widgets.js";

const LISTED_MODELS = 20;
const TABLE_ROWS = 100;
const look = find("#look");
const modelTurn = turns();
const rowsTurn = turns();
let stream, version, file, color;
let rowFigures = [];

export function closeModel() {
  modelTurn(), rowsTurn();
  version = file = color = undefined;
  find("#model").hidden = true;
  showRows([]);
  removeFigures();
}

/** Fills the menu with the newest models and the tagged ones, and gives the one to show. */
export async function listModels({ name, latest_model: latest, tags }, wanted, isCurrent) {
  const page = await json(streamPath(name, "models"), { after: Math.max(0, latest - LISTED_MODELS) });
  if (!isCurrent()) return undefined;
  const chosen = wanted ?? version ?? tags.default ?? latest;
  const versions = new Set([chosen, ...page.items.map((model) => model.version), ...Object.values(tags)]);
  const options = [...versions].sort((a, b) => b - a).map((number) => {
    const names = Object.keys(tags).filter((tag) => tags[tag] === number);
    if (number === latest) names.unshift("latest");
    return new Option(names.length ? `${number}: ${names.join(", ")}` : number, number, false, number === chosen);
  });
  find("#version").replaceChildren(...options);
  return chosen;
}

export async function showModel(name, chosen) {
  if (chosen === undefined) return;
  [stream, version] = [name, chosen];
  const isCurrent = modelTurn();
  await reporting(find("#model-status"), "", async () => {
    const [model, { figures }] = await Promise.all([
      json(streamPath(stream, `models/${version}`)),
      json(streamPath(stream, "figures"), { model: version }),
    ]).finally(() => (find("#model").hidden &&= !isCurrent()));
    if (!isCurrent()) return;
    describe(model);
    removeFigures();
    for (const figure of figures) {
      const cards = find(figure.name === "drift" ? "#part-cards" : "#model-cards");
      cards[figure.name === "scree" ? "prepend" : "append"](figureCard(figure));
    }
    if (file) drawRows();
  });
}

function removeFigures() {
  for (const card of document.querySelectorAll(":is(#part-cards, #model-cards) [data-figure]")) card.remove();
}

function describe(model) {
  const kept = model.n_components;
  find("#model-facts").textContent =
    `${count(kept, "component")} with ${percent(model.cumulative_ratio.at(-1))} of the variance in ` +
    `${count(model.rows, "row")} × ${count(model.columns.length, "column")}` +
    `${model.options.standardize ? ", standardized" : ""}. ` +
    `Fitted ${model.created.slice(0, 16).replace("T", " at ")} UTC.`;
  find("#model .notes").replaceChildren(...model.notes.map((note) => element("li", {}, note)));
  const rows = model.explained_variance.slice(0, TABLE_ROWS).map((variance, place) =>
    tableRow(
      `PC${place + 1}`,
      variance.toPrecision(5),
      percent(model.explained_variance_ratio[place], 2),
      percent(model.cumulative_ratio[place], 2),
    ),
  );
  find("#variance tbody").replaceChildren(...rows);
  find("#variance .quiet").textContent = kept > TABLE_ROWS ? `The first ${TABLE_ROWS} of ${count(kept, "component")}.` : "";
}

const rowOptions = () => ({ model: version, color, ...gapOption(look) });

function drawRows() {
  const isCurrent = rowsTurn();
  return reporting(look.querySelector(".status"), "Drawing…", async () => {
    const reply = await json(streamPath(stream, "figures"), rowOptions(), file).catch((error) => {
      if (isCurrent()) showRows([]);
      throw error;
    });
    if (!isCurrent()) return;
    const labels = reply.labels.filter(Boolean);
    const options = labels.map((label) => new Option(label, label, false, label === reply.color));
    look.elements.color.replaceChildren(new Option("Nothing", ""), ...options);
    showRows(reply.figures);
    return `Showing ${file.name}.`;
  });
}

function showRows(figures) {
  rowFigures = figures;
  look.classList.toggle("has-rows", figures.length > 0);
  const { view, arrows } = look.elements;
  view.disabled = !figures.some((figure) => figure.name === "scores_3d");
  if (view.disabled) view.value = "scores";
  const shown = figures.filter((figure) => figure.name === view.value || figure.name === "outliers");
  const isWanted = (trace) => arrows.checked || trace.meta !== "arrows";
  find("#row-cards").replaceChildren(...shown.map((f) => figureCard({ ...f, data: f.data.filter(isWanted) })));
}

takeFiles(look, (dropped) => {
  [file, color] = [dropped, undefined];
  return drawRows();
});

look.addEventListener("change", ({ target }) => {
  if (target.name === "view" || target.name === "arrows") return showRows(rowFigures);
  if (target.name === "color") color = target.value;
  if (file && target.name !== "file") drawRows();
});

find("#version").addEventListener("change", ({ target }) => showModel(stream, Number(target.value)));

find("#report").addEventListener("click", () =>
  reporting(find("#model-status"), "Writing the report…", async () => {
    const reply = await request(streamPath(stream, "report"), rowOptions(), rowFigures.length ? file : "");
    const href = URL.createObjectURL(await reply.blob());
    element("a", { href, download: `${stream}-${version}.html` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }),
);
