// The audit log. Its filter and page are in the URL, so Back and a reload keep them.

import { getJson } from "../core/api.js";
import { h, renderIfChanged } from "../core/dom.js";
import { abbreviateHash, formatCount, getCurrentMinute } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { renderBadge, renderEmptyState, renderErrorBanner, renderPage, renderTime } from "../widgets/components.js";

const PAGE_SIZE = 50;
const MAX_LISTED_CHANGES = 5;
const OUTCOME_TONES = { denied: "error", failed: "warning" };

/** @param {Record<string, string | null | undefined>} parameters */
function buildAuditHref(parameters) {
	const query = new URLSearchParams();
	for (const [name, value] of Object.entries(parameters)) {
		if (value) query.set(name, value);
	}
	return buildHref("audit") + (query.size ? `?${query}` : "");
}

/** @param {string | null} revision */
const renderRevision = (revision) => (revision ? h("code", { title: revision }, abbreviateHash(revision)) : "none");

/** @param {AuditChange} change */
function renderChange({ kind, id, before, after }) {
	return h("small", "muted", `${kind}/${id}: `, renderRevision(before), " → ", renderRevision(after));
}

/** @param {AuditRecord} record */
function renderDetails({ changes, details, outcome }) {
	const lines = changes.slice(0, MAX_LISTED_CHANGES).map(renderChange);
	if (changes.length > MAX_LISTED_CHANGES) {
		lines.push(h("small", "muted", `and ${formatCount(changes.length - MAX_LISTED_CHANGES, "more file")}`));
	}
	if (!changes.length || outcome !== "ok") {
		const descriptions = Object.entries(details).map(([name, value]) => `${name}: ${value}`);
		lines.push(h("small", "muted", descriptions.join(" · ")));
	}
	return lines;
}

/** @param {AuditRecord} record */
function renderRecord(record) {
	const { principal, name, action, outcome, time } = record;
	const title = h(
		"span",
		"row audit-title",
		h("strong", {}, action.replaceAll("_", " ")),
		outcome !== "ok" && renderBadge(outcome, OUTCOME_TONES[outcome]),
		h("a", { href: buildAuditHref({ principal }), title: "Show only this principal" }, principal),
		name !== principal && h("span", "muted", name),
	);
	const description = h("span", "grow", title, renderDetails(record));
	return h("li", {}, h("div", "row", description, h("small", "muted", renderTime(time))));
}

/** @param {AuditListing} listing @param {URLSearchParams} query */
function renderListing({ records, next }, query) {
	const principal = query.get("principal");
	const filter = h("p", {}, "Only ", h("strong", {}, principal), ". ", h("a", { href: "#/audit" }, "Show everyone"));
	const pager = h(
		"nav",
		{ class: "row", "aria-label": "Pages of records" },
		query.has("after") && h("a", { class: "button", href: buildAuditHref({ principal }) }, "Newest"),
		next && h("a", { class: "button", href: buildAuditHref({ principal, after: next }) }, "Older"),
	);
	const emptyState = renderEmptyState("clock", "No records", "Writes, runs and denied requests appear here.");
	return [
		principal && filter,
		records.length ? h("ul", "table audit-records", records.map(renderRecord)) : emptyState,
		pager.hasChildNodes() && pager,
	];
}

/** @param {AbortSignal} abortSignal @returns {Page} */
export function createAuditPage(abortSignal) {
	const body = h("div", "stack");

	async function loadRecords() {
		const { query } = getCurrentRoute();
		const request = { principal: query.get("principal"), after: query.get("after"), limit: PAGE_SIZE };
		/** @type {AuditListing} */
		const listing = await getJson(["audit"], request);
		renderIfChanged(body, [listing, String(query), getCurrentMinute()], () => renderListing(listing, query));
	}

	const reload = watchDependencies(["audit"], loadRecords, {
		abortSignal,
		onError: (error) => renderErrorBanner(body, error),
	});
	const subtitle = "Each write, promotion, run, token change and denied request, newest first.";
	return { element: renderPage("Audit log", subtitle, body), show: reload };
}
