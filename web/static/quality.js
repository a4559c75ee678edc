// The panels of the live quality and of the experiment.

import { createRow, createTable, getElement, html, renderInto } from "./dom.js";
import { formatInteger, formatTimestamp } from "./format.js";

const VARIANT_METRICS = { hit_rate: "hit rate", ndcg: "nDCG", click_through_rate: "click-through", conversion_rate: "conversion" };

const formatPercent = (rate) => (rate === null ? "–" : `${(100 * rate).toFixed(1)}%`);
const formatMetric = (metric, value) => (metric === "ndcg" && value !== null ? value.toFixed(3) : formatPercent(value));
const formatInterval = (metric, interval) => interval.map((bound) => formatMetric(metric, bound)).join(" to ");

export function renderQuality({ quality }) {
  getElement("quality").hidden = !quality;
  if (!quality) return;
  const rows = [["all", quality], ...Object.entries(quality.segments)].map(([segment, figures]) =>
    createRow("td", [
      segment,
      formatInteger(figures.events),
      formatPercent(figures.hit_rate),
      formatPercent(figures.trending_hit_rate),
      formatMetric("ndcg", figures.ndcg),
      formatMetric("ndcg", figures.trending_ndcg),
    ]),
  );
  renderInto("segments", createTable(["users", "events", "hit rate", "trending’s hit rate", "nDCG", "trending’s nDCG"], rows));
  const rates = { Coverage: quality.coverage, "fallback rate": quality.fallback_rate };
  if (quality.impressions) Object.assign(rates, { "click-through": quality.click_through_rate, conversion: quality.conversion_rate });
  renderInto("quality-rates", Object.entries(rates).map(([label, rate]) => `${label} ${formatPercent(rate)}`).join(" · "));
  renderInto("quality-note", `Whether an event’s item was in the user’s top ${quality.k}, since ${formatTimestamp(quality.since)}`);
}

function createMetricCell(variant, metric) {
  const interval = variant.intervals[metric];
  const difference = variant.differences[metric];
  return [
    formatMetric(metric, variant[metric]),
    interval ? ` (${formatInterval(metric, interval)})` : "",
    html("p", { class: "note" }, difference ? `difference ${formatInterval(metric, difference.interval)}` : ""),
  ];
}

export function renderExperiment({ experiment, variants }) {
  getElement("experiment").hidden = !experiment;
  if (!experiment) return;
  const controlFirst = Object.entries({ [experiment.control]: variants[experiment.control], ...variants });
  const rows = controlFirst.map(([name, variant]) =>
    createRow("td", [
      name === experiment.control ? `${name} (control)` : name,
      formatInteger(variant.users),
      ...Object.keys(VARIANT_METRICS).map((metric) => createMetricCell(variant, metric)),
    ]),
  );
  renderInto("variants", createTable(["variant", "users", ...Object.values(VARIANT_METRICS)], rows));
  const verdict = experiment.winner ? `The winner is ${experiment.winner}.` : "No winner yet.";
  renderInto("experiment-note", `${verdict} ${formatInteger(100 * experiment.confidence)}% intervals; a difference is from the control.`);
}
