// The inheritance map. Its expanded lists, search query and scroll position are stored until the tab closes.

import { catalog } from "../core/catalog.js";
import { h, setChildren } from "../core/dom.js";
import { formatCount, formatSentence } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, buildNewFileHref } from "../core/routes.js";
import { readTabState, writeTabState } from "../core/storage.js";
import {
	isHiddenInLists,
	needsRepair,
	renderAvatar,
	renderBadges,
	renderBanner,
	renderEmptyState,
	renderPage,
} from "../widgets/components.js";
import { createSmallButton } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";

const BATCH_SIZE = 12;
const STANDALONE_BATCH_SIZE = 48;
const MAX_INITIAL_CARDS = 80;
const MAX_EXPANDED_CARDS = 2000;
const MAX_MATCHES = 100;
const MAX_PROBLEMS = 20;
const SCROLL_MARGIN_PX = 28;

/**
 * @typedef {object} GraphState
 * @property {[string, number][]} visibleCounts how many items of each list are shown, where the user asked for more
 * @property {boolean} isExpanded
 * @property {boolean} showsHidden
 * @property {string} query
 * @property {number} scrollTop
 * @property {number} scrollLeft
 */

/** @type {GraphState} */
const INITIAL_STATE = {
	visibleCounts: [],
	isExpanded: false,
	showsHidden: false,
	query: "",
	scrollTop: 0,
	scrollLeft: 0,
};

