// The token is stored per tab and sent in a header, so it appears in no URL and no other site can send it.

const TOKEN_STORAGE_KEY = "thawrec-token";
const REQUEST_TIMEOUT_MS = 8000;

export const INVALID_TOKEN_MESSAGE = "A token contains only printable ASCII characters, and no spaces.";

export const getToken = () => sessionStorage.getItem(TOKEN_STORAGE_KEY) ?? "";
export const setToken = (token) => sessionStorage.setItem(TOKEN_STORAGE_KEY, token.trim());
export const isValidToken = (token) => /^[!-~]+$/.test(token);

/** A failed request, with a message for the user. `status` is undefined if there was no response. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Returns the status, the status text and the body text of a GET response. Throws `RequestError` if there is none. */
export async function sendRequest(url) {
  // `fetch` throws on a header outside Latin-1. Omitting an invalid token results in a 401 instead.
  const headers = isValidToken(getToken()) ? { Authorization: `Bearer ${getToken()}` } : {};
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    return { ok: response.ok, status: response.status, statusText: response.statusText, body: await response.text() };
  } catch (error) {
    const isTimeout = error.name === "TimeoutError";
    throw new RequestError(isTimeout ? "The web server timed out." : "The web server is unreachable.");
  }
}

/** Returns undefined if `text` is not JSON, such as the error page of a proxy. */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The `detail` of an error response is a string, or for 422 an array of validation errors. */
function formatDetail(detail) {
  if (Array.isArray(detail)) return detail.map(({ loc, msg }) => `${loc[1]}: ${msg}`).join("; ");
  return typeof detail === "string" ? detail : undefined;
}

/** Returns the JSON body of a successful GET response. Throws `RequestError` otherwise. */
export async function fetchJson(url) {
  const { ok, status, statusText, body } = await sendRequest(url);
  const content = parseJson(body);
  if (ok && content !== undefined) return content;
  const detail = formatDetail(content?.detail) ?? (ok ? "the body is not JSON" : statusText);
  throw new RequestError(`The web server returned HTTP ${status}${detail && `: ${detail}`}.`, status);
}
