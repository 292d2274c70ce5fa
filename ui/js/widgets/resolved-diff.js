// The differences between two versions of resolved profiles, as `directory diff` reports them.

import { h, loadStylesheet } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { renderBadge, renderDiff } from "./components.js";
import { renderInBatches } from "./long-list.js";

const BATCH_SIZE = 20;
const MAX_EXPANDED_ENTRIES = 5;
const MAX_LISTED_IDS = 6;

loadStylesheet("ui/css/resolved-diff.css");

/** Format the first few of `ids`, then a count of the rest. @param {string[]} ids */
export function formatIdList(ids) {
	const text = ids.slice(0, MAX_LISTED_IDS).join(", ");
	const omittedCount = ids.length - MAX_LISTED_IDS;
	return omittedCount > 0 ? `${text} and ${omittedCount.toLocaleString("en")} more` : text;
}

/** @param {DiffEntry} entry @param {boolean} isExpanded */
function renderEntry({ kind, attention, summary, profiles, reaches, diff }, isExpanded) {
	const title = h(
		"span",
		"diff-entry-title",
		renderBadge(kind, attention ? "warning" : ""),
		" ",
		profiles.length > 0 && [h("strong", {}, formatIdList(profiles)), ": "],
		summary,
		reaches.length > 0 &&
			h("small", "muted", `Reaches ${formatCount(reaches.length, "descendant")}: ${formatIdList(reaches)}`),
	);
	if (!diff) return h("li", {}, title);
	const details = h("details", { open: isExpanded, ontoggle: renderLines }, h("summary", {}, title));
	function renderLines() {
		if (details.open && details.childElementCount === 1) details.append(renderDiff(diff ?? ""));
	}
	renderLines();
	return h("li", {}, details);
}

/**
 * Render `entries` in their order, which has those that need attention first.
 * @param {DiffEntry[]} entries @param {string} [emptyText] shown if there are no entries
 */
export function renderResolvedDiff(entries, emptyText = "No agent gets anything different.") {
	if (!entries.length) return h("p", "muted", emptyText);
	const expandedEntries = new Set(entries.filter(({ diff }) => diff).slice(0, MAX_EXPANDED_ENTRIES));
	const list = h("ul", { "aria-label": "Resolved differences" });
	const content = renderInBatches(list, entries, (entry) => renderEntry(entry, expandedEntries.has(entry)), BATCH_SIZE);
	return h("div", "stack resolved-diff", content);
}
