const createNumberFormatter = (options) => new Intl.NumberFormat("en", options).format;
const DURATION_UNITS = [[86400, "days"], [3600, "h"], [60, "min"]];
const REBUILD_CAUSES = {
  threshold: "diff(t) crossed its threshold",
  drift: "the running error rose",
  quiet: "the stream became idle",
  age: "the clusters reached their maximum age",
};

export const formatInteger = createNumberFormatter({ maximumFractionDigits: 0 });
export const formatCompact = createNumberFormatter({ notation: "compact", maximumSignificantDigits: 3 });
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatDuration(seconds) {
  if (seconds < 1) return `${formatInteger(Math.max(seconds, 0) * 1000)} ms`;
  const [unitSeconds, unit] = DURATION_UNITS.find(([unitSeconds]) => seconds >= 2 * unitSeconds) ?? [1, "s"];
  return `${formatInteger(seconds / unitSeconds)} ${unit}`;
}

export const formatAge = (seconds) => (seconds < 2 ? "just now" : `${formatDuration(seconds)} ago`);
export const formatTimestamp = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const formatRebuild = ({ events, cause, diff_before, diff_after }) =>
  `At event ${formatInteger(events)}, ${REBUILD_CAUSES[cause] ?? cause} ` +
  `(${formatInteger(diff_before)} → ${formatInteger(diff_after)}).`;
