// Renders /openapi.json, with a form for each route that sends a request.

import { fetchJson, getToken, INVALID_TOKEN_MESSAGE, isValidToken, parseJson, sendRequest, setToken } from "./api.js";
import { createRow, createTable, getElement, html, renderInto } from "./dom.js";

const createCode = (text) => html("code", {}, text);
const createDescription = (markdown) =>
  html("span", {}, markdown.split("`").map((text, index) => (index % 2 ? createCode(text) : text)));

function encodePathSegment(value) {
  if (value === "." || value === "..") {
    throw new Error(`A browser removes “${value}” from a path. Use the route that has the ID in the query.`);
  }
  return encodeURIComponent(value);
}

function buildUrl(pathTemplate, values) {
  const path = pathTemplate.replace(/{(\w+)}/g, (_, name) => encodePathSegment(values.get(name)));
  const query = new URLSearchParams([...values].filter(([name, value]) => value && !pathTemplate.includes(`{${name}}`)));
  return query.size ? `${path}?${query}` : path;
}

/** Sends the request that `form` describes, and returns it and its response as text. */
async function submitRequest(pathTemplate, form) {
  const url = buildUrl(pathTemplate, new FormData(form));
  const { status, statusText, body } = await sendRequest(`.${url}`);
  return `GET ${url}\n${status} ${statusText}\n\n${JSON.stringify(parseJson(body), null, 2) ?? body}`;
}

/** A parameter that may be repeated has a button that adds another input. */
function createParameterRow({ name, description, required, schema }) {
  const createInput = (label) => html("input", { name, "aria-label": label, ...(required && { required }) });
  const inputs = html("div", {}, createInput(name));
  const cell = html("div", {}, inputs);
  if (schema.type === "array") {
    const button = html("button", { type: "button" }, "Add a value");
    button.addEventListener("click", () => inputs.append(html("div", {}, createInput(`${name} ${inputs.children.length + 1}`))));
    cell.append(button);
  }
  return createRow("td", [createCode(name), createDescription(description), cell]);
}

function createRouteForm([pathTemplate, { get: operation }]) {
  const responseRows = Object.entries(operation.responses).map(([status, { description }]) =>
    createRow("td", [createCode(status), createDescription(description)]),
  );
  const output = html("pre");
  const form = html(
    "form",
    { class: "card" },
    html("h2", {}, html("span", { class: "pill success" }, "GET"), createCode(pathTemplate)),
    html("p", {}, createDescription(operation.description)),
    operation.parameters ? createTable(["parameter", "", ""], operation.parameters.map(createParameterRow)) : [],
    createTable(["status", ""], responseRows),
    html("button", {}, "Try it"),
    output,
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    output.textContent = await submitRequest(pathTemplate, form).catch((error) => error.message);
  });
  return form;
}

function createSchemaSection([name, { properties }]) {
  const rows = Object.entries(properties).map(([field, { description }]) =>
    createRow("td", [createCode(field), createDescription(description)]),
  );
  return html("section", { class: "card" }, html("h2", {}, name), createTable(["field", ""], rows));
}

function renderTokenError() {
  renderInto("token-error", !getToken() || isValidToken(getToken()) ? [] : INVALID_TOKEN_MESSAGE);
}

function renderDocument({ paths, components, security }) {
  getElement("routes").append(
    ...Object.entries(paths).map(createRouteForm),
    ...Object.entries(components.schemas).map(createSchemaSection),
  );
  getElement("sign-in").hidden = !security;
}

getElement("token").value = getToken();
getElement("token").addEventListener("input", ({ target }) => {
  setToken(target.value);
  renderTokenError();
});
renderTokenError();
fetchJson("openapi.json").then(renderDocument, (error) => renderInto("routes", html("p", { class: "error" }, error.message)));
