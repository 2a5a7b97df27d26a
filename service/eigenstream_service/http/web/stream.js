// One stream: its rows, parts and jobs, and the forms that add rows and fit.

import { json, streamPath } from "./api.js";
import { closeModel, listModels, showModel } from "./model.js";
import { count, fillTable, find, gapOption, percent, reporting, say, tableRow, takeFiles, turns } from "./widgets.js";

const POLL_MS = 1000;
const nextTurn = turns();
let name, isOpen;

export function closeStream() {
  isOpen = nextTurn();
  find("#stream").hidden = find("#jobs").hidden = true;
  for (const status of document.querySelectorAll("#stream .status")) say(status);
  closeModel();
}

export async function openStream(opened, greeting) {
  name = opened;
  const isCurrent = isOpen;
  find("#fit").reset();
  say(find("#add-rows .status"), greeting);
  await refresh();
  watchJobs(isCurrent, null);
}

export async function addRows(stream, file, form) {
  const reply = await json(streamPath(stream, "chunks"), gapOption(form), file);
  const dropped = reply.dropped ? `, and left out ${reply.dropped.toLocaleString("en")}` : "";
  return `Added ${count(reply.accepted, "row")} from ${file.name}${dropped}.`;
}

async function refresh(version) {
  const isCurrent = isOpen;
  const [stream, parts] = await Promise.all([json(streamPath(name)), json(streamPath(name, "parts"))]);
  if (!isCurrent()) return;
  const { period, retain } = stream.settings;
  const facts = [`${count(stream.rows, "row")} × ${count(stream.columns.length, "column")}.`];
  const labels = stream.labels.slice(0, 8).map((label) => label || "(unnamed)");
  if (labels.length) facts.push(`Labels: ${labels.join(", ")}${stream.labels.length > 8 ? ", …" : "."}`);
  if (period) facts.push(`Parts of ${period}${retain ? `, kept for ${retain}` : ""}.`);
  if (stream.refit?.error) facts.push(`The last refit failed: ${stream.refit.error.detail}`);
  find("#stream h1").textContent = name;
  find("#stream-facts").textContent = facts.join(" ");
  find("#window").hidden = !period;
  find("#parts").hidden = !parts.items.length;
  fillTable(find("#parts"), parts, (part) =>
    tableRow(part.name, part.rows.toLocaleString("en"), part.source ? "import" : "chunks"),
  );
  find("#stream").hidden = false;
  if (stream.latest_model) await showModel(name, await listModels(stream, version, isCurrent));
}

/** Shows the jobs that are under way, and any that failed since the last success. */
async function watchJobs(isCurrent, before) {
  let state = before;
  if (!document.hidden && find("#sign-in").hidden) {
    const page = await json("/v1/jobs", { stream: name, limit: 10 }).catch(() => null);
    if (!isCurrent() || !page) return;
    const isActive = (job) => job.state === "queued" || job.state === "running";
    const lastDone = page.items.find((job) => job.state === "done")?.id ?? 0;
    const shown = page.items.filter((job) => isActive(job) || (job.error && job.id > lastDone));
    find("#jobs").hidden = !shown.length;
    find("#jobs ul").replaceChildren(...shown.map(jobItem));
    state = page.items.filter((job) => job.state === "done").map((job) => job.id).join();
    if (before !== null && state !== before) reporting(find("#page-status"), "", () => refresh());
  }
  setTimeout(() => isCurrent() && watchJobs(isCurrent, state), POLL_MS);
}

function jobItem(job) {
  const title = `${job.kind[0].toUpperCase()}${job.kind.slice(1)} ${job.id}`;
  const details = job.error
    ? [element("p", { className: "status error" }, job.error.detail)]
    : [
        element("progress", { value: job.progress, ariaLabel: title }),
        element("span", {}, job.state === "queued" ? "queued" : percent(job.progress, 0)),
      ];
  return element("li", {}, element("span", {}, title), ...details);
}

takeFiles(find("#add-rows"), (file) =>
  reporting(find("#add-rows .status"), "Sending…", async () => {
    const sentence = await addRows(name, file, find("#add-rows"));
    await refresh();
    return sentence;
  }),
);

find("#fit").addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.ariaBusy === "true") return;
  const fields = event.target.elements;
  const options = {
    n_components: Number(fields.n_components.value) || undefined,
    exclude: fields.exclude.value.split(",").map((column) => column.trim()).filter(Boolean),
    last: fields.last.value.trim() || undefined,
    standardize: fields.standardize.checked,
  };
  reporting(find("#fit .status"), "Fitting…", async () => {
    const model = await json(streamPath(name, "models"), {}, JSON.stringify(options));
    await refresh(model.version);
    return `Fitted model ${model.version}.`;
  });
});