/** @param {AbortSignal} abortSignal @returns {Page} */
export function createGraphPage(abortSignal) {
	const stateKey = JSON.stringify(["map", catalog.project]);
	/** @type {GraphState} */
	const state = { ...INITIAL_STATE, ...readTabState(stateKey) };
	const countLabel = h("span");
	const status = h("p", { class: "muted", role: "status" });
	const body = h("div", "stack");
	const searchLabel = "Find a profile in the map";
	const searchInput = h("input", {
		type: "search",
		"aria-label": searchLabel,
		placeholder: searchLabel,
		value: state.query,
	});
	const expandButton = createSmallButton("", () => updateState({ isExpanded: !state.isExpanded, visibleCounts: [] }));
	const hiddenButton = createSmallButton("", () => updateState({ showsHidden: !state.showsHidden }));
	const searchBox = h("div", "search", renderIcon("search"), searchInput);
	const toolbar = h("div", "row graph-toolbar", searchBox, expandButton, hiddenButton);
	const subtitle = [countLabel, " in ", h("code", {}, catalog.project)];
	const element = renderPage("Inheritance map", subtitle, h("div", "stack", toolbar, status, body));
	/** @type {ResourceSummary[]} */
	let matches = [];

	/** @param {string} id @returns {HTMLElement | null} */
	const findCard = (id) => body.querySelector(`.card[href="${CSS.escape(buildHref("agents", id))}"]`);

	/** @param {Partial<GraphState>} changes */
	function updateState(changes) {
		saveScroll();
		Object.assign(state, changes);
		writeTabState(stateKey, state);
		updatePage();
	}

	function saveScroll() {
		if (!element.checkVisibility()) return;
		state.scrollTop = element.scrollTop;
		state.scrollLeft = body.querySelector(".canvas")?.scrollLeft ?? 0;
		writeTabState(stateKey, state);
	}

	function restoreScroll() {
		element.scrollTop = state.scrollTop;
		body.querySelector(".canvas")?.scrollTo(state.scrollLeft, 0);
	}

	/** @param {ResourceSummary[]} profiles @param {boolean} isSearch */
	function renderForest(profiles, isSearch) {
		const { roots, standalone, childrenById } = buildForest(profiles);
		const visibleCounts = new Map(state.visibleCounts);
		const matchSet = new Set(matches);
		/** @type {Set<string>} */
		const renderedIds = new Set();

		/**
		 * @param {string} listKey @param {ResourceSummary[]} siblings @param {number} batchSize
		 * @param {number} maxCards the list starts collapsed if the map already has this many cards
		 * @returns {Child}
		 */
		function renderList(listKey, siblings, batchSize, maxCards) {
			let defaultCount = renderedIds.size < maxCards ? batchSize : 0;
			if (state.isExpanded) defaultCount = Math.max(MAX_EXPANDED_CARDS - renderedIds.size, 0);
			const visibleCount = isSearch ? siblings.length : (visibleCounts.get(listKey) ?? defaultCount);
			function showMore() {
				visibleCounts.set(listKey, visibleCount + 4 * batchSize);
				updateState({ visibleCounts: [...visibleCounts] });
				findCard(siblings[visibleCount].id)?.focus();
			}
			// A list that the user expands is expanded down to its leaves.
			const maxDescendantCards = visibleCounts.has(listKey) ? MAX_EXPANDED_CARDS : maxCards;
			const items = siblings.slice(0, visibleCount).map((profile) => renderSubtree(profile, maxDescendantCards));
			const collapsedCount = siblings.length - visibleCount;
			if (collapsedCount <= 0) return items;
			return [items, h("li", {}, createSmallButton(`${collapsedCount.toLocaleString("en")} more`, showMore))];
		}

		/** @param {ResourceSummary} profile @param {number} maxCards */
		function renderSubtree(profile, maxCards) {
			renderedIds.add(profile.id);
			const children = (childrenById.get(profile.id) ?? []).filter(({ id }) => !renderedIds.has(id));
			const childList = children.length > 0 && h("ul", {}, renderList(profile.id, children, BATCH_SIZE, maxCards));
			return h("li", {}, renderCard(profile, matchSet.has(profile)), childList);
		}

		const sections = [];
		if (roots.length) {
			sections.push(h("div", "canvas", h("ul", "tree", renderList("/roots", roots, BATCH_SIZE, MAX_INITIAL_CARDS))));
		} else if (!isSearch && !shouldShowWelcome()) {
			sections.push(h("p", "muted", "No profile builds on another yet. Open one and choose “Extend this”."));
		}
		if (standalone.length) {
			sections.push(h("h2", "eyebrow", "On their own"));
			sections.push(h("ul", "standalone", renderList("/standalone", standalone, STANDALONE_BATCH_SIZE, Infinity)));
		}
		return sections;
	}

	/** @param {ResourceSummary[]} profiles */
	function showSearchResults(profiles) {
		const allMatches = findMatches(profiles, state.query);
		matches = allMatches.slice(0, MAX_MATCHES);
		const limitNote = allMatches.length > MAX_MATCHES ? ` The first ${MAX_MATCHES} are drawn.` : "";
		setChildren(status, `${formatCount(allMatches.length, "profile")} found.${limitNote}`);
		if (matches.length) setChildren(body, renderForest(addAncestors(matches), true));
		else setChildren(body, renderEmptyState("search", "Nothing matches", "The map searches ids and names."));
		hiddenButton.hidden = true;
		expandButton.hidden = true;
	}

	/** @param {ResourceSummary[]} profiles */
	function showAllProfiles(profiles) {
		matches = [];
		const visibleProfiles = addAncestors(profiles.filter((profile) => !isHiddenInLists(profile)));
		const hiddenCount = profiles.length - visibleProfiles.length;
		const hiddenNote = [`Not drawn: ${formatCount(hiddenCount, "profile")} with `, h("code", {}, "hidden: true"), "."];
		setChildren(status, hiddenCount > 0 && !state.showsHidden && hiddenNote);
		const forest = renderForest(state.showsHidden ? profiles : visibleProfiles, false);
		setChildren(body, shouldShowWelcome() && renderWelcome(), renderProblems(), forest);
		hiddenButton.hidden = hiddenCount === 0;
		expandButton.hidden = !state.isExpanded && !body.querySelector("li > button");
	}

	function updatePage() {
		const profiles = [...catalog.entries.agents.values()];
		countLabel.textContent = formatCount(profiles.length, "profile");
		expandButton.textContent = state.isExpanded ? "Collapse" : "Expand all";
		hiddenButton.textContent = state.showsHidden ? "Leave out hidden" : "Show hidden";
		if (state.query) showSearchResults(profiles);
		else showAllProfiles(profiles);
		restoreScroll();
	}

	function handleSearchInput() {
		updateState({ query: searchInput.value.trim() });
		const canvas = body.querySelector(".canvas");
		const card = matches.length ? findCard(matches[0].id) : null;
		if (!canvas || !card) return;
		canvas.scrollBy(card.getBoundingClientRect().right - canvas.getBoundingClientRect().right + SCROLL_MARGIN_PX, 0);
	}

	searchInput.addEventListener("input", handleSearchInput);
	searchInput.addEventListener("keydown", (event) => {
		if (event.key === "Enter" && matches.length) findCard(matches[0].id)?.click();
	});
	element.addEventListener("scroll", saveScroll, { capture: true });
	abortSignal.addEventListener("abort", saveScroll);
	watchDependencies(["files"], updatePage, { abortSignal });
	updatePage();
	return { element, show: restoreScroll };
}

