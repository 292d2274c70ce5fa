// The list of runs. Its filters and page are in the URL, so Back and a reload keep them.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h, renderIfChanged } from "../core/dom.js";
import { formatSentence, getCurrentMinute } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { renderBanner, renderEmptyState, renderErrorBanner, renderLinkRow, renderPage } from "../widgets/components.js";
import { createRunView, renderOutcome } from "./run-view.js";

const PAGE_SIZE = 50;
const MAX_PROFILE_SUGGESTIONS = 500;
const MAX_PROBLEMS = 3;
const STATE_LABELS = {
	"": "Any state",
	active: "In progress",
	completed: "Completed",
	failed: "Failed",
	canceled: "Canceled",
};

/** @param {Route} route @param {AbortSignal} abortSignal @returns {Page} */
export function createRunsPage({ id }, abortSignal) {
	if (!id) return createRunListPage(abortSignal);
	const subtitle = [h("code", {}, id), " · ", h("a", { href: "#/runs" }, "All runs")];
	return { element: renderPage("Run", subtitle, createRunView(id, abortSignal)) };
}

/** @param {Record<string, string>} labels by value */
const renderOptions = (labels) => Object.entries(labels).map(([value, label]) => h("option", { value }, label));

/** @param {AbortSignal} abortSignal @returns {Page} */
function createRunListPage(abortSignal) {
	const profileDatalist = h("datalist", { id: "run-profiles" });
	const filters = {
		state: h("select", { onchange: applyFilters }, renderOptions(STATE_LABELS)),
		agent: h("input", { list: profileDatalist.id, placeholder: "Any id", autocomplete: "off", oninput: applyFilters }),
		project: h("select", { onchange: applyFilters }),
	};
	const body = h("div", "stack");
	/** @type {Set<string | null>} */
	const projectPaths = new Set();
	const profileIds = new Set([...catalog.entries.agents.keys()].slice(0, MAX_PROFILE_SUGGESTIONS));

	function applyFilters() {
		const query = new URLSearchParams();
		for (const [name, control] of Object.entries(filters)) {
			const value = control.value.trim();
			if (value) query.set(name, value);
		}
		location.replace(buildListHref(query));
	}

	/** @param {URLSearchParams} query */
	function updateFilterOptions(query) {
		projectPaths.add(query.get("project"));
		/** @type {Record<string, string>} */
		const labels = { "": "Any project", [catalog.project]: "This project" };
		for (const path of projectPaths) {
			if (path) labels[path] ??= path;
		}
		renderIfChanged(filters.project, labels, () => renderOptions(labels));
		renderIfChanged(profileDatalist, profileIds.size, () => [...profileIds].map((value) => h("option", { value })));
		filters.project.value = query.get("project") ?? "";
	}

	async function loadRuns() {
		const { query } = getCurrentRoute();
		const request = {
			state: query.get("state"),
			agent: query.get("agent"),
			project: query.get("project"),
			limit: PAGE_SIZE,
		};
		const after = query.getAll("after").at(-1);
		// Active runs are pinned to the first page, however many others have started since.
		const pinsActiveRuns = !request.state && !after;
		/** @type {[RunListing, RunListing]} */
		const [listing, activeListing] = await Promise.all([
			getJson(["runs"], { ...request, after }),
			pinsActiveRuns ? getJson(["runs"], { ...request, state: "active" }) : { runs: [] },
		]);
		if (String(query) !== String(getCurrentRoute().query)) return;
		for (const run of listing.runs) {
			projectPaths.add(run.project);
			profileIds.add(run.profile.id);
		}
		updateFilterOptions(query);
		const focusedHref = body.querySelector(":focus")?.getAttribute("href");
		renderIfChanged(body, [listing, activeListing.runs, String(query), getCurrentMinute()], () =>
			renderListing(listing, activeListing.runs, query),
		);
		if (focusedHref) [...body.querySelectorAll("a")].find((link) => link.hash === focusedHref)?.focus();
	}

	/** @param {Route} route */
	function show({ query }) {
		filters.state.value = query.get("state") ?? "";
		if (document.activeElement !== filters.agent) filters.agent.value = query.get("agent") ?? "";
		updateFilterOptions(query);
		element.scrollTop = 0;
		reload();
	}

	const reload = watchDependencies(["runs"], loadRuns, {
		abortSignal,
		onError: (error) => renderErrorBanner(body, error),
	});
	const filterBar = h(
		"div",
		"run-filters",
		renderFilter("State", filters.state),
		renderFilter("Profile", filters.agent),
		renderFilter("Project", filters.project),
		profileDatalist,
	);
	const subtitle = "The tasks that profiles were given on this machine.";
	const element = renderPage("Runs", subtitle, h("div", "stack", filterBar, body));
	return { element, show };
}

/** @param {string} label @param {HTMLElement} control */
function renderFilter(label, control) {
	control.id = `run-filter-${label}`;
	return h("div", "field", h("label", { class: "label", for: control.id }, label), control);
}

/** @param {URLSearchParams} query */
const buildListHref = (query) => buildHref("runs") + (query.size ? `?${query}` : "");

/** @param {RunListing} listing @param {Run[]} activeRuns @param {URLSearchParams} query */
function renderListing({ runs, problems = [], next }, activeRuns, query) {
	const otherRuns = runs.filter((run) => !activeRuns.some(({ id }) => id === run.id));
	/** @type {Child[]} */
	const sections = problems.slice(0, MAX_PROBLEMS).map((problem) => renderBanner("warning", formatSentence(problem)));
	if (activeRuns.length) {
		sections.push(h("h2", "eyebrow", "In progress"), h("ul", "table", activeRuns.map(renderRunRow)));
		if (otherRuns.length) sections.push(h("h2", "eyebrow", "Ended"));
	}
	if (otherRuns.length) sections.push(h("ul", "table", otherRuns.map(renderRunRow)));
	if (!runs.length && !activeRuns.length) {
		if (query.size) sections.push(renderEmptyState("search", "No run matches", "Change or clear the filters."));
		else sections.push(renderEmptyState("play", "No runs yet", "Open a profile and choose “Try it”."));
	}
	return [sections, renderPager(query, next)];
}

/**
 * Render the links to the adjacent pages. `query` has one `after` cursor for each page before the current one.
 * @param {URLSearchParams} query @param {string} [nextCursor]
 */
function renderPager(query, nextCursor) {
	const cursors = query.getAll("after");
	if (!nextCursor && !cursors.length) return null;
	/** @param {string} label @param {string[]} pageCursors */
	function renderLink(label, pageCursors) {
		const pageQuery = new URLSearchParams(query);
		pageQuery.delete("after");
		for (const cursor of pageCursors) pageQuery.append("after", cursor);
		return h("a", { class: "button", href: buildListHref(pageQuery) }, label);
	}
	return h(
		"nav",
		{ class: "row run-pager", "aria-label": "Pages of runs" },
		h("span", "muted grow", `Page ${cursors.length + 1}`),
		cursors.length > 0 && renderLink("Newer", cursors.slice(0, -1)),
		nextCursor && renderLink("Older", [...cursors, nextCursor]),
	);
}

/** @param {Run} run */
function renderRunRow(run) {
	const projectSuffix = run.project === catalog.project ? "" : ` · ${run.project ?? run.work_dir}`;
	return renderLinkRow({
		href: buildHref("runs", run.id),
		title: run.title,
		subtitle: `${run.profile.id} on ${run.harness.id}${projectSuffix}`,
		badges: renderOutcome(run),
		timestamp: run.created_at,
	});
}
