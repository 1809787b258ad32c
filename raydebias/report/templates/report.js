const dark = matchMedia("(prefers-color-scheme: dark)");
const narrow = matchMedia("(max-width: 700px)");

let printing = false;

// MLflow shows this page in a frame that may not download, so there the text is offered for copying.
function save(name, content) {
  if (window.top !== window) {
    const dialog = document.getElementById("copy");
    const isText = typeof content === "string";
    const remedy = isText ? `Copy this text into ${name}.` : `Download ${name} from the list of artifacts beside it.`;
    dialog.querySelector("p").textContent = `MLflow does not let this page save files. ${remedy}`;
    Object.assign(dialog.querySelector("textarea"), { hidden: !isText, value: isText ? content : "" });
    dialog.showModal();
    dialog.querySelector("textarea").select();
    return;
  }
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([content])) });
  link.click();
  URL.revokeObjectURL(link.href);
}

function layoutFor(layout, forPaper) {
  const isDark = dark.matches && !forPaper;
  const axis = { gridcolor: isDark ? "#30363d" : "#e6e9ed" };
  const ground = forPaper ? "#fff" : "rgba(0,0,0,0)";
  const base = { paper_bgcolor: ground, plot_bgcolor: ground, font: { color: isDark ? "#e6edf3" : "#1c2128" }, xaxis: axis, yaxis: axis };
  // On a phone a swipe must scroll the page.
  const phone = { legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" }, margin: { t: 40, r: 8, l: 40 }, dragmode: false };
  return { ...structuredClone(layout), ...(narrow.matches && !forPaper ? phone : {}), template: { layout: base } };
}

function passesFilters(tags) {
  const [method, floor] = ["method", "floor"].map((id) => document.getElementById(id)?.value);
  return tags.stays || ((!method || tags.method === method) && (!floor || tags.x >= Number(floor) - 1e-9));
}

// Each mark is a trace of its own, and the first of each method that is left stands for it in the legend.
function filtered(traces) {
  const withControls = document.getElementById("controls")?.checked;
  const isShown = ({ meta }) => !meta?.method || (passesFilters(meta) && (withControls || !meta.on_request));
  const kept = traces.filter(isShown);
  const isFirst = (trace) => kept.find((other) => other.legendgroup === trace.legendgroup) === trace;
  return kept.map((trace) => (trace.legendgroup ? { ...trace, showlegend: isFirst(trace) } : trace));
}

async function saveChart(chart) {
  const { data, layout } = JSON.parse(chart.dataset.figure);
  const size = { format: "svg", width: Math.max(chart.clientWidth, 600), height: layout.height, imageDataOnly: true };
  save("chart.svg", await Plotly.toImage({ data: filtered(data), layout: layoutFor(layout, true) }, size));
}

// A chart takes its width from the page, so each is drawn when it becomes visible.
function drawVisible(staleSelector) {
  for (const chart of document.querySelectorAll(".chart")) {
    if (staleSelector && chart.matches(staleSelector)) delete chart.dataset.drawn;
    if (!chart.offsetParent || chart.closest("details:not([open])") || chart.dataset.drawn) continue;
    const figure = JSON.parse(chart.dataset.figure);
    const [data, layout] = [filtered(figure.data), layoutFor(figure.layout, printing)];
    const entries = data.filter((trace) => trace.name && trace.showlegend !== false).length;
    if (narrow.matches && !printing) layout.height = Math.min(layout.height, 420) + 22 * entries;
    if (printing) layout.width = chart.closest(".pair") ? 330 : 680;
    chart.style.height = `${layout.height}px`;
    chart.dataset.drawn = "yes";
    // Buttons are listed, since Plotly's own choice has one that uploads the chart.
    const camera = { name: "Save as SVG", icon: Plotly.Icons.camera, click: saveChart };
    const modeBarButtons = [narrow.matches ? [camera] : [camera, "zoom2d", "pan2d", "resetScale2d"]];
    Plotly.react(chart, data, layout, { responsive: !printing, displaylogo: false, modeBarButtons });
  }
}

function showView() {
  const chosen = document.getElementById("view")?.selectedIndex ?? 0;
  document.querySelectorAll(".view").forEach((view) => { view.hidden = Number(view.dataset.view) !== chosen; });
  for (const row of document.querySelectorAll("tr[data-tags]")) row.hidden = !passesFilters(JSON.parse(row.dataset.tags));
  drawVisible(".view .chart");
}

function element(tag, children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function showComparison() {
  const holder = document.getElementById("comparison");
  if (!holder) return;
  const key = ["a", "b"].map((id) => document.getElementById(id).selectedIndex).join(" ");
  const table = JSON.parse(document.getElementById("comparisons").textContent)[key];
  const line = (tag) => (cells) => element("tr", cells.map((cell) => element(tag, [cell])));
  holder.querySelector("table").replaceChildren(...(table ? [line("th")(table.header), ...table.rows.map(line("td"))] : []));
  holder.querySelector(".note").textContent = table?.caption ?? "Choose two different configurations that have a set in common.";
  holder.querySelector(".take").hidden = !table;
  holder.querySelector(".take").dataset.files = JSON.stringify(table?.files ?? {});
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.id === "close") target.closest("dialog").close();
  if (target.matches("nav a")) {
    const part = document.querySelector(target.getAttribute("href"));
    part.open = true;
    if (window.top !== window) {
      event.preventDefault();
      part.scrollIntoView();
    }
  }
  const { kind, name, content } = target.dataset;
  if (kind) save(`${target.closest(".part").id}.${kind}`, JSON.parse(target.parentElement.dataset.files)[kind]);
  if (content) save(name, Uint8Array.from(atob(content), (character) => character.charCodeAt(0)));
});

// A browser restores the selectors after Back, so what is shown always follows them.
for (const event of ["input", "pageshow"]) {
  addEventListener(event, () => setTimeout(() => { showView(); showComparison(); }));
}
for (const query of [dark, narrow]) query.addEventListener("change", () => drawVisible(".chart"));
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    printing = event === "beforeprint";
    if (printing) for (const part of document.querySelectorAll("details.part")) part.open = true;
    drawVisible(".chart");
  });
}

document.addEventListener("toggle", () => drawVisible(), true);
showView();
showComparison();
