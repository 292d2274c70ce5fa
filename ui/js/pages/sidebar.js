// The sidebar: search, and a virtualized list of profiles or system prompts.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { coalesceCalls } from "../core/coalesce.js";
import { createButton, h, reconcileChildren, renderIfChanged, setChildren } from "../core/dom.js";
import { draftEvents, listDrafts } from "../core/drafts.js";
import { formatCount, formatError, KIND_NOUNS } from "../core/format.js";
import { buildHref, buildNewFileHref, getCurrentRoute, isNewFileKey } from "../core/routes.js";
import { isHiddenInLists, needsRepair, renderAvatar, renderBadge, renderBadges } from "../widgets/components.js";
import { renderIcon } from "../widgets/icons.js";

const ROW_HEIGHT_PX = 54;
const OVERSCAN_ROWS = 6;
const MAX_RESULTS = 60;
/** How long the server may take to search before local matches are shown. */
const LOCAL_RESULTS_DELAY_MS = 12;
/** The list item that expands and collapses the hidden entries. */
const HIDDEN_TOGGLE = "hidden-toggle";

/** @typedef {ResourceSummary | typeof HIDDEN_TOGGLE} ListItem */

/** @type {WeakMap<ResourceSummary, string>} */
const searchTextCache = new WeakMap();

/** @param {Kind} kind @param {string} id */
const buildFileKey = (kind, id) => JSON.stringify([kind, id]);

/**
 * Return the entries whose id, name or description has every word of `query`.
 * @param {Iterable<ResourceSummary>} entries @param {string} query
 */
function searchLocally(entries, query) {
	const words = query.toLowerCase().split(/\s+/);
	const matches = [];
	for (const entry of entries) {
		const text = searchTextCache.get(entry) ?? `${entry.id} ${entry.name} ${entry.description ?? ""}`.toLowerCase();
		searchTextCache.set(entry, text);
		if (words.every((word) => text.includes(word))) matches.push(entry);
		if (matches.length === MAX_RESULTS) break;
	}
	return matches;
}

