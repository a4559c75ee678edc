// The panel that shows the list in the URL fragment, as in /#user=zoe, /#item=i1 or /#trending=&filter=category:Comedy.

import { fetchJson } from "./api.js";
import { getElement, html, renderInto } from "./dom.js";
import { formatAge } from "./format.js";
import { REASON_DESCRIPTIONS } from "./reasons.js";

/** `keyLabel` is absent for a list that has no key. */
const LIST_KINDS = {
  user: { keyLabel: "User ID", caption: "For ", getPath: () => "recommendations" },
  item: { keyLabel: "Item ID", caption: "Similar to ", getPath: (key) => `items/${encodeURIComponent(key)}/similar` },
  category: { keyLabel: "Category", caption: "In ", getPath: (key) => `lists/category:${encodeURIComponent(key)}` },
  trending: { caption: "Trending items", getPath: () => "lists/trending" },
  popular: { caption: "Popular items", getPath: () => "lists/popular" },
  new: { caption: "New items", getPath: () => "lists/new" },
};

/** The last list that was loaded for the selection, or null. */
let loadedList = null;
let errorMessage = "";
let isScrollPending = false;

function parseFragment() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const kind = Object.keys(LIST_KINDS).find((name) => parameters.has(name)) ?? "user";
  return { kind, key: parameters.get(kind) ?? "", filter: parameters.get("filter") ?? "" };
}

export function updateKeyInput() {
  const kind = getElement("list-kind").value;
  const { keyLabel = "" } = LIST_KINDS[kind];
  const required = Boolean(keyLabel) && kind !== "user";
  Object.assign(getElement("list-key"), { hidden: !keyLabel, placeholder: keyLabel, ariaLabel: keyLabel, required });
}

/** Call it whenever the URL fragment changes. It removes the previous list. */
export function resetLookup() {
  const { kind, key, filter } = parseFragment();
  loadedList = null;
  errorMessage = "";
  isScrollPending = kind !== "user" || key !== "";
  getElement("list-kind").value = kind;
  getElement("list-key").value = key;
  getElement("filter").value = filter;
  updateKeyInput();
  renderInto("reasons");
  renderInto("list-caption", "Loading…");
  renderInto("list");
  getElement("list-scroller").scrollTop = 0;
}

export function submitLookup() {
  const [kind, key, filter] = ["list-kind", "list-key", "filter"].map((id) => getElement(id).value);
  location.hash = new URLSearchParams({ [kind]: LIST_KINDS[kind].keyLabel ? key : "", ...(filter && { filter }) });
}

/** An ID may have surrounding whitespace, so the trimmed ID is used only if the exact one has no list. */
async function fetchList({ kind, key, filter }) {
  const query = new URLSearchParams({ ...(kind === "user" && { user: key }), titles: true });
  for (const term of filter.split(";")) if (term.trim()) query.append("filter", term.trim());
  const list = await fetchJson(`${LIST_KINDS[kind].getPath(key)}?${query}`);
  return list.fallback && key !== key.trim() ? fetchList({ kind, key: key.trim(), filter }) : { ...list, kind, key };
}

export async function loadList() {
  const fragment = location.hash;
  const [result] = await Promise.allSettled([fetchList(parseFragment())]);
  if (fragment !== location.hash) return;
  loadedList = result.value ?? loadedList;
  errorMessage = result.reason?.message ?? "";
}

function createCaption({ kind, key, fallback, at, items, variant }, now) {
  if (at === null) return ["No list has been published yet."];
  const name = html("bdi", {}, key);
  const subject = fallback ? [name, " has no list, so this is the default list"] : [LIST_KINDS[kind].caption, name];
  return [
    ...(key || kind !== "user" ? subject : ["The default list"]),
    variant ? ` (variant ${variant})` : "",
    `, written ${formatAge(now - at)}`,
    items.length ? "" : ". No item matches.",
  ];
}

function createReasonLegend({ reasons }) {
  return [...new Set(reasons)].sort().flatMap((reason) => [
    html("dt", {}, html("span", { class: "reason", "data-reason": reason }, reason)),
    html("dd", {}, REASON_DESCRIPTIONS[reason] ?? ""),
  ]);
}

function createItems({ kind, items, reasons, titles, because = [] }) {
  const titlesById = new Map(Object.entries(titles));
  return items.map((itemId, rank) =>
    html(
      "li",
      { "data-key": itemId },
      html(
        "span",
        { class: "name" },
        html("bdi", {}, titlesById.get(itemId) ?? itemId),
        html("small", {}, titlesById.has(itemId) ? itemId : ""),
        kind === "user" && because[rank]
          ? html("p", { class: "note" }, "because you liked ", html("bdi", {}, titlesById.get(because[rank]) ?? because[rank]))
          : [],
      ),
      html("span", { class: "reason", "data-reason": reasons[rank] }, reasons[rank]),
    ),
  );
}

/** `now` is the web server's Unix time in seconds. */
export function renderList(now) {
  if (!loadedList && !errorMessage) return;
  const errorText = `The ${loadedList ? "refresh" : "lookup"} failed. ${errorMessage}`;
  const error = errorMessage ? html("span", { class: "error" }, errorText) : [];
  renderInto("list-caption", loadedList ? createCaption(loadedList, now) : [], error);
  renderInto("list", loadedList ? createItems(loadedList) : []);
  renderInto("reasons", loadedList ? createReasonLegend(loadedList) : []);
  if (isScrollPending && !document.querySelector("main").hidden) {
    isScrollPending = false;
    getElement("lookup").scrollIntoView({ block: "nearest" });
  }
}
