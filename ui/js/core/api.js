// The HTTP client, and the bearer token that it sends.

import { formatSentence } from "./format.js";
import { readStorage, watchStorage, writeStorage } from "./storage.js";

const REQUEST_TIMEOUT_MS = 60_000;

/** @type {string} */
export let bearerToken = readStorage("token") ?? "";

/** Store `token` for all tabs. An empty string removes it. @param {string} token */
export function setToken(token) {
	bearerToken = token;
	writeStorage("token", token || null);
}

/** Adopt the token that another tab stores or removes, then call `listener`. @param {() => unknown} listener */
export function watchToken(listener) {
	watchStorage("token", () => {
		bearerToken = readStorage("token") ?? "";
		listener();
	});
}

/** A failed request. `code` is the server's error code, "offline" if it did not respond, or "proxy". */
export class ApiError extends Error {
	/** @param {string} code @param {string} message */
	constructor(code, message) {
		super(message);
		this.code = code;
	}
}

/** @param {unknown} error @param {string} code */
export const hasErrorCode = (error, code) => error instanceof ApiError && error.code === code;

/**
 * Return whether a request failed without a response from the server, so that it may have taken effect.
 * @param {unknown} error
 */
export const isUnconfirmed = (error) => hasErrorCode(error, "offline");

/**
 * Return the Authorization header for `token`. Header values are bytes, so the token is encoded as UTF-8.
 * @returns {Record<string, string>}
 */
export function buildAuthHeaders(token = bearerToken) {
	if (!token) return {};
	return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
}

/** Convert the server's JSON error. @param {ErrorDetail} body */
function createServerError({ code, message, detail, hint }) {
	if (!detail) return new ApiError(code, message);
	const sentences = hint ? [detail, hint] : [detail];
	return new ApiError(code, sentences.map(formatSentence).join(" "));
}

/** Describe a failure that has no JSON error from the server. @param {Response | null} response */
function createTransportError(response) {
	if (!response || response.ok) return new ApiError("offline", "The server did not respond.");
	const { status } = response;
	if (status >= 500) return new ApiError("offline", `The proxy could not reach the server (HTTP ${status}).`);
	if (status === 401)
		return new ApiError("proxy", "Your sign-in has expired. Reload the page to sign in again. Your drafts are kept.");
	const cause = status === 413 || status === 414 ? " as too large" : "";
	return new ApiError("proxy", `A proxy or the server rejected the request${cause} (HTTP ${status}).`);
}

/**
 * Send a request and return its JSON response, or throw an `ApiError`.
 * @param {string} method
 * @param {string[]} path the segments after /v1/
 * @param {Record<string, unknown>} [parameters] the query of a GET or DELETE, or else the JSON body
 * @param {string} [token] replaces the stored token
 * @param {number} [timeoutMs]
 * @returns {Promise<any>}
 */
export async function sendRequest(method, path, parameters = {}, token = bearerToken, timeoutMs = REQUEST_TIMEOUT_MS) {
	const url = new URL(`v1/${path.map(encodeURIComponent).join("/")}`, document.baseURI);
	let body = null;
	if (method === "GET" || method === "DELETE") {
		for (const [name, value] of Object.entries(parameters)) {
			if (value) url.searchParams.set(name, String(value));
		}
	} else {
		body = JSON.stringify(parameters);
	}
	const headers = { Accept: "application/json", "Content-Type": "application/json", ...buildAuthHeaders(token) };
	const signal = AbortSignal.timeout(timeoutMs);
	const response = await fetch(url, { method, headers, body, cache: "no-store", signal }).catch(() => null);
	const payload = await response?.json().catch(() => null);
	if (response?.ok && payload) return payload;
	if (payload?.error?.code) throw createServerError(payload.error);
	throw createTransportError(response);
}

/** @param {string[]} path @param {Record<string, unknown>} [query] */
export const getJson = (path, query) => sendRequest("GET", path, query);

/** @param {string[]} path @param {Record<string, unknown>} [body] */
export const postJson = (path, body) => sendRequest("POST", path, body);

/** A skill's id may contain slashes, so its routes differ by prefix. */
const SKILL_ROUTES = { source: "skill-sources", history: "skill-history", restore: "skill-history" };

/**
 * Return the path of the route `action` for the file `id`.
 * @param {Kind} kind @param {string} id @param {keyof typeof SKILL_ROUTES} action
 */
export const buildFilePath = (kind, id, action) =>
	kind === "skills" ? [SKILL_ROUTES[action], id] : [kind, id, action];

/**
 * Return the files of `kind` that exist only in history. A system prompt has no `id` field, so its name is used.
 * @param {Kind} kind
 * @returns {Promise<DeletedFile[]>}
 */
export async function listDeletedFiles(kind) {
	if (kind === "skills") return [];
	const { agents, prompts } = await getJson([kind], { deleted: true });
	return (agents ?? prompts).map((/** @type {Appearance} */ row) => ({ id: row.name, kind, ...row }));
}