/** Render the sidebar into `container`. @param {HTMLElement} container @param {HTMLElement} footer */
export function createSidebar(container, footer) {
	/** @type {Kind} */
	let kind = "agents";
	let showsOnlyBroken = false;
	let showsHidden = false;
	let hiddenCount = 0;
	let brokenCount = 0;
	/** @type {ListItem[]} */
	let items = [];
	/** The display name of each file that has a draft, by file key. @type {Map<string, string>} */
	let draftNames = new Map();
	/** The server's last search result. @type {{query: string, ids: string[], error?: string} | null} */
	let searchResult = null;
	/** The rows that are in the DOM, by file key. @type {Map<string, HTMLElement>} */
	let rows = new Map();

	const searchInput = h("input", {
		type: "search",
		"aria-label": "Search",
		placeholder: "Search",
		autocomplete: "off",
		"aria-keyshortcuts": "/",
		oninput: startSearch,
		onkeydown: handleKey,
	});
	const newButton = createButton("", () => location.assign(buildNewFileHref(kind)), { class: "button primary" });
	const list = h("ul", { onkeydown: handleKey });
	const scrollArea = h("div", { class: "entries", onscroll: renderVisibleRows }, list);
	const status = h("div", { class: "list-note", role: "status" });
	const kindButtons = [
		createKindButton("agents", "Profiles"),
		createKindButton("system-prompts", "System prompts"),
		createKindButton("skills", "Skills"),
	];

	const getQuery = () => searchInput.value.trim();

	/** @param {Kind} value @param {string} label */
	function createKindButton(value, label) {
		function selectKind() {
			kind = value;
			startSearch();
		}
		return createButton(label, selectKind, { class: "", value });
	}

	/** Return the server's result if it is for the current list and query, or else null. */
	function getCurrentResult() {
		return kind === "agents" && searchResult?.query === getQuery() ? searchResult : null;
	}

	const searchServer = coalesceCalls(async () => {
		const query = getQuery();
		if (!query || kind !== "agents") return;
		try {
			/** @type {{agents: ResourceSummary[]}} */
			const listing = await getJson(["agents"], { q: query, limit: MAX_RESULTS });
			searchResult = { query, ids: listing.agents.map((profile) => profile.id) };
		} catch (error) {
			searchResult = { query, ids: [], error: formatError(error) };
		}
		if (query === getQuery()) updateList();
	});

	/** Search on the server, which ranks and also searches bodies. Until it responds, show local matches. */
	function startSearch() {
		scrollArea.scrollTop = 0;
		searchServer();
		if (getQuery() && kind === "agents") setTimeout(updateList, LOCAL_RESULTS_DELAY_MS);
		else updateList();
	}

	function listMatches() {
		const entries = catalog.entries[kind];
		const result = getCurrentResult();
		if (result && !result.error) return result.ids.flatMap((id) => entries.get(id) ?? []);
		return searchLocally(entries.values(), getQuery());
	}

	/** Return a summary for each draft that has no file. */
	function listUnsavedFiles() {
		/** @type {ResourceSummary[]} */
		const summaries = [];
		for (const [fileKey, name] of draftNames) {
			const [draftKind, id] = JSON.parse(fileKey);
			if (draftKind !== kind || catalog.entries[kind].has(id)) continue;
			summaries.push({ id, name: name || "Untitled", layer: "project", description: "Not saved yet" });
		}
		return summaries;
	}

	/** Return the unsaved files, then the visible entries, then the hidden ones. @returns {ListItem[]} */
	function listAllItems() {
		const entries = [...catalog.entries[kind].values()];
		const brokenEntries = entries.filter(needsRepair);
		const hiddenEntries = entries.filter(isHiddenInLists);
		brokenCount = brokenEntries.length;
		hiddenCount = hiddenEntries.length;
		if (!brokenCount) showsOnlyBroken = false;
		if (showsOnlyBroken) return brokenEntries;
		/** @type {ListItem[]} */
		const allItems = [...listUnsavedFiles(), ...entries.filter((entry) => !isHiddenInLists(entry))];
		if (hiddenCount) allItems.push(HIDDEN_TOGGLE);
		return showsHidden ? allItems.concat(hiddenEntries) : allItems;
	}

	function updateList() {
		items = getQuery() ? listMatches() : listAllItems();
		for (const button of kindButtons) button.ariaPressed = String(button.value === kind);
		newButton.disabled = !catalog.access.propose || kind === "skills";
		newButton.title = kind === "skills" ? "Create skills/NAME/SKILL.md on the disk" : "";
		renderIfChanged(newButton, kind, () => [renderIcon("plus"), `New ${KIND_NOUNS[kind]}`]);
		updateStatus();
		renderVisibleRows();
	}

	function describeResults() {
		if (items.length === MAX_RESULTS) return `The best ${MAX_RESULTS} results`;
		if (items.length) return formatCount(items.length, "result");
		const isSearching = kind === "agents" && !getCurrentResult() && !catalog.refreshError;
		return isSearching ? "Searching…" : "Nothing matches";
	}

	function createBrokenFilterButton() {
		function toggleFilter() {
			showsOnlyBroken = !showsOnlyBroken;
			updateList();
			status.querySelector("button")?.focus();
		}
		const text = `${brokenCount.toLocaleString("en")} ${brokenCount === 1 ? "needs" : "need"} repair`;
		const label = [renderIcon("alert"), h("span", "grow", text), showsOnlyBroken ? "Show all" : "Show"];
		return createButton(label, toggleFilter, { class: "row repair" });
	}

	function updateStatus() {
		const error = getCurrentResult()?.error;
		const resultText = getQuery() ? describeResults() : "";
		renderIfChanged(status, [error, resultText, brokenCount, showsOnlyBroken], () => {
			if (error) return h("p", "note error", `Search failed. ${error}`);
			if (resultText) return resultText;
			return brokenCount > 0 && createBrokenFilterButton();
		});
	}

	/** @param {ListItem} item */
	function createRow(item) {
		if (item === HIDDEN_TOGGLE) return h("li", {}, createButton("", toggleHidden, { class: "row hidden-toggle" }));
		return h("li", {}, h("a", { class: "row", href: buildHref(kind, item.id) }));
	}

	function renderVisibleRows() {
		const startIndex = Math.max(0, Math.floor(scrollArea.scrollTop / ROW_HEIGHT_PX) - OVERSCAN_ROWS);
		const rowCount = Math.ceil(innerHeight / ROW_HEIGHT_PX) + 2 * OVERSCAN_ROWS;
		const route = getCurrentRoute();
		const previousRows = rows;
		rows = new Map();
		for (const [offset, item] of items.slice(startIndex, startIndex + rowCount).entries()) {
			const index = startIndex + offset;
			const key = item === HIDDEN_TOGGLE ? item : buildFileKey(kind, item.id);
			const row = previousRows.get(key) ?? createRow(item);
			rows.set(key, row);
			row.style.top = `${index * ROW_HEIGHT_PX}px`;
			row.dataset.index = String(index);
			const control = /** @type {HTMLElement} */ (row.firstChild);
			control.tabIndex = -1;
			if (item === HIDDEN_TOGGLE) {
				control.ariaExpanded = String(showsHidden);
				renderIfChanged(control, hiddenCount, () => [renderIcon("right"), `Hidden (${hiddenCount})`]);
			} else {
				const hasDraft = draftNames.has(key);
				control.ariaCurrent = route.section === kind && route.id === item.id ? "page" : null;
				renderIfChanged(control, [item, hasDraft], () => renderEntry(item, kind, hasDraft));
			}
		}
		list.style.height = `${items.length * ROW_HEIGHT_PX}px`;
		reconcileChildren(list, [...rows.values()]);
		// Roving tabindex: the list is one Tab stop, and the arrow keys move within it.
		const tabStop = list.querySelector("[aria-current]") ?? list.querySelector("a");
		tabStop?.setAttribute("tabindex", "0");
	}

	function toggleHidden() {
		showsHidden = !showsHidden;
		updateList();
	}

	/** Scroll the row at `index` into view, and return its link or button. @param {number} index */
	function scrollToRow(index) {
		const rowTop = index * ROW_HEIGHT_PX;
		const minScrollTop = rowTop + ROW_HEIGHT_PX - scrollArea.clientHeight;
		scrollArea.scrollTop = Math.min(rowTop, Math.max(scrollArea.scrollTop, minScrollTop));
		renderVisibleRows();
		return /** @type {HTMLElement | null} */ (list.querySelector(`[data-index="${index}"] > *`));
	}

	/** @param {KeyboardEvent} event */
	function handleKey(event) {
		const row = /** @type {HTMLElement} */ (event.target).closest("li");
		if (event.key === "Enter" && !row) {
			searchServer().then(() => scrollToRow(0)?.click());
			return;
		}
		const index = row ? Number(row.dataset.index) : -1;
		/** @type {Record<string, number | undefined>} */
		const indexByKey = { ArrowDown: index + 1, ArrowUp: index - 1 };
		if (row) {
			indexByKey.Home = 0;
			indexByKey.End = items.length - 1;
		}
		const nextIndex = indexByKey[event.key];
		if (nextIndex === undefined) return;
		event.preventDefault();
		if (nextIndex < 0) searchInput.focus();
		else scrollToRow(Math.min(nextIndex, items.length - 1))?.focus();
	}

	/** Reload `draftNames`, and return whether it changed. */
	function refreshDraftNames() {
		const names = new Map(listDrafts().map((draft) => [buildFileKey(draft.kind, draft.key), draft.name]));
		const hasChanged = JSON.stringify([...names]) !== JSON.stringify([...draftNames]);
		draftNames = names;
		return hasChanged;
	}

	/** Select the list that the current route belongs to, and scroll to its row. */
	function syncWithRoute() {
		const { section, id } = getCurrentRoute();
		if (section === "agents" || section === "system-prompts" || section === "skills") kind = section;
		if (searchResult?.query !== getQuery()) searchServer();
		updateList();
		const index = items.findIndex((item) => item !== HIDDEN_TOGGLE && item.id === id);
		if (index >= 0) {
			const offset = index * ROW_HEIGHT_PX - scrollArea.scrollTop;
			const isOffScreen = offset < -ROW_HEIGHT_PX || offset > scrollArea.clientHeight;
			if (isOffScreen) scrollArea.scrollTop += offset - scrollArea.clientHeight / 2;
			scrollToRow(index);
		} else if (isNewFileKey(id)) {
			scrollToRow(0);
		}
	}

	draftEvents.addEventListener("change", () => {
		if (refreshDraftNames()) updateList();
	});
	catalog.addEventListener("change", () => {
		if (kind !== "agents") searchResult = null; // It is stale, and is not fetched again until profiles are shown.
		refreshDraftNames();
		updateList();
		searchServer();
	});
	addEventListener("resize", renderVisibleRows);
	const logo = h("img", { src: "ui/icon.svg", alt: "" });
	const brand = h("a", { class: "row brand", href: "#/map" }, logo, "Agent Directory");
	const searchBox = h("div", "search", renderIcon("search"), searchInput, h("kbd", { "aria-hidden": "true" }, "/"));
	const header = h("div", "sidebar-header", brand, newButton, searchBox, h("div", "segmented", kindButtons));
	setChildren(container, header, status, scrollArea, footer);
	refreshDraftNames();
	return { syncWithRoute, searchInput };
}

/** @param {ResourceSummary} entry @param {Kind} kind @param {boolean} hasDraft */
function renderEntry(entry, kind, hasDraft) {
	const badges = [hasDraft && renderBadge("Draft", "info"), ...renderBadges(entry)].filter(Boolean).slice(0, 2);
	const title = h("span", "row", h("strong", {}, entry.name), badges);
	return [renderAvatar(entry, kind), h("span", "grow", title, h("small", "muted", entry.description || entry.id))];
}
