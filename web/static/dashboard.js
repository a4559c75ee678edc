import { fetchJson, getToken, INVALID_TOKEN_MESSAGE, isValidToken, setToken } from "./api.js";
import { getElement, html, renderInto } from "./dom.js";
import { formatAge } from "./format.js";
import { loadList, renderList, resetLookup, submitLookup, updateKeyInput } from "./lookup.js";
import * as panels from "./panels.js";
import { renderExperiment, renderQuality } from "./quality.js";
import { getDisplayState, getStateClass, isStale } from "./state.js";

const POLL_INTERVAL_MS = 1000;
const EMPTY_DASHBOARD = { points: [], rebuilds: [], clusters: [], weights: {} };
const main = document.querySelector("main");

/** The last response of /overview and its local arrival time, from which ages advance during an outage. */
let lastResponse = null;

function renderState(state, notices) {
  getElement("state").className = `pill ${getStateClass(state)}`;
  renderInto("state", state);
  renderInto("notices", notices.map((notice) => html("p", {}, notice)));
}

function renderPanels(overview, isOffline) {
  const { status, now } = overview;
  const dashboard = overview.dashboard ?? EMPTY_DASHBOARD;
  main.classList.toggle("stale", isOffline || isStale(status, overview));
  getElement("generated").hidden = !status.generated;
  panels.renderCounts(status);
  panels.renderTiles(status);
  panels.renderDriftChart(status, dashboard);
  panels.renderLastRebuild(status, dashboard, now);
  panels.renderClusters(dashboard.clusters);
  panels.renderReplicas(overview, isOffline);
  panels.renderRejections(status.rejected_by_reason);
  panels.renderWeights(dashboard.weights);
  renderQuality(status);
  renderExperiment(status);
  renderList(now);
}

function renderOverview(overview) {
  const { status, warnings, now } = overview;
  getElement("sign-in").hidden = true;
  main.hidden = !status;
  if (!status) {
    return renderState("no service", ["Redis has no status yet. Is “thawrec consume” running with the same namespace?"]);
  }
  const staleNotice = `The service last reported ${formatAge(now - status.at)}. These figures are stale.`;
  const notices = isStale(status, overview) ? [staleNotice, ...warnings] : warnings;
  renderState(getDisplayState(status, warnings, overview), notices);
  renderPanels(overview, false);
}

function renderSignIn() {
  main.hidden = true;
  getElement("sign-in").hidden = false;
  const token = getToken();
  renderInto("token-error", !token ? [] : isValidToken(token) ? "That token was rejected." : INVALID_TOKEN_MESSAGE);
  renderState("locked", []);
  getElement("token").focus();
  getElement("token").select();
}

function renderFailure(error) {
  if (error.status === 401) return renderSignIn();
  renderState("cut off", [error.message]);
  if (main.hidden) return;
  const { overview, receivedAtMs } = lastResponse;
  renderPanels({ ...overview, now: overview.now + (Date.now() - receivedAtMs) / 1000 }, true);
}

async function refreshPage() {
  const [result] = await Promise.allSettled([fetchJson("overview"), loadList()]);
  if (result.status === "rejected") return renderFailure(result.reason);
  lastResponse = { overview: result.value, receivedAtMs: Date.now() };
  renderOverview(result.value);
}

async function pollServer() {
  try {
    if (!document.hidden && getElement("sign-in").hidden) await refreshPage();
  } finally {
    setTimeout(pollServer, POLL_INTERVAL_MS);
  }
}

getElement("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(getElement("token").value);
  refreshPage();
});
getElement("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  submitLookup();
});
getElement("list-kind").addEventListener("change", updateKeyInput);
addEventListener("hashchange", () => {
  resetLookup();
  refreshPage();
});
resetLookup();
pollServer();