/**
 * Return the profiles whose id or name has every word of `query`, with exact matches first.
 * @param {ResourceSummary[]} profiles @param {string} query
 */
function findMatches(profiles, query) {
	const text = query.toLowerCase();
	const words = text.split(/\s+/);
	const isExact = (/** @type {ResourceSummary} */ { id, name }) => id === text || name.toLowerCase() === text;
	const matches = profiles.filter(({ id, name }) =>
		words.every((word) => `${id} ${name}`.toLowerCase().includes(word)),
	);
	return matches.sort((a, b) => Number(isExact(b)) - Number(isExact(a)));
}

/** @param {ResourceSummary} profile */
function findParent(profile) {
	if (!profile.extends || profile.extends === profile.id) return undefined;
	return catalog.entries.agents.get(profile.extends);
}

/** Return `profiles` and their ancestors, in the catalog's order. @param {ResourceSummary[]} profiles */
function addAncestors(profiles) {
	const included = new Set(profiles);
	// Set iteration also visits the parents that the loop adds.
	for (const profile of included) {
		const parent = findParent(profile);
		if (parent) included.add(parent);
	}
	return [...catalog.entries.agents.values()].filter((profile) => included.has(profile));
}

function renderProblems() {
	return catalog.problems
		.slice(0, MAX_PROBLEMS)
		.map(({ path, cause }) => renderBanner("warning", [h("code", {}, path), " is skipped. ", formatSentence(cause)]));
}

function shouldShowWelcome() {
	return catalog.access.write && ![...catalog.entries.agents.values()].some(({ layer }) => layer === "project");
}

function renderWelcome() {
	const attributes = { class: "button primary", href: buildNewFileHref("agents") };
	const link = h("a", attributes, renderIcon("plus"), "Write your first profile");
	const text =
		"A profile tells an agent who it is. Write the rules that all your agents share once, then extend that profile for each role.";
	return h("div", "welcome", h("h2", {}, "Start your team"), h("p", "muted", text), link);
}

/** @param {ResourceSummary} profile @param {boolean} isMatch */
function renderCard(profile, isMatch) {
	const { id, name, description } = profile;
	const isParentMissing = profile.extends && !catalog.entries.agents.has(profile.extends);
	const caption = isParentMissing ? `extends ${profile.extends}?` : id;
	const classNames = ["row card", needsRepair(profile) && "error", profile.hidden && "dimmed", isMatch && "match"];
	const subtitle = h("span", "row", h("small", "muted", caption), renderBadges(profile).find(Boolean));
	const attributes = { class: classNames.filter(Boolean).join(" "), href: buildHref("agents", id), title: description };
	return h("a", attributes, renderAvatar(profile), h("span", "grow", h("strong", {}, name), subtitle));
}

/** Return one member of each inheritance cycle among `profiles`. @param {ResourceSummary[]} profiles */
function findCycleMembers(profiles) {
	const members = [];
	const visited = new Set();
	for (const profile of profiles.filter(needsRepair)) {
		const path = new Set();
		let current = /** @type {ResourceSummary | undefined} */ (profile);
		while (current && !visited.has(current)) {
			visited.add(current);
			path.add(current);
			current = findParent(current);
		}
		if (current && path.has(current)) members.push(current);
	}
	return members;
}

/** Group `profiles`, which must include their ancestors, into trees. @param {ResourceSummary[]} profiles */
function buildForest(profiles) {
	const childrenById = Map.groupBy(profiles, (profile) => findParent(profile)?.id);
	// A cycle has no root, so one of its members is used.
	const topLevel = [...(childrenById.get(undefined) ?? []), ...findCycleMembers(profiles)];
	const countChildren = (/** @type {ResourceSummary} */ { id }) => childrenById.get(id)?.length ?? 0;
	return {
		roots: topLevel.filter((profile) => countChildren(profile) > 0).sort((a, b) => countChildren(b) - countChildren(a)),
		standalone: topLevel.filter((profile) => countChildren(profile) === 0),
		childrenById,
	};
}
