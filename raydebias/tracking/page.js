// Runs before MLflow's own page, for what MLflow has no setting for. VIEW, EXPERIMENT and VISIT are defined above it.

// Its page would open the Assistant's panel on a first visit.
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");

// A shared view lasts until the page reloads. This makes it the browser's own, once for each start of the server.
if (localStorage.getItem("raydebias.visit") !== VISIT) {
  localStorage.setItem("raydebias.visit", VISIT);
  const key = `MLflowLocalStorage-1.1-ExperimentPage-${JSON.stringify([EXPERIMENT])}-ReactComponentState`;
  localStorage.setItem(key, JSON.stringify(VIEW));
}

// Its table asks for 100 runs at a time, and its charts draw only those.
const send = window.fetch;
window.fetch = (address, options) => {
  if (String(address).endsWith("/runs/search") && typeof options?.body === "string") {
    const asked = JSON.parse(options.body);
    if (asked.max_results === 100) options = { ...options, body: JSON.stringify({ ...asked, max_results: 5000 }) };
  }
  return send(address, options);
};
