// The grid of cases by profiles. A cell shows a result, and opens its responses.

import { createButton, h, loadStylesheet, renderIfChanged } from "../core/dom.js";
import { buildHref } from "../core/routes.js";
import { renderBadge } from "../widgets/components.js";
import { createDataGrid } from "../widgets/data-grid.js";
import { createPager } from "../widgets/long-list.js";
import { createRadioGroup } from "../widgets/radio-group.js";
import { formatPassCount, getStatusTone, openResultDialog, renderStatusBadge } from "./result-dialog.js";

/** @import { GridCell } from "../widgets/data-grid.js" */

/**
 * The cases that profiles have, whether or not they have been run.
 * @typedef {object} CaseSource
 * @property {() => string[]} listProfileIds returns the columns, in order
 * @property {(profileId: string) => CaseRow[] | undefined} getCases returns undefined until they are loaded
 * @property {(visibleIds: string[]) => void} loadCases is called with the profiles of the visible columns
 * @property {(profileId: string, row: CaseRow) => GridCell} buildCaseCell returns the header of a row
 */

const CASES_PER_PAGE = 50;
const PROFILES_PER_PAGE = 8;
const MAX_EXCERPT_LENGTH = 160;
const FILTER_LABELS = { all: "All", failing: "Not passing", different: "Different" };
/** The statuses that each filter shows. @type {Record<string, string[] | undefined>} */
const FILTER_STATUSES = {
	failing: ["failed", "regressed", "failed_both", "flaky", "error"],
	different: ["regressed", "fixed", "flaky"],
};

loadStylesheet("ui/css/evals.css");

/**
 * Return the first assertion that `result` did not pass, or else the start of its response.
 * @param {CaseResult} result
 */
function formatExcerpt({ after, note }) {
	const assertion = after?.assertions.find(({ passed }) => !passed);
	let text = after?.error ?? after?.response ?? note ?? "";
	if (assertion) {
		const name = assertion.model_graded ? `${assertion.name} (model-graded)` : assertion.name;
		text = `${name}: ${assertion.expected || assertion.message}`;
	}
	return text.slice(0, MAX_EXCERPT_LENGTH);
}

/** @param {CaseResult[]} results the results of one profile */
function formatPassRate(results) {
	const judgedResults = results.filter(({ status }) => status !== "pending");
	const passedCount = judgedResults.filter(({ status }) => status === "passed" || status === "fixed").length;
	return judgedResults.length ? `${passedCount} of ${judgedResults.length} passed` : "";
}

