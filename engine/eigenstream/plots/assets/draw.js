// Drawing the figures that the engine describes. The web page and the report both use this.

const WIDE_FIGURES = ["scores", "scores_3d", "outliers"];
const SQUARE_FIGURES = ["circle", "scores", "scores_3d"];
const PLOT_SETTINGS = {
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetViews"]],
};

/** An element. Children that are strings become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A card whose plot is drawn once it has a size, and again when that or the theme changes. */
function figureCard(figure) {
  const plot = element("div", { className: "plot", role: "img" });
  plot.ariaLabel = `${figure.title}. ${figure.caption} ${figure.omission}`;
  plot.style.height = `${figure.layout.height}px`;
  const caption = element("p", { className: "quiet" }, figure.caption);
  if (figure.omission) caption.append(" ", element("strong", {}, figure.omission));
  const card = element("section", { className: "card" }, element("h3", {}, figure.title), plot, caption);
  card.dataset.figure = figure.name;
  card.classList.toggle("wide", WIDE_FIGURES.includes(figure.name));

  const theme = matchMedia("(prefers-color-scheme: dark)");
  const watcher = new ResizeObserver(() => requestAnimationFrame(draw)); // drawing may resize it
  function draw() {
    if (!plot.isConnected) {
      watcher.disconnect();
      theme.removeEventListener("change", draw);
      return Plotly.purge(plot);
    }
    if (!plot.clientWidth) return;
    const { color, fontFamily, backgroundColor } = getComputedStyle(card);
    const layout = {
      ...structuredClone(figure.layout),
      width: plot.clientWidth,
      font: { color, family: fontFamily, size: 12 },
      modebar: { bgcolor: backgroundColor, color: "#85898f", activecolor: color },
    };
    if (SQUARE_FIGURES.includes(figure.name)) {
      layout.height = Math.min(layout.height, layout.width + (layout.showlegend === false ? 0 : 100));
      plot.style.height = `${layout.height}px`;
    }
    // On a touch screen, a drag over a flat plot should scroll the page.
    if (!layout.scene && matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    Plotly.react(plot, figure.data, layout, PLOT_SETTINGS);
  }
  watcher.observe(plot);
  theme.addEventListener("change", draw);
  return card;
}
