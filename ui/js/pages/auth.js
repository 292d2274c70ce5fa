// Token entry, the signed-in principal, and the messages for a page that cannot read, write or reach the server.

import { bearerToken, hasErrorCode, sendRequest, setToken } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h } from "../core/dom.js";
import { formatError } from "../core/format.js";
import { decodeComponent } from "../core/routes.js";
import { renderBadge, renderBanner, renderEmptyState } from "../widgets/components.js";
import { createSmallButton, openDialog, showErrorToast } from "../widgets/dialogs.js";

const TOKEN_PARAMETER = /[#&]token=([^&]*)/;
const RETRY_DELAY_MS = 2000;
const SCOPE_DESCRIPTIONS = {
	read: "You can read profiles and their history",
	propose: "You can propose changes for review",
	write: "You can save changes, and read the audit log",
	release: "You can promote and roll back releases",
	run: "You can run tasks",
};

const isNamedPrincipal = () => catalog.access.role === "token" || catalog.access.role === "oidc";

/** Return whether a proxy supplies the token. It would replace one that the user entered. */
export const isSignedInByProxy = () => catalog.access.role === "oidc" && !bearerToken;

/** Render who is signed in and their scopes, or return null on a server that has only the operator. */
export function renderIdentity() {
	const { access } = catalog;
	if (!access.principal || !access.shared) return null;
	const { name, email } = access.principal;
	const scopes = /** @type {(keyof typeof SCOPE_DESCRIPTIONS)[]} */ (Object.keys(SCOPE_DESCRIPTIONS));
	const badges = scopes
		.filter((scope) => access[scope])
		.map((scope) => h("span", { title: SCOPE_DESCRIPTIONS[scope] }, renderBadge(scope)));
	return h(
		"section",
		{ class: "identity", "aria-label": "Signed in" },
		h("strong", { title: name }, name),
		email && email !== name && h("small", { class: "muted", title: email }, email),
		h("div", "row", badges),
	);
}

/** @param {string} scope */
const describeMissingScope = (scope) => `You do not have the ${scope} scope. The server's operator can grant it.`;

/** @param {string} token */
async function isValidToken(token) {
	/** @type {Access} */
	const access = await sendRequest("GET", ["access"], {}, token);
	return access.role !== "guest";
}

/** Remove the token from the URL, so that it is not bookmarked or shared, and return it or null. */
export function extractUrlToken() {
	const match = TOKEN_PARAMETER.exec(location.hash);
	if (!match) return null;
	history.replaceState(null, "", location.pathname + location.search + location.hash.replace(TOKEN_PARAMETER, ""));
	return decodeComponent(match[1]);
}

/** Store `token`, unless the server rejects it and another token is stored. @param {string} token */
export async function applyUrlToken(token) {
	try {
		if (!bearerToken || bearerToken === token || (await isValidToken(token))) setToken(token);
		else showErrorToast("The token in this link is not valid. This browser keeps its current token.");
	} catch {
		setTimeout(() => applyUrlToken(token), RETRY_DELAY_MS);
	}
	await catalog.reconnect();
}

/** @param {string} token an empty string signs out */
async function switchToken(token) {
	if (token && !(await isValidToken(token))) throw new Error("This token is not valid.");
	setToken(token);
	await catalog.reconnect();
}

export function openTokenDialog() {
	const input = h("input", { type: "password", autocomplete: "off" });

	/** Use the input's text, which is either a token or a link that contains one. */
	async function submitToken() {
		const linkToken = decodeComponent(TOKEN_PARAMETER.exec(input.value)?.[1] ?? "");
		const token = linkToken || input.value.trim();
		if (token) await switchToken(token);
	}

	const helpText = h(
		"p",
		"muted",
		h("code", {}, "directory serve"),
		" prints a link with the token in it. Paste the link, or a token from the server's operator. This browser stores it.",
	);
	const actions = [{ label: "Use token", tone: "primary", run: submitToken }];
	if (bearerToken) actions.unshift({ label: "Sign out", tone: "", run: () => switchToken("") });
	openDialog("Access token", [helpText, h("label", "field", h("span", "label", "Token"), input)], actions);
}

function describeMissingWriteAccess() {
	if (isNamedPrincipal()) return describeMissingScope("write");
	if (catalog.access.role === "reader") return "Your token is read-only.";
	if (bearerToken) return "Your token is not valid.";
	return "Editing needs the token from the link that the server prints.";
}

/** Render the banner above every page, or return null if the server is reachable and writable. */
export function renderAccessBanner() {
	const { access, refreshError } = catalog;
	if (hasErrorCode(refreshError, "offline")) {
		return renderBanner("warning", [
			h("strong", {}, "Offline. "),
			"Your drafts are kept in this browser, and the editor reconnects by itself.",
		]);
	}
	if (refreshError) return renderBanner("error", formatError(refreshError));
	if (access.propose || !access.read) return null;
	if (access.read_only && access.run) {
		return renderBanner("warning", [
			h("strong", {}, "Editing is off, and runs are on. "),
			"This server is read-only, but a run that you start can write files and run commands on its machine.",
		]);
	}
	if (access.release) {
		const message = "You can promote and roll back, but not edit profiles.";
		return renderBanner("info", [h("strong", {}, "Releases only. "), message]);
	}
	const label = h("strong", {}, "View only. ");
	if (access.read_only) {
		return renderBanner("info", [label, "This server is read-only. Make changes where its files come from."]);
	}
	const tokenButton = !isSignedInByProxy() && createSmallButton("Enter token", openTokenDialog);
	return renderBanner("info", [label, describeMissingWriteAccess()], tokenButton);
}

/** @param {string} subject what cannot be read without a token, in the plural */
export function renderTokenBanner(subject) {
	return renderBanner("info", `${subject} need a token.`, createSmallButton("Enter token", openTokenDialog));
}

const createTokenButton = () => createButton("Enter token", openTokenDialog, { class: "button primary" });

/** Explain why runs and harnesses cannot be shown. */
export function renderRunsUnavailable() {
	const command = h("code", {}, "directory serve --allow-runs");
	if (catalog.access.role === "writer") {
		return renderEmptyState("play", "Runs are off on this server", ["To turn them on, restart it as ", command, "."]);
	}
	const message = ["They also need a server that was started as ", command, "."];
	if (isNamedPrincipal()) return renderEmptyState("key", "Runs need the run scope", message);
	return renderEmptyState("key", "Runs need the write token", message, createTokenButton());
}

/** Explain why the audit log cannot be shown. */
export function renderAuditUnavailable() {
	const title = "The audit log needs write access";
	if (isNamedPrincipal()) return renderEmptyState("key", title, describeMissingScope("write"));
	return renderEmptyState("key", title, "Enter a token that can write.", createTokenButton());
}

/** Create the page for a client without read access. It is empty during an outage. @returns {Page} */
export function createLockedPage() {
	if (catalog.refreshError) return { element: h("div", "page") };
	const { principal } = catalog.access;
	if (principal) {
		const explanation = `You are signed in as ${principal.id}. ${describeMissingScope("read")}`;
		return { element: h("div", "page", renderEmptyState("key", "You have no access to this directory", explanation)) };
	}
	const message = bearerToken
		? "Your token is not valid."
		: "Open the link that the server printed, or enter the token.";
	const emptyState = renderEmptyState("key", "This directory needs a token", message, createTokenButton());
	return { element: h("div", "page", emptyState) };
}
