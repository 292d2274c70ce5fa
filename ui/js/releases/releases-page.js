// The Releases page: a card for each label, and a grid of agents by labels.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, loadStylesheet, reconcileChildren, renderIfChanged } from "../core/dom.js";
import { formatCount, formatError, formatSentence, getCurrentMinute } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { renderBadge, renderBanner, renderEmptyState, renderPage, renderTime } from "../widgets/components.js";
import { createDataGrid } from "../widgets/data-grid.js";
import { createSmallButton } from "../widgets/dialogs.js";
import { createPager } from "../widgets/long-list.js";
import { createRadioGroup } from "../widgets/radio-group.js";
import { createLogPage } from "./log-page.js";
import { findRelease, renderReleaseCell } from "./release-cell.js";
import { renderDigest } from "./release-changes.js";
import { openPromotionDialog, openRollbackDialog } from "./step-dialogs.js";

/** @import { GridCell } from "../widgets/data-grid.js" */

const AGENTS_PER_PAGE = 50;
const FIRST_LABEL = "production";
const FILTER_LABELS = { "": "All", unreleased: "Unreleased", canary: "Canaries" };

loadStylesheet("ui/css/releases.css");

/** @param {Route} route @param {AbortSignal} abortSignal @returns {Page} */
export function createReleasesPage({ id: label }, abortSignal) {
	return label ? createLogPage(label, abortSignal) : createOverviewPage(abortSignal);
}

/**
 * Return whether `agent` passes `filter`. It is unreleased if it is in no label, or differs from one that has it.
 * @param {AgentReleases} agent @param {string} filter
 */
function matchesFilter(agent, filter) {
	const releases = Object.values(agent.releases);
	if (filter === "canary") return releases.some(({ canary }) => canary);
	if (filter !== "unreleased") return true;
	return !releases.length || releases.some(({ status }) => status !== "current" && status !== "canary");
}

/**
 * Count the agents whose working files `label` lacks, and list its canaries' shares.
 * @param {AgentReleases[]} agents @param {string} label
 */
function summarizeLabel(agents, label) {
	const releases = agents.map((agent) => findRelease(agent, label));
	const shares = new Set(releases.map((release) => release?.percent ?? 0));
	shares.delete(0);
	return {
		changedCount: releases.filter((release) => release?.status === "changed").length,
		brokenCount: releases.filter((release) => release?.status === "broken" || release?.status === "deleted").length,
		missingCount: releases.filter((release) => !release).length,
		shares: [...shares].sort((a, b) => a - b),
	};
}

/**
 * @param {LabelRow} label @param {ReturnType<typeof summarizeLabel>} summary
 * @param {(label: string) => void} onPromote
 */
function renderLabelCard({ name, agent_count, updated_at, can_roll_back, error }, summary, onPromote) {
	const title = h("h2", {}, name);
	if (error) return [title, renderBanner("error", formatSentence(error))];
	const { changedCount, brokenCount, missingCount, shares } = summary;
	const canRelease = catalog.access.release;
	const rollbackButton = createSmallButton("Roll back", () => openRollbackDialog(name, []));
	rollbackButton.disabled = !can_roll_back;
	return [
		title,
		h("small", "muted", formatCount(agent_count, "agent"), updated_at && [" · moved ", renderTime(updated_at)]),
		h(
			"div",
			"row",
			changedCount > 0 && renderBadge(`${changedCount.toLocaleString("en")} changed`, "warning"),
			brokenCount > 0 && renderBadge(`${brokenCount.toLocaleString("en")} broken or deleted`, "error"),
			missingCount > 0 && renderBadge(`${missingCount.toLocaleString("en")} not released`),
			shares.length > 0 && renderBadge(`Canary ${shares.map((share) => `${share}%`).join(", ")}`, "info"),
			changedCount + brokenCount + missingCount + shares.length === 0 && renderBadge("Up to date", "success"),
		),
		h(
			"div",
			"row release-actions",
			createSmallButton(canRelease ? "Promote…" : "Show the diff", () => onPromote(name)),
			canRelease && rollbackButton,
			h("a", { class: "button small", href: buildHref("releases", name) }, "Log"),
		),
	];
}

