// Small pieces that several views use.

import { nextPage } from "./api.js";

export const find = (selector) => document.querySelector(selector);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const tableRow = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

export function say(status, sentence = "", isError = false) {
  status.textContent = sentence;
  status.classList.toggle("error", isError);
}

/** Runs `work`, and shows in `status` the sentence that it gives or the error that it throws. */
export async function reporting(status, meanwhile, work) {
  say(status, meanwhile);
  status.parentElement.ariaBusy = true;
  try {
    say(status, await work());
  } catch (error) {
    say(status, error.message, Boolean(error.message));
  } finally {
    status.parentElement.ariaBusy = false;
  }
}

/** Gives a function that starts a turn. A turn can tell whether a later one has started. */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own === latest;
  };
}

/** Calls `take` with each file that is dropped on the form or chosen in it, one after another. */
export function takeFiles(form, take) {
  const input = form.elements.file;
  async function each(files) {
    for (const file of files) await take(file);
  }
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = "";
    each(files);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    input.click();
  });
  for (const kind of ["dragover", "dragleave", "drop"]) {
    form.addEventListener(kind, (event) => {
      event.preventDefault();
      form.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") each([...event.dataTransfer.files]);
    });
  }
}

export const gapOption = (form) => ({ missing: form.elements.drop.checked ? "drop" : undefined });

/** Fills a card's table from the first page of a list. Its button fetches the next. */
export function fillTable(card, page, toRow, isFirst = true) {
  card.querySelector("tbody")[isFirst ? "replaceChildren" : "append"](...page.items.map(toRow));
  const more = card.querySelector(".more");
  more.hidden = !page.next;
  more.onclick = () =>
    reporting(find("#page-status"), "", async () => fillTable(card, await nextPage(page), toRow, false));
}
