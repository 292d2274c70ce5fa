// The list of proposals, and the page on which one is reviewed.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, loadStylesheet, renderIfChanged } from "../core/dom.js";
import { formatCount, formatSentence, getCurrentMinute } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import {
	renderBadge,
	renderBanner,
	renderDiff,
	renderEmptyState,
	renderErrorBanner,
	renderLinkRow,
	renderPage,
	renderProfileLinks,
	renderTime,
} from "../widgets/components.js";
import { createSmallButton } from "../widgets/dialogs.js";
import { renderResolvedDiff } from "../widgets/resolved-diff.js";
import { renderForgeDetails } from "./forge-status.js";
import { applyProposal, isRevisable, openRejectDialog, reviseChange, withdrawProposal } from "./proposal-actions.js";
import { createProposalEvals } from "./proposal-evals.js";
import { canUpdate, listOpenProposals } from "./queries.js";

const PAGE_SIZE = 50;
const MAX_AFFECTED_LINKS = 60;
const STATE_TONES = { open: "info", applied: "success", merged: "success", rejected: "error", withdrawn: "" };
const ORIGIN_MESSAGES = {
	conflict: "This change was saved, but it conflicts with a commit on the forge, so it is no longer served.",
	protected: "This change was saved, but the forge's branch is protected, so it is not served until it is merged.",
};

loadStylesheet("ui/css/proposals.css");

/** @param {Route} route @param {AbortSignal} abortSignal @returns {Page} */
export const createProposalsPage = (route, abortSignal) =>
	route.id ? createReviewPage(route.id, abortSignal) : createListPage(abortSignal);

/** @param {Proposal} proposal */
function renderStateBadges({ state, sent_back, is_active_rollback, pushed }) {
	const isOpen = state === "open";
	return [
		renderBadge(state[0].toUpperCase() + state.slice(1), STATE_TONES[state]),
		isOpen && sent_back && renderBadge("Sent back", "warning"),
		is_active_rollback && renderBadge("In force", "warning"),
		isOpen && catalog.access.forge && !pushed && renderBadge("Not pushed", "warning"),
	];
}

/** @param {Proposal} proposal */
function renderRow(proposal) {
	const { id, title, author, files, updated_at } = proposal;
	return renderLinkRow({
		href: buildHref("proposals", id),
		title,
		subtitle: `${author.id} · ${files.length === 1 ? files[0].path : formatCount(files.length, "file")}`,
		timestamp: updated_at,
		badges: renderStateBadges(proposal),
	});
}

/** @param {ProposalListing} listing @param {string} state */
function renderListing({ proposals, next }, state) {
	const text = "A proposal is a change that is not served until someone applies or merges it.";
	const isOpen = state === "open";
	return [
		proposals.length
			? h("ul", { class: "table", "aria-label": "Proposals" }, proposals.map(renderRow))
			: renderEmptyState("review", isOpen ? "No open proposals" : "No proposals", text),
		h(
			"div",
			"row",
			next && h("a", { class: "button", href: `#/proposals?${new URLSearchParams({ state, after: next })}` }, "Older"),
			h(
				"a",
				{ class: "button ghost", href: isOpen ? "#/proposals?state=all" : "#/proposals" },
				isOpen ? "Show closed ones too" : "Show only open ones",
			),
		),
	];
}

/** @param {AbortSignal} abortSignal @returns {Page} */
function createListPage(abortSignal) {
	const body = h("div", "stack proposal");

	async function loadProposals() {
		const { query } = getCurrentRoute();
		const state = query.get("state") === "all" ? "all" : "open";
		/** @type {[ProposalListing, ForgeStatus | false]} */
		const [listing, status] = await Promise.all([
			getJson(["proposals"], { state, after: query.get("after"), limit: PAGE_SIZE }),
			catalog.access.forge && getJson(["forge"]),
		]);
		const inputs = [listing, state, status && { ...status, synced_at: null }, getCurrentMinute()];
		renderIfChanged(body, inputs, () => [status && renderForgeDetails(status), renderListing(listing, state)]);
	}

	const reload = watchDependencies(["refs"], loadProposals, {
		abortSignal,
		onError: (error) => renderErrorBanner(body, error),
	});
	return { element: renderPage("Proposals", "Changes that wait for a review.", body), show: reload };
}

