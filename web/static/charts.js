import { svg } from "./dom.js";
import { formatCompact, formatRebuild } from "./format.js";

const MARGIN_PX = { top: 10, right: 12, bottom: 26, left: 44 };

const createLinearScale = (domainMin, domainMax, rangeStart, rangeEnd) => (value) =>
  rangeStart + ((value - domainMin) / (domainMax - domainMin || 1)) * (rangeEnd - rangeStart);
const formatPath = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}`;

/** Returns about `count` multiples of 1, 2 or 5 times a power of ten, between `min` and `max`. */
function computeTicks(min, max, count) {
  const minStep = (max - min || 1) / count;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  const firstIndex = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - firstIndex + 1 }, (_, index) => (firstIndex + index) * step);
}

function createAreaPaths(points, baselineY) {
  const outline = [[points[0][0], baselineY], ...points, [points.at(-1)[0], baselineY]];
  return [svg("path", { class: "area", d: formatPath(outline) }), svg("path", { class: "line", d: formatPath(points) })];
}

export function createSparkline(values) {
  const scaleX = createLinearScale(0, values.length - 1, 0, 100);
  const scaleY = createLinearScale(0, Math.max(...values) * 1.15, 29, 1);
  const points = values.map((value, index) => [scaleX(index), scaleY(value)]);
  const paths = points.length > 1 ? createAreaPaths(points, 30) : [];
  return svg("svg", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": true }, paths);
}

/** Each of `samples` is [event count, diff, threshold]. They are downsampled, so a sample is added for each rebuild. */
export function createDriftChart(samples, rebuilds, width, height) {
  const rebuildSamples = rebuilds.map(({ events, diff_before, threshold }) => [events, diff_before, threshold]);
  const points = [...samples, ...rebuildSamples].sort((a, b) => a[0] - b[0]);
  const [minEventCount, maxEventCount] = [points[0][0], points.at(-1)[0]];
  const maxValue = 1.04 * Math.max(...points.map(([, diff, threshold]) => Math.max(diff, threshold)));
  const [bottom, right] = [height - MARGIN_PX.bottom, width - MARGIN_PX.right];
  const scaleX = createLinearScale(minEventCount, maxEventCount, MARGIN_PX.left, right);
  const scaleY = createLinearScale(0, maxValue, bottom, MARGIN_PX.top);
  const thresholdSteps = points.flatMap(([eventCount, , threshold], index) =>
    [points[index - 1]?.[0] ?? eventCount, eventCount].map((x) => [scaleX(x), scaleY(threshold)]),
  );
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": "diff(t) and its threshold, by event count" },
    svg("g", {}, computeTicks(0, maxValue, 5).flatMap((tick) => [
      svg("line", { class: "grid", x1: MARGIN_PX.left, x2: right, y1: scaleY(tick), y2: scaleY(tick) }),
      svg("text", { x: MARGIN_PX.left - 8, y: scaleY(tick) + 4, "text-anchor": "end" }, formatCompact(tick)),
    ])),
    svg("g", {}, computeTicks(minEventCount, maxEventCount, width / 70)
      .filter((tick) => scaleX(tick) < right - 62) // leaves space for the axis label
      .map((tick) => svg("text", { x: scaleX(tick), y: height - 6, "text-anchor": "middle" }, formatCompact(tick)))),
    svg("text", { x: right, y: height - 6, "text-anchor": "end" }, "events"),
    createAreaPaths(points.map(([eventCount, diff]) => [scaleX(eventCount), scaleY(diff)]), bottom),
    svg("path", { class: "threshold", d: formatPath(thresholdSteps) }),
    rebuilds.map((rebuild) =>
      svg(
        "circle",
        { class: "rebuild", cx: scaleX(rebuild.events), cy: scaleY(rebuild.diff_before), r: 4 },
        svg("title", {}, formatRebuild(rebuild)),
      ),
    ),
  );
}
