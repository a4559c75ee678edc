// Each exported function renders one panel from the response of /overview.

import { createDriftChart, createSparkline } from "./charts.js";
import { createRow, createTable, getElement, html, renderInto } from "./dom.js";
import {
  formatAge, formatCompact, formatCount, formatDuration, formatInteger, formatRebuild, formatTimestamp,
} from "./format.js";
import { getDisplayState, getStateClass } from "./state.js";

const MAX_SPARKLINE_SAMPLES = 120;
const FEATURES_PER_TABLE = 13;

const TILES = [
  {
    label: "Events a second",
    field: "events_per_second",
    formatValue: formatInteger,
    formatNote: (status) => `${formatInteger(status.events)} in total`,
  },
  { label: "Lag", field: "lag", formatValue: formatInteger, formatNote: () => "records unread" },
  {
    label: "Freshness",
    field: "freshness_p50",
    formatValue: formatDuration,
    formatNote: ({ freshness_p99 }) =>
      freshness_p99 === null ? "from event to list" : `median; p99 ${formatDuration(freshness_p99)}`,
  },
  {
    label: "Stale lists",
    field: "pending_lists",
    formatValue: formatInteger,
    formatNote: (status) => `${formatCompact(status.lists_written)} written`,
  },
  {
    label: "Running error",
    field: "rmse",
    formatValue: (rmse) => (rmse ? rmse.toFixed(3) : "–"),
    formatNote: (status) => `RMSE; scale ${status.scale.join(" to ")}`,
  },
];

const statusHistory = [];
const createPlaceholder = (text) => html("p", { class: "empty" }, text);
const createMeter = (fraction) =>
  html("span", { class: "meter" }, html("i", { style: { width: `${(100 * fraction).toFixed(1)}%` } }));

export function renderCounts({ strategy, ratings, interactions, links, users, items }) {
  const feedback = [[ratings, "rating"], ...(interactions ? [[interactions, "interaction"]] : [])];
  const counts = [...feedback, [links, "link"], [users, "user"], [items, "item"]];
  const labels = [strategy, ...counts.map(([count, noun]) => formatCount(count, noun))];
  renderInto("counts", labels.map((label) => html("span", {}, label)));
}

export function renderTiles(status) {
  if (statusHistory.at(-1)?.at !== status.at) statusHistory.push(status);
  statusHistory.splice(0, statusHistory.length - MAX_SPARKLINE_SAMPLES);
  const createTile = ({ label, field, formatValue, formatNote }) =>
    html(
      "div",
      { class: "card tile" },
      html("h2", {}, label),
      html("strong", {}, status[field] === null ? "–" : formatValue(status[field])),
      html("p", { class: "note" }, formatNote(status)),
      createSparkline(statusHistory.map((sample) => sample[field] ?? 0)),
    );
  renderInto("tiles", TILES.map(createTile));
}

export function renderDriftChart(status, { points, rebuilds }) {
  const { clientWidth, clientHeight } = getElement("chart");
  const chart = points.length > 1 && createDriftChart(points, rebuilds, clientWidth, clientHeight);
  renderInto("chart", chart || createPlaceholder("The chart starts with the next events."));
  const progress = (status.diff - status.diff_at_rebuild) / (status.threshold - status.diff_at_rebuild || 1);
  renderInto(
    "progress",
    html("span", {}, html("b", {}, formatInteger(status.diff)), ` of ${formatInteger(status.threshold)}`),
    createMeter(Math.min(Math.max(progress, 0), 1)),
    html("span", {}, progress >= 1 ? "a rebuild is due" : `${formatCount(status.rebuilds, "rebuild")} so far`),
  );
}

export function renderLastRebuild(status, { rebuilds, rebuilt_at }, now) {
  if (!rebuilds.length) {
    return renderInto("last-rebuild", status.rebuilds ? "No rebuild since the service started." : "No rebuild yet.");
  }
  const time = rebuilt_at ? [` ${formatTimestamp(rebuilt_at)}`, ` (${formatAge(now - rebuilt_at)}).`] : [];
  renderInto("last-rebuild", html("b", {}, "Last rebuild:"), time, ` ${formatRebuild(rebuilds.at(-1))}`);
}

export function renderClusters(clusters) {
  const maxSize = Math.max(...clusters.map(({ size }) => size), 1);
  const createItem = ({ item, title, consensus, likes }) =>
    html(
      "li",
      { "data-key": item, title: `${title ?? item} (${item}): ${formatCount(likes, "like")} in this cluster` },
      html("bdi", {}, title ?? item),
      html("span", {}, consensus.toFixed(1)),
    );
  const createCluster = ({ size, items }, index) =>
    html(
      "article",
      {},
      html("h3", {}, `Cluster ${index + 1}`, html("span", {}, formatCount(size, "user"))),
      createMeter(size / maxSize),
      html("ol", {}, items.map(createItem)),
    );
  const placeholder = createPlaceholder("Clusters are computed at the first rebuild that has warm users.");
  renderInto("clusters", clusters.length ? clusters.map(createCluster) : placeholder);
}

/** `isOffline` means that `overview` is the last response before a failed refresh. */
export function renderReplicas(overview, isOffline) {
  const rows = Object.entries(overview.replicas).map(([replicaId, status]) => {
    const { share: assignment, lag, pending_lists, checkpoint_at } = status;
    const state = isOffline ? "unknown" : getDisplayState(status, overview.replica_warnings[replicaId], overview);
    return createRow("td", [
      replicaId,
      html("span", { class: `pill ${getStateClass(state)}` }, state),
      assignment ? `${assignment[0] + 1} of ${assignment[1]}` : "none",
      formatInteger(lag),
      formatInteger(pending_lists),
      checkpoint_at ? formatAge(overview.now - checkpoint_at) : "none",
    ]);
  });
  const columns = ["replica", "state", "share", "lag", "stale lists", "checkpoint"];
  const placeholder = createPlaceholder("No replica has reported in the last few seconds.");
  renderInto("replicas", rows.length ? createTable(columns, rows) : placeholder);
}

export function renderRejections(countsByReason) {
  const entries = Object.entries(countsByReason).sort((a, b) => b[1] - a[1]);
  const cells = entries.flatMap(([reason, count]) => [
    html("code", {}, reason),
    createMeter(count / entries[0][1]),
    html("b", {}, formatInteger(count)),
  ]);
  renderInto("rejections", cells.length ? cells : createPlaceholder("No event has been rejected."));
}

export function renderWeights(weightsBySegment) {
  const segments = Object.keys(weightsBySegment);
  getElement("ranker").hidden = !segments.length;
  const features = Object.keys(weightsBySegment[segments[0]] ?? {});
  const maxMagnitude = Math.max(...Object.values(weightsBySegment).flatMap(Object.values).map(Math.abs)) || 1;
  const createCell = (weight) => {
    const intensity = `${formatInteger(60 * Math.sqrt(Math.abs(weight) / maxMagnitude))}%`;
    const text = Math.abs(weight) < 0.005 ? "·" : weight.toFixed(2);
    return html("td", { class: weight < 0 ? "negative" : "positive", style: { "--intensity": intensity } }, text);
  };
  const rows = features.map((feature) =>
    html("tr", {}, html("th", {}, feature), segments.map((segment) => createCell(weightsBySegment[segment][feature]))),
  );
  const tables = [];
  while (rows.length) tables.push(createTable(["signal", ...segments], rows.splice(0, FEATURES_PER_TABLE)));
  renderInto("weights", tables);
}
