// Small stateless components that several pages use.

import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged } from "../core/dom.js";
import { formatError, formatRelativeTime, LAYER_LABELS } from "../core/format.js";
import { buildHref } from "../core/routes.js";
import { hasIcon, renderIcon } from "./icons.js";

const STATUS_BADGES = {
	invalid: { label: "Invalid", tone: "error" },
	broken: { label: "Broken", tone: "error" },
	warning: { label: "Warning", tone: "warning" },
};
const WORD_INITIAL = /(?<![\p{L}\p{N}\p{M}])[\p{L}\p{N}]/gu;

/** @param {ResourceSummary} summary */
export const needsRepair = (summary) => summary.trouble === "invalid" || summary.trouble === "broken";

/**
 * Return whether lists hide `summary`. A hidden profile is listed if it needs repair.
 * @param {ResourceSummary} summary
 */
export const isHiddenInLists = (summary) => Boolean(summary.hidden) && !needsRepair(summary);

/** @param {string} name */
function getInitials(name) {
	const letters = name.match(WORD_INITIAL) ?? ["+"];
	return letters.slice(0, 2).join("").toUpperCase();
}

/** Render the logo, or else the icon, or else the initials. @param {Appearance} appearance @param {Kind} [kind] */
export function renderAvatar({ name, logo, icon, color }, kind = "agents") {
	const iconName = kind === "agents" ? icon : "text";
	const attributes = { class: "avatar", "data-color": color, "aria-hidden": "true" };
	if (logo) return h("span", attributes, logo);
	if (iconName && hasIcon(iconName)) return h("span", attributes, renderIcon(iconName));
	return h("span", attributes, h("small", {}, getInitials(name)));
}

/** @param {string} text @param {string} [tone] success, warning, error or info */
export const renderBadge = (text, tone = "") => h("span", `badge ${tone}`, text);

/** @param {ResourceSummary} summary */
function describeOrigin({ layer, shadows, bundle }) {
	if (bundle) return bundle;
	if (layer !== "project") return LAYER_LABELS[layer];
	return shadows ? `${LAYER_LABELS[shadows]} copy` : null;
}

/** Render the badges for a file's status and layer. @param {ResourceSummary} summary */
export function renderBadges(summary) {
	const status = summary.trouble && STATUS_BADGES[summary.trouble];
	const origin = describeOrigin(summary);
	return [status && renderBadge(status.label, status.tone), origin && renderBadge(origin)];
}

/** @param {string} tone info, warning or error @param {Child} message @param {Child[]} actions */
export function renderBanner(tone, message, ...actions) {
	const icon = renderIcon(tone === "info" ? "info" : "alert");
	const actionRow = actions.some(Boolean) && h("div", "row", actions);
	return h("div", `row banner ${tone}`, icon, h("p", {}, message), actionRow);
}

/** @param {string} iconName @param {string} title @param {Child} text @param {Child[]} actions */
export function renderEmptyState(iconName, title, text, ...actions) {
	return h("div", "empty", renderIcon(iconName), h("h2", {}, title), h("p", {}, text), h("div", "row", actions));
}

/** @param {string} iconName @param {string} label @param {(event: MouseEvent) => unknown} onClick */
export function createIconButton(iconName, label, onClick) {
	return createButton(renderIcon(iconName), onClick, {
		class: "button ghost square",
		"aria-label": label,
		title: label,
	});
}

/** @param {string} timestamp */
export function renderTime(timestamp) {
	return h("time", { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, formatRelativeTime(timestamp));
}

/** @param {string} id */
export const renderProfileLink = (id) => h("a", { href: buildHref("agents", id) }, catalog.getProfileName(id));

/**
 * Render up to `maxLinks` comma-separated links, then a count of the rest.
 * @param {string[]} ids
 * @param {number} [maxLinks]
 */
export function renderProfileLinks(ids, maxLinks = 3) {
	const links = ids.slice(0, maxLinks).map((id, index) => [index > 0 && ", ", renderProfileLink(id)]);
	const omittedCount = ids.length - maxLinks;
	return [links, omittedCount > 0 && ` and ${omittedCount.toLocaleString("en")} more`];
}

/** Render the layout of any page but the editor. @param {string} title @param {Child} subtitle @param {Child} body */
export function renderPage(title, subtitle, body) {
	const heading = h("div", "grow", h("h1", {}, title), h("p", "muted", subtitle));
	return h("div", "page", h("header", "row page-header", renderBackLink(), heading), h("div", "page-body", body));
}

/**
 * Render a table row that is a link.
 * @param {{href: string, title: string, subtitle: string, timestamp: string, avatar?: Child, badges?: Child}} row
 */
export function renderLinkRow({ href, title, subtitle, timestamp, avatar, badges }) {
	const text = h("span", "grow", h("strong", {}, title), h("small", "muted", subtitle));
	const time = h("small", "muted", renderTime(timestamp));
	return h("li", {}, h("a", { class: "row", href }, avatar, text, badges, time));
}

export function renderBackLink() {
	const attributes = { href: "#/", class: "button ghost square narrow", "aria-label": "Back to the list" };
	return h("a", attributes, renderIcon("back"));
}

/** @param {string} line a line of a unified diff */
function renderDiffLine(line) {
	if (line.startsWith("@@")) {
		const lineNumber = Number(/\+(\d+)/.exec(line)?.[1]);
		return h("div", "hunk", `Line ${Math.max(lineNumber, 1)}`);
	}
	const content = [h("b", {}, line[0]), line.slice(1)];
	if (line.startsWith("+")) return h("ins", {}, content);
	if (line.startsWith("-")) return h("del", {}, content);
	return h("div", {}, content);
}

/** @param {string} diff a unified diff @param {string} [emptyText] shown if `diff` is empty */
export function renderDiff(diff, emptyText = "No difference.") {
	if (!diff) return h("p", "muted", emptyText);
	const lines = diff.trimEnd().split("\n").slice(2); // The first two lines are the file names.
	return h(
		"div",
		{ class: "diff", tabindex: 0, role: "group", "aria-label": "Differences" },
		lines.map(renderDiffLine),
	);
}

/** Replace the content of `container` with a banner for `error`. @param {Element} container @param {unknown} error */
export function renderErrorBanner(container, error) {
	const message = formatError(error);
	renderIfChanged(container, message, () => renderBanner("error", message));
}
