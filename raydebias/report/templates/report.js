const dark = matchMedia("(prefers-color-scheme: dark)");
const narrow = matchMedia("(max-width: 700px)");

function save(name, content) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([content])) });
  link.click();
  URL.revokeObjectURL(link.href);
}

function layoutFor(layout) {
  const ink = getComputedStyle(document.body).color;
  const axis = { gridcolor: dark.matches ? "#30363d" : "#e6e9ed" };
  const base = { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", font: { color: ink }, xaxis: axis, yaxis: axis };
  const below = { legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" }, margin: { t: 24, r: 8, l: 40 } };
  return { ...structuredClone(layout), ...(narrow.matches ? below : {}), template: { layout: base } };
}

// A chart takes its width from the page, so each is drawn when it becomes visible.
function drawVisible(again) {
  for (const chart of document.querySelectorAll(".chart")) {
    if (again) delete chart.dataset.drawn;
    if (!chart.offsetParent || chart.dataset.drawn) continue;
    const figure = JSON.parse(chart.dataset.figure);
    const layout = layoutFor(figure.layout);
    const entries = figure.data.filter((trace) => trace.name && trace.showlegend !== false).length;
    layout.height += narrow.matches ? 14 * entries : 0;
    chart.style.height = `${layout.height}px`;
    chart.dataset.drawn = "yes";
    // Buttons are listed, since Plotly's own choice has one that uploads the chart.
    const modeBarButtons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
    Plotly.newPlot(chart, figure.data, layout, { responsive: true, displaylogo: false, modeBarButtons, toImageButtonOptions: { format: "svg" } });
  }
}

function showView() {
  const chosen = document.getElementById("view")?.selectedIndex ?? 0;
  document.querySelectorAll(".view").forEach((view, i) => { view.hidden = i !== chosen; });
  drawVisible();
}

function element(tag, children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function showComparison() {
  const place = document.getElementById("comparison");
  if (!place) return;
  const key = ["a", "b"].map((id) => document.getElementById(id).selectedIndex).join(" ");
  const found = JSON.parse(document.getElementById("comparisons").textContent)[key];
  const line = (tag) => (cells) => element("tr", cells.map((cell) => element(tag, [cell])));
  place.querySelector("table").replaceChildren(...(found ? [line("th")(found.header), ...found.rows.map(line("td"))] : []));
  place.querySelector(".note").textContent = found?.caption ?? "Choose two different configurations that have a set in common.";
  place.querySelector(".take").hidden = !found;
  place.querySelector(".take").dataset.files = JSON.stringify(found?.files ?? {});
}

document.addEventListener("click", ({ target }) => {
  const { kind, name, content } = target.dataset;
  if (kind) save(`table.${kind}`, JSON.parse(target.parentElement.dataset.files)[kind]);
  if (content) save(name, Uint8Array.from(atob(content), (character) => character.charCodeAt(0)));
});

// A browser restores the selectors after Back, so what is shown always follows them.
for (const event of ["change", "pageshow"]) {
  addEventListener(event, () => setTimeout(() => { showView(); showComparison(); }));
}
for (const query of [dark, narrow]) query.addEventListener("change", () => drawVisible(true));

document.getElementById("contents").append(...[...document.querySelectorAll("h2")].map((heading) =>
  Object.assign(element("a", [heading.textContent]), { href: `#${heading.id}` })));
showView();
showComparison();
