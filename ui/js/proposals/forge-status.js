// What a server that follows a forge has not pushed yet.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h, renderIfChanged } from "../core/dom.js";
import { abbreviateHash, formatCount, formatSentence } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { renderBanner, renderTime } from "../widgets/components.js";

const MAX_LISTED_COMMITS = 50;
const SLOW_PUSH_MS = 10_000;

/** @param {ForgeStatus} status */
function describeWaiting({ remote, unpushed_commits, unpushed_proposals }) {
	const counts = [
		unpushed_commits.length > 0 && formatCount(unpushed_commits.length, "commit"),
		unpushed_proposals.length > 0 && formatCount(unpushed_proposals.length, "proposal"),
	].filter(Boolean);
	return counts.length ? `Waiting to be pushed to ${remote}: ${counts.join(" and ")}.` : "";
}

/** Return whether a commit has waited long, as it does while the forge accepts a connection and never responds. @param {ForgeStatus | null} status */
const isPushSlow = (status) =>
	Boolean(status?.unpushed_commits.some(({ committed_at }) => Date.now() - Date.parse(committed_at) > SLOW_PUSH_MS));

/** Render the notice above every page. A push that is merely in progress gets none. @param {ForgeStatus} status */
function renderNotice(status) {
	const { remote, error, diverted_proposals } = status;
	const messages = [];
	if (error || isPushSlow(status)) {
		messages.push(describeWaiting(status) || `The server cannot follow ${remote}, so it may be out of date.`);
	}
	if (diverted_proposals.length) {
		const count = formatCount(diverted_proposals.length, "saved change");
		messages.push(`${count} could not be pushed. Each is kept as a proposal.`);
	}
	const link = h("a", { class: "button small", href: "#/proposals" }, "Details");
	return messages.length > 0 && renderBanner("warning", messages.join(" "), link);
}

/** Keep the notice in `element` current for as long as the editor is open. @param {HTMLElement} element */
export function watchForgeStatus(element) {
	async function loadStatus() {
		const { read, forge } = catalog.access;
		/** @type {ForgeStatus | null} */
		const status = read && forge ? await getJson(["forge"]) : null;
		renderIfChanged(
			element,
			[status && { ...status, synced_at: null }, isPushSlow(status)],
			() => status && renderNotice(status),
		);
	}
	// If the request fails, the top banner reports the outage, and the last notice stays.
	watchDependencies(["refs"], loadStatus, { onError: () => null })();
}

/** Render the unpushed commits and the cause, for the Proposals page. @param {ForgeStatus} status */
export function renderForgeDetails(status) {
	const waiting = describeWaiting(status);
	if (!waiting && !status.error) return h("p", "muted", `Everything is pushed to ${status.remote}/${status.branch}.`);
	const rows = status.unpushed_commits.slice(-MAX_LISTED_COMMITS).map(({ commit, subject, author, committed_at }) => {
		const text = h(
			"span",
			"grow",
			h("strong", {}, subject),
			h("small", "muted", `${author} · ${abbreviateHash(commit)}`),
		);
		return h("li", {}, h("div", "row", text, h("small", "muted", renderTime(committed_at))));
	});
	return h(
		"section",
		{ class: "stack", "aria-label": "Not pushed yet" },
		h("h2", {}, "Not pushed yet"),
		waiting && h("p", {}, waiting, rows.length > 0 && " The server already serves these commits."),
		status.error && renderBanner("error", formatSentence(status.error)),
		rows.length > 0 && h("ul", "table", rows),
	);
}
