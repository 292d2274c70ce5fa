// The log of one label, at #/releases/LABEL. Its filter and page are in the URL, so Back and a reload keep them.

import { getJson } from "../core/api.js";
import { h, renderIfChanged } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { renderBadge, renderEmptyState, renderErrorBanner, renderPage, renderTime } from "../widgets/components.js";
import { renderChanges } from "./release-changes.js";

const PAGE_SIZE = 25;
const OPERATION_LABELS = { promote: "Promoted", rollback: "Rolled back", remove: "Removed" };

/** @param {ReleaseStep} step */
function renderStep({ op, changes, source, undone, author, message, created_at }) {
	const percent = op === "promote" && changes.find(({ after }) => after?.percent)?.after?.percent;
	const title = h(
		"div",
		"row release-step-title",
		h("strong", {}, `${OPERATION_LABELS[op]} ${formatCount(changes.length, "agent")}`),
		source && h("span", "muted", "from ", h("code", {}, source)),
		percent ? renderBadge(`Canary ${percent}%`, "info") : null,
		undone && renderBadge("Undone", "warning"),
		h("small", "muted", `${author} · `, renderTime(created_at)),
	);
	return h("li", {}, h("div", "release-step", title, message && h("p", {}, message), renderChanges(changes, 4)));
}

/** @param {string} label @param {ReleaseLog} log @param {URLSearchParams} query */
function renderLog(label, { steps, next }, query) {
	const id = query.get("id");
	/** @param {string} text @param {string} [after] */
	function renderPageLink(text, after) {
		const pageQuery = new URLSearchParams({ ...(id && { id }), ...(after && { after }) });
		return h("a", { class: "button", href: `${buildHref("releases", label)}?${pageQuery}` }, text);
	}
	const links = [query.has("after") && renderPageLink("Newest"), next && renderPageLink("Older", next)];
	const allLink = h("a", { href: buildHref("releases", label) }, "Show all agents");
	return [
		id && h("p", {}, "Only ", h("strong", {}, id), ". ", allLink),
		steps.length
			? h("ol", { class: "table", "aria-label": "Steps" }, steps.map(renderStep))
			: renderEmptyState("clock", "No steps", `No step of ${label} has changed this agent.`),
		links.some(Boolean) && h("nav", { class: "row", "aria-label": "Pages of steps" }, links),
	];
}

/** @param {string} label @param {AbortSignal} abortSignal @returns {Page} */
export function createLogPage(label, abortSignal) {
	const body = h("div", "stack", h("p", "muted", "Loading the log…"));

	async function loadLog() {
		const { query } = getCurrentRoute();
		const request = { id: query.get("id"), after: query.get("after"), limit: PAGE_SIZE };
		/** @type {ReleaseLog} */
		const log = await getJson(["releases", label, "log"], request);
		renderIfChanged(body, [log, String(query)], () => renderLog(label, log, query));
	}

	const reload = watchDependencies(["files", "releases"], loadLog, {
		abortSignal,
		onError: (error) => renderErrorBanner(body, error),
	});
	const subtitle = ["Each step, newest first. ", h("a", { href: "#/releases" }, "All releases")];
	return { element: renderPage(`Log of ${label}`, subtitle, body), show: reload };
}