/** @param {AbortSignal} abortSignal @returns {Page} */
function createOverviewPage(abortSignal) {
	/** @type {ReleaseListing | null} */
	let listing = null;
	/** @type {Set<string>} */
	const selectedIds = new Set();
	/** @type {Map<string, HTMLElement>} */
	const labelCards = new Map();
	let filter = "";

	const statusArea = h("div", "stack", h("p", "muted", "Loading the releases…"));
	const cardList = h("div", "label-cards");
	const emptyArea = h("div", "stack");
	const grid = createDataGrid("Agents by labels");
	const pager = createPager("agents", AGENTS_PER_PAGE, () => {
		updateGrid();
		grid.element.scrollTop = 0;
	});
	const searchInput = h("input", {
		type: "search",
		"aria-label": "Filter agents",
		oninput: () => applyFilters(filter),
	});
	searchInput.placeholder = "Filter agents";
	const filterGroup = createRadioGroup("Agents to show", FILTER_LABELS, applyFilters);
	const promoteButton = createButton("", () => promoteSelection(getDefaultLabel()), { class: "button primary" });
	const clearButton = createButton("Clear selection", clearSelection, { class: "button ghost" });
	const selectAllInput = h("input", { type: "checkbox", "aria-label": "Select all matching agents" });
	const noMatchNote = h("p", { class: "muted", role: "status" });
	const toolbar = h(
		"div",
		"row grid-toolbar",
		searchInput,
		filterGroup.element,
		h("div", "row pager", clearButton, promoteButton),
	);
	const gridSection = h("div", { class: "stack", hidden: true }, toolbar, grid.element, noMatchNote, pager.element);

	const listLabels = () => listing?.labels.map(({ name }) => name) ?? [];
	const getDefaultLabel = () => (listLabels().includes(FIRST_LABEL) ? FIRST_LABEL : (listLabels()[0] ?? FIRST_LABEL));

	/** Preview a promotion of the selected agents, or of all if none is selected. @param {string} label */
	function promoteSelection(label) {
		openPromotionDialog({ label, labels: listLabels(), ids: [...selectedIds].sort() });
	}

	function clearSelection() {
		selectedIds.clear();
		updateGrid();
		promoteButton.focus();
	}

	/** @param {AgentReleases[]} agents @param {boolean} isSelected */
	function selectAgents(agents, isSelected) {
		for (const { id, digest } of agents) {
			if (isSelected && digest) selectedIds.add(id);
			else selectedIds.delete(id);
		}
		updateGrid();
	}

	/** Put the filters in the URL, so that Back and a reload keep them. @param {string} nextFilter */
	function applyFilters(nextFilter) {
		const text = searchInput.value.trim();
		const query = new URLSearchParams({ ...(text && { q: text }), ...(nextFilter && { show: nextFilter }) });
		history.replaceState(history.state, "", buildHref("releases") + (query.size ? `?${query}` : ""));
		filter = nextFilter;
		pager.resetPage();
		updateGrid();
	}

	function listMatchingAgents() {
		const query = searchInput.value.trim().toLowerCase();
		return (listing?.agents ?? []).filter(
			(agent) =>
				matchesFilter(agent, filter) && `${agent.id} ${catalog.getProfileName(agent.id)}`.toLowerCase().includes(query),
		);
	}

	/** @param {AgentReleases} agent @returns {GridCell} */
	function buildAgentCell(agent) {
		const { id, digest, error } = agent;
		const isSelected = selectedIds.has(id);
		const exists = catalog.entries.agents.has(id);
		const isSelectable = catalog.access.release && digest !== null;
		function render() {
			const onchange = () => selectAgents([agent], !isSelected);
			const checkbox = h("input", { type: "checkbox", checked: isSelected, "aria-label": `Select ${id}`, onchange });
			const name = exists ? h("a", { href: buildHref("agents", id) }, id) : id;
			const state = digest
				? h("small", "muted", renderDigest(digest))
				: renderBadge(error ? "Broken" : "Deleted", "error");
			return h("div", { class: "row", title: error }, isSelectable && checkbox, h("span", "grow", name), state);
		}
		return { key: "agent", inputs: [digest, error, isSelected, isSelectable, exists], render };
	}

	/** @param {AgentReleases[]} matchingAgents */
	function updateSelectionControls(matchingAgents) {
		const selectableAgents = matchingAgents.filter(({ digest }) => digest);
		const selectedCount = selectableAgents.filter(({ id }) => selectedIds.has(id)).length;
		selectAllInput.checked = selectedCount > 0 && selectedCount === selectableAgents.length;
		selectAllInput.indeterminate = selectedCount > 0 && !selectAllInput.checked;
		promoteButton.hidden = !catalog.access.release;
		clearButton.hidden = !selectedIds.size;
		const label = selectedIds.size ? `Promote ${selectedIds.size.toLocaleString("en")} selected…` : "Promote all…";
		renderIfChanged(promoteButton, label, () => label);
	}

	function updateGrid() {
		const labels = listing?.labels ?? [];
		const names = listLabels();
		const canRelease = catalog.access.release;
		const matchingAgents = listMatchingAgents();
		const rows = pager.selectPage(matchingAgents).map((agent) => {
			const releaseCells = labels.map((label) => ({
				key: `label ${label.name}`,
				inputs: [agent, label.error, names, getCurrentMinute()],
				render: () => renderReleaseCell(agent, label, names),
			}));
			return { key: agent.id, cells: [buildAgentCell(agent), ...releaseCells] };
		});
		const renderCorner = () => h("div", "row", canRelease && selectAllInput, "Agent");
		const labelCells = names.map((name) => ({ key: `label ${name}`, inputs: null, render: () => name }));
		grid.setRows([{ key: "agent", inputs: canRelease, render: renderCorner }, ...labelCells], rows);
		grid.element.hidden = !rows.length;
		filterGroup.setValue(filter);
		renderIfChanged(noMatchNote, !rows.length, () => !rows.length && "No agent matches the filters.");
		updateSelectionControls(matchingAgents);
	}

	/** @param {ReleaseListing} listing */
	function updateLabelCards({ labels, agents }) {
		const cards = labels.map((label) => {
			const card = labelCards.get(label.name) ?? h("section", { class: "label-card", "aria-label": label.name });
			const summary = summarizeLabel(agents, label.name);
			const controls = [...card.querySelectorAll("button, a")];
			const focusedIndex = controls.findIndex((control) => control.matches(":focus"));
			labelCards.set(label.name, card);
			renderIfChanged(card, [label, summary, catalog.access.release], () =>
				renderLabelCard(label, summary, promoteSelection),
			);
			/** @type {HTMLElement | undefined} */ (card.querySelectorAll("button, a")[focusedIndex])?.focus();
			return card;
		});
		reconcileChildren(cardList, cards);
	}

	/** @param {ReleaseListing} listing */
	function renderEmptyArea({ labels, agents }) {
		if (labels.length) return null;
		if (!agents.length)
			return renderEmptyState("tag", "Nothing to release yet", "Create a profile in this project first.");
		const explanation = "A label, such as production, serves snapshots that no later edit changes.";
		const nextStep = catalog.access.release ? "Promote agents to create one." : "Creating one needs the release scope.";
		return renderEmptyState("tag", "No labels yet", `${explanation} ${nextStep}`);
	}

	async function loadListing() {
		/** @type {ReleaseListing} */
		const nextListing = await getJson(["releases"]);
		const { labels, agents } = nextListing;
		listing = nextListing;
		const selectableIds = new Set(agents.filter(({ digest }) => digest && catalog.access.release).map(({ id }) => id));
		for (const id of selectedIds) {
			if (!selectableIds.has(id)) selectedIds.delete(id);
		}
		renderIfChanged(statusArea, null, () => null);
		renderIfChanged(emptyArea, [!labels.length, !agents.length, catalog.access.release], () =>
			renderEmptyArea(nextListing),
		);
		gridSection.hidden = !agents.length;
		updateLabelCards(nextListing);
		updateGrid();
	}

	/** @param {unknown} error */
	function onError(error) {
		const message = `${listing ? "This page may be out of date. " : ""}${formatError(error)}`;
		renderIfChanged(statusArea, message, () => renderBanner("error", message, createSmallButton("Try again", reload)));
	}

	function show() {
		const { query } = getCurrentRoute();
		const requestedFilter = query.get("show") ?? "";
		filter = Object.hasOwn(FILTER_LABELS, requestedFilter) ? requestedFilter : "";
		searchInput.value = query.get("q") ?? "";
		reload();
	}

	// A label's move is an event, which changes the catalog's cursor just as an edit to a file does.
	const reload = watchDependencies(["files", "releases", "token"], loadListing, { abortSignal, onError });
	selectAllInput.addEventListener("change", () => selectAgents(listMatchingAgents(), selectAllInput.checked));
	const body = h("div", "stack releases", statusArea, cardList, emptyArea, gridSection);
	return { element: renderPage("Releases", "The version of each agent that each label serves.", body), show };
}
