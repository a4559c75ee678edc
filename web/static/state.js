// Derives the displayed state of the service, or of a replica, from its status.

const STATE_CLASSES = { serving: "success", degraded: "warning", "catching up": "warning", joining: "warning" };

export const getStateClass = (state) => STATE_CLASSES[state] ?? "error";
export const isStale = (status, overview) => overview.now - status.at > overview.max_status_age;

export function getDisplayState(status, warnings, overview) {
  if (isStale(status, overview) && status.state !== "stopped") return "silent";
  return status.state === "serving" && warnings.length ? "degraded" : status.state;
}
