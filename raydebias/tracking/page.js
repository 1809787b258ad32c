// Runs before MLflow's own page, and does what MLflow has no setting for.
// server.py defines STUDY, EXPERIMENT and OPENING_VIEW above it.

// Without this, MLflow opens its Assistant's panel on a first visit.
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");

// Without this, any link that leaves the table of runs switches the site to its pages for LLM traces.
localStorage.setItem("mlflow.workflowType_v1", JSON.stringify("machine_learning"));

// MLflow keeps a user's charts and columns in the browser, under the experiment's number.
// Every study's database starts at the same number, so each study gets keys of its own.
for (const method of ["getItem", "setItem", "removeItem"]) {
  const original = Storage.prototype[method];
  Storage.prototype[method] = function (key, ...rest) {
    return original.call(this, String(key).startsWith("MLflowLocalStorage") ? `${STUDY} ${key}` : key, ...rest);
  };
}

// The opening view changes as a study grows. It fills in only the parts that the user has left as they were offered.
const viewKey = `MLflowLocalStorage-1.1-ExperimentPage-${JSON.stringify([EXPERIMENT])}-ReactComponentState`;
const offeredKey = `${viewKey}-offered`;
const view = JSON.parse(localStorage.getItem(viewKey)) ?? {};
const offeredBefore = JSON.parse(localStorage.getItem(offeredKey)) ?? {};
for (const [part, value] of Object.entries(OPENING_VIEW)) {
  const isUntouched = JSON.stringify(view[part]) === JSON.stringify(offeredBefore[part]);
  if (isUntouched || !(part in view)) view[part] = value;
}
localStorage.setItem(viewKey, JSON.stringify(view));
localStorage.setItem(offeredKey, JSON.stringify(OPENING_VIEW));

// MLflow's table asks for 100 runs at a time, and its charts draw only those.
const originalFetch = window.fetch;
window.fetch = (address, options) => {
  if (String(address).endsWith("/runs/search") && typeof options?.body === "string") {
    const request = JSON.parse(options.body);
    if (request.max_results === 100) options = { ...options, body: JSON.stringify({ ...request, max_results: 5000 }) };
  }
  return originalFetch(address, options);
};