/** @param {SideLabels} labels @param {CaseSource} [caseSource] without it, the grid has only the results */
export function createEvalResultsView(labels, caseSource) {
	/** @type {Map<string, CaseResult[]>} */
	let resultsByProfile = new Map();
	let isRunning = false;
	let filter = "all";
	const grid = createDataGrid("Cases by profiles");
	const casePager = createPager("cases", CASES_PER_PAGE, showNewPage);
	const profilePager = createPager("profiles", PROFILES_PER_PAGE, showNewPage);
	const filterGroup = createRadioGroup("Results to show", FILTER_LABELS, (value) => {
		filter = value;
		applyFilters();
	});
	const searchInput = h("input", { type: "search", "aria-label": "Filter cases", oninput: applyFilters });
	searchInput.placeholder = "Filter cases";
	const profileInput = h("input", { type: "search", "aria-label": "Filter profiles", oninput: applyFilters });
	profileInput.placeholder = "Filter profiles";
	const emptyNote = h("p", { class: "muted", role: "status" });
	const toolbar = h("div", "row grid-toolbar", searchInput, profileInput, filterGroup.element, profilePager.element);

	function showNewPage() {
		update();
		grid.element.scrollTo(0, 0);
	}

	function applyFilters() {
		casePager.resetPage();
		profilePager.resetPage();
		update();
	}

	/** @param {string} profileId */
	const getResults = (profileId) => resultsByProfile.get(profileId) ?? [];

	/** @param {string} profileId @param {string} caseId */
	const findCase = (profileId, caseId) => caseSource?.getCases(profileId)?.find(({ id }) => id === caseId);

	/** Return the ids of the cases of `profileId` whose results pass the status filter. @param {string} profileId */
	function listCaseIds(profileId) {
		const statuses = FILTER_STATUSES[filter];
		const results = getResults(profileId).filter(({ status }) => !statuses || statuses.includes(status));
		const definedCases = statuses ? [] : (caseSource?.getCases(profileId) ?? []);
		return [...definedCases.map(({ id }) => id), ...results.map((result) => result.case)];
	}

	/** @param {CaseResult} result @param {boolean} showsModel @param {string | false | undefined} redefinition */
	function renderResult(result, showsModel, redefinition) {
		const { before, after } = result;
		function showResponses() {
			const dialog = openResultDialog(result, labels, findCase(result.profile, result.case)?.task);
			dialog.addEventListener("close", grid.focusActiveCell);
		}
		const sides = before &&
			after && [
				h("small", {}, h("span", "muted", `${labels.beforeLabel} `), formatPassCount(before)),
				h("small", {}, h("span", "muted", `${labels.afterLabel} `), formatPassCount(after)),
			];
		const content = [
			h(
				"span",
				"row",
				renderStatusBadge(result.status),
				redefinition && renderBadge(redefinition),
				showsModel && h("small", "muted", result.model),
			),
			sides && h("span", "row cell-sides", sides),
			!before && after && after.sample_count > 1 && h("small", {}, formatPassCount(after)),
			h("small", "muted excerpt", formatExcerpt(result)),
		];
		return createButton(content, showResponses, { class: `cell-button ${getStatusTone(result.status)}` });
	}

	/**
	 * @param {string} profileId @param {string} caseId
	 * @param {string} [definerId] the profile that defines the case which the row's header shows
	 * @returns {GridCell}
	 */
	function buildResultCell(profileId, caseId, definerId) {
		const results = getResults(profileId).filter((result) => result.case === caseId);
		const row = findCase(profileId, caseId);
		const isLoading = Boolean(caseSource) && !caseSource?.getCases(profileId);
		const redefinition = row && row.profile !== definerId && `Redefined by ${row.profile}`;
		function render() {
			if (results.length) return results.map((result) => renderResult(result, results.length > 1, redefinition));
			if (row?.skipped)
				return [renderBadge("Skipped"), h("small", "muted excerpt", `By ${row.skipped_by}: ${row.skipped}`)];
			if (isLoading) return h("small", "muted", "Loading…");
			if (!row && caseSource) return h("small", "muted", "Does not apply");
			return [h("small", "muted", isRunning ? "Waiting…" : "Not run"), " ", redefinition && renderBadge(redefinition)];
		}
		return {
			key: `profile ${profileId}`,
			inputs: [redefinition, results.length ? results : [row, isLoading, isRunning]],
			render,
		};
	}

	/** @param {string} profileId @returns {GridCell} */
	function buildProfileCell(profileId) {
		const passRate = formatPassRate(getResults(profileId));
		const render = () => [
			h("a", { href: buildHref("agents", profileId, "evals") }, profileId),
			h("small", "muted", passRate),
		];
		return { key: `profile ${profileId}`, inputs: passRate, render };
	}

	/** @param {string} caseId @param {string[]} profileIds */
	function buildRow(caseId, profileIds) {
		const ownerId = profileIds.find((profileId) => findCase(profileId, caseId));
		const row = ownerId ? findCase(ownerId, caseId) : undefined;
		const plainCell = { key: "case", inputs: caseId, render: () => h("strong", {}, caseId) };
		const header = ownerId && row && caseSource ? caseSource.buildCaseCell(ownerId, row) : plainCell;
		return {
			key: caseId,
			cells: [header, ...profileIds.map((profileId) => buildResultCell(profileId, caseId, row?.profile))],
		};
	}

	function update() {
		const allProfileIds = new Set([...(caseSource?.listProfileIds() ?? []), ...resultsByProfile.keys()]);
		const profileQuery = profileInput.value.trim().toLowerCase();
		const matchingIds = [...allProfileIds]
			.filter((id) => id.toLowerCase().includes(profileQuery))
			.filter((id) => filter === "all" || listCaseIds(id).length);
		profileInput.hidden = allProfileIds.size <= PROFILES_PER_PAGE && !profileQuery;
		const profileIds = profilePager.selectPage(matchingIds);
		caseSource?.loadCases(profileIds);
		const query = searchInput.value.trim().toLowerCase();
		/** @param {string} caseId */
		const matchesQuery = (caseId) =>
			!query ||
			caseId.toLowerCase().includes(query) ||
			profileIds.some((profileId) => findCase(profileId, caseId)?.task.toLowerCase().includes(query));
		const caseIds = casePager.selectPage([...new Set(profileIds.flatMap(listCaseIds))].filter(matchesQuery));
		grid.setRows(
			[{ key: "case", inputs: null, render: () => "Case" }, ...profileIds.map(buildProfileCell)],
			caseIds.map((caseId) => buildRow(caseId, profileIds)),
		);
		filterGroup.setValue(filter);
		filterGroup.element.hidden = !resultsByProfile.size;
		grid.element.hidden = !caseIds.length;
		const hasNoMatch =
			!caseIds.length && (filter !== "all" || query !== "" || (!profileIds.length && profileQuery !== ""));
		renderIfChanged(emptyNote, hasNoMatch, () => hasNoMatch && "No case matches the filters.");
	}

	/** @param {CaseResult[]} results @param {boolean} [isEvalRunning] whether more results will follow */
	function setResults(results, isEvalRunning = false) {
		resultsByProfile = new Map();
		for (const result of results) {
			const profileResults = getResults(result.profile);
			profileResults.push(result);
			resultsByProfile.set(result.profile, profileResults);
		}
		isRunning = isEvalRunning;
		if (!results.length) filter = "all";
		update();
	}

	const element = h("div", "stack eval-grid", toolbar, grid.element, emptyNote, casePager.element);
	return { element, setResults, update, focusActiveCell: grid.focusActiveCell };
}