/** @param {ProposalReview} review */
function renderNotices({ state, origin, is_active_rollback, conflicts, sent_back, closed_by, reason, files }) {
	if (state !== "open") {
		return renderBanner("info", [`${state[0].toUpperCase()}${state.slice(1)} by ${closed_by}. `, reason]);
	}
	const notices = [];
	if (is_active_rollback) {
		const message = "The forge's branch is protected. The server serves this rollback anyway, until it is merged.";
		notices.push(renderBanner("warning", message));
	} else if (origin !== "proposed") {
		notices.push(renderBanner("warning", ORIGIN_MESSAGES[origin]));
	}
	if (conflicts.length && files.every(({ kind }) => kind)) {
		const label = h("strong", {}, sent_back ? "Sent back to its author. " : "It cannot be applied. ");
		notices.push(renderBanner("warning", [label, conflicts.map(formatSentence).join(" ")]));
	}
	return notices;
}

/** @param {ProposalReview} review */
function renderActions(review) {
	const { state, is_active_rollback, forge_url, files, conflicts, sent_back } = review;
	if (state !== "open") return null;
	const canClose = catalog.access.write && !is_active_rollback;
	const canApply = canClose && files.every(({ kind }) => kind) && !(conflicts.length && sent_back);
	const linkAttributes = { class: "button", href: forge_url, target: "_blank", rel: "noopener noreferrer" };
	const row = h(
		"div",
		"row proposal-actions",
		canApply && createButton("Apply", () => applyProposal(review), { class: "button primary" }),
		canClose && createButton("Reject", () => openRejectDialog(review)),
		/^https?:\/\//.test(forge_url ?? "") && h("a", linkAttributes, "Open a pull request"),
		canUpdate(review) && createButton("Withdraw", () => withdrawProposal(review), { class: "button ghost" }),
	);
	return row.hasChildNodes() && row;
}

/** @param {ProposalReview} review @param {ProposalChange} change */
function renderFile(review, change) {
	const path = h("code", {}, change.path);
	if (!change.kind) return h("p", {}, path);
	const isRevisableHere = canUpdate(review) && isRevisable(change);
	const note = [change.base_content === null && " (new)", change.content === null && " (deleted)"];
	const details = h(
		"details",
		{ class: "grow", open: !review.diff.length || change.kind === "evals" },
		h("summary", {}, path, note),
		renderDiff(change.diff),
	);
	return h("div", "row", details, isRevisableHere && createSmallButton("Revise", () => reviseChange(review, change)));
}

/** @param {string} title @param {Child} content */
const renderSection = (title, content) =>
	h("section", { class: "stack", "aria-label": title }, h("h2", {}, title), content);

/** @param {ProposalReview} review @param {HTMLElement} evalsElement */
function renderReview(review, evalsElement) {
	const { author, branch, state, updated_at, affected, diff, changes } = review;
	const summary = h(
		"p",
		"row proposal-summary",
		renderStateBadges(review),
		h("span", {}, author.name, author.name !== author.id && ` (${author.id})`),
		h("span", "muted", renderTime(updated_at)),
		state === "open" && h("code", "muted", branch),
	);
	const reach = affected.length
		? h("p", {}, `${formatCount(affected.length, "profile")}: `, renderProfileLinks(affected, MAX_AFFECTED_LINKS))
		: h("p", "muted", "No profile's working version.");
	return [
		h("div", "stack", summary, renderNotices(review), renderActions(review)),
		renderSection("Whom it reaches", reach),
		renderSection("What agents would get", renderResolvedDiff(diff)),
		renderSection("Evals", evalsElement),
		renderSection(
			"Files",
			changes.map((change) => renderFile(review, change)),
		),
	];
}

/** @param {string} id @param {AbortSignal} abortSignal @returns {Page} */
function createReviewPage(id, abortSignal) {
	const body = h("div", "stack proposal", h("p", "muted", "Comparing the profiles…"));
	const element = renderPage("Proposal", h("a", { href: "#/proposals" }, "All proposals"), body);
	const evalsContainer = h("div");
	let loadedSignature = "";
	element.classList.add("proposal-page");

	async function loadReview() {
		// A review resolves every profile, so it is fetched only if the cheaper listing or the files have changed.
		const summary = (await listOpenProposals()).find((proposal) => proposal.id === id);
		const signature = JSON.stringify([summary, catalog.cursor, catalog.access]);
		if (signature === loadedSignature) return;
		/** @type {ProposalReview} */
		const review = await getJson(["proposals", id]);
		loadedSignature = signature;
		element.querySelector("h1")?.replaceChildren(review.title);
		if (!abortSignal.aborted) document.title = `${review.title} · Agent Directory`;
		const evalInputs = [review.commit, review.state, review.evals, catalog.access.run];
		renderIfChanged(evalsContainer, evalInputs, () => createProposalEvals(review, abortSignal));
		renderIfChanged(body, [review, catalog.access], () => renderReview(review, evalsContainer));
	}

	/** @param {unknown} error */
	function onError(error) {
		loadedSignature = "";
		renderErrorBanner(body, error);
	}
	return { element, show: watchDependencies(["refs", "files"], loadReview, { abortSignal, onError }) };
}
