// The Evals tab of a profile. Its last eval is remembered for each profile until the browser tab closes.

import { runAction } from "../core/action.js";
import { hasErrorCode, postJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged, setChildren } from "../core/dom.js";
import { formatError } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { readTabState, writeTabState } from "../core/storage.js";
import {
	createIconButton,
	renderBadge,
	renderBanner,
	renderEmptyState,
	renderErrorBanner,
} from "../widgets/components.js";
import { runWithErrorToast, showErrorToast } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";
import { fetchCases, openCaseDialog, openEvalFileDialog, openNewCaseDialog } from "./case-dialogs.js";
import { followEval } from "./eval-job.js";
import { createEvalStatusView, renderEvalProblems } from "./report.js";
import { createEvalResultsView } from "./results-view.js";
import { createRunOptions } from "./run-options.js";

/** @import { EditSession } from "../edit/session.js" */

const MAX_TASK_EXCERPT_LENGTH = 200;
const DESCENDANT_REFRESH_INTERVAL_MS = 15_000;

const collator = new Intl.Collator("en", { numeric: true });

/** Sort `ids`, which has parents first, so that each profile is followed by its descendants. @param {string[]} ids */
function sortByAncestry(ids) {
	/** @type {Map<string, string>} */
	const paths = new Map();
	for (const id of ids) {
		const parentPath = paths.get(catalog.entries.agents.get(id)?.extends ?? "") ?? "";
		paths.set(id, `${parentPath} ${id}`);
	}
	return ids.toSorted((a, b) => collator.compare(paths.get(a) ?? "", paths.get(b) ?? ""));
}

/** @param {EditSession} session @returns {View} */
export function createEvalsView(session) {
	const { key: profileId, abortSignal } = session;
	const storageKey = JSON.stringify(["eval", catalog.project, profileId]);
	/** The last eval, and the signature of what it ran. @type {{id: string, signature: string} | null} */
	let lastEval = readTabState(storageKey);
	/** @type {EvalProgress | null} */
	let progress = null;
	/** @type {CaseListing | null} */
	let listing = null;
	/** The cases of the descendants whose columns have been shown. @type {Map<string, CaseRow[]>} */
	const descendantCases = new Map();
	/** The descendants whose cases have been requested since the last change. @type {Set<string>} */
	const requestedIds = new Set();
	let loadedSignature = "";

	const runOptions = createRunOptions();
	const statusView = createEvalStatusView();
	const resultsView = createEvalResultsView(
		{ beforeLabel: "Saved", afterLabel: "Draft" },
		{ listProfileIds: () => [profileId, ...(listing?.descendants ?? [])], getCases, loadCases, buildCaseCell },
	);
	const runButton = createButton("", () => startEval({}), { class: "button primary" });
	const dryRunButton = createButton("Count calls", () => startEval({ dry_run: true }), {
		title: "Count the model calls that are not cached, and make none",
	});
	const runButtons = h("div", "row", runButton, dryRunButton);
	const addButton = createButton([renderIcon("plus"), "Add a case"], () =>
		runWithErrorToast(() => openNewCaseDialog(profileId)),
	);
	const fileButton = createButton("", () => listing && openEvalFileDialog(listing), { class: "button ghost" });
	const toolbar = h(
		"div",
		"row eval-toolbar",
		runOptions.harnessField,
		runButtons,
		h("div", "row", fileButton, addButton),
	);
	const loadStatus = h("div", "stack", h("p", "muted", "Loading the cases…"));
	const noticeArea = h("div", "stack");
	const problemArea = h("div", "stack");
	const errorNote = h("p", { class: "note error", role: "alert" });
	const emptyState = renderEmptyState(
		"test",
		"No cases yet",
		"A case is a task, with assertions on the response. It runs on this profile and on each of its descendants.",
	);

	const isRunning = () => progress !== null && !progress.done;

	/** Return a string that changes with the draft, the saved files or the cases. */
	const computeSignature = () => JSON.stringify([session.edits, catalog.cursor, listing?.revision, listing?.cases]);

	/** @param {string} id */
	function getCases(id) {
		return id === profileId ? listing?.cases : descendantCases.get(id);
	}

	/** @param {string[]} visibleIds */
	async function loadCases(visibleIds) {
		const newIds = visibleIds.filter((id) => id !== profileId && !requestedIds.has(id));
		for (const id of newIds) requestedIds.add(id);
		for (const id of newIds) {
			try {
				descendantCases.set(id, (await fetchCases(id)).cases);
				updateContent();
			} catch (error) {
				loadedSignature = ""; // Retry at the next poll.
				renderErrorBanner(loadStatus, error);
			}
		}
	}

	/**
	 * Return the header of the row for `row`, a case of the profile `ownerId`.
	 * @param {string} ownerId @param {CaseRow} row
	 */
	function buildCaseCell(ownerId, row) {
		function editCase() {
			openCaseDialog(ownerId, row).addEventListener("close", () => {
				if (ownerId !== profileId) requestedIds.clear();
				resultsView.update();
				resultsView.focusActiveCell();
			});
		}
		function render() {
			const isInherited = ownerId === profileId && row.profile !== profileId;
			const badges = [
				isInherited && renderBadge(`Inherited from ${row.profile}`),
				ownerId !== profileId && renderBadge(`Defined by ${row.profile}`),
				row.required && renderBadge("Required", "info"),
				!row.inherit && renderBadge("Not inherited"),
			];
			return h(
				"div",
				"case-header",
				createButton(row.id, editCase, { class: "link" }),
				catalog.access.run && createIconButton("play", `Run ${row.id}`, () => startEval({ cases: [row.id] })),
				h("small", "muted excerpt", row.task.slice(0, MAX_TASK_EXCERPT_LENGTH)),
				badges.some(Boolean) && h("div", "row", badges),
			);
		}
		return { key: "case", inputs: [ownerId, row, catalog.access.run], render };
	}

	/** Return the unsaved text of the profile, or null if it has none. Throw if the draft is invalid. */
	async function getDraft() {
		if (!session.isDirty) return null;
		const pendingError = await session.commitPending();
		if (pendingError) throw new Error(pendingError);
		const { draft, review } = await session.requireReview();
		if (draft.error) throw new Error(`The draft has an error: ${draft.error.message}`);
		return draft.changed ? { id: profileId, content: review.content } : null;
	}

	/** @param {{cases?: string[], dry_run?: boolean}} selection */
	function startEval(selection) {
		async function prepare() {
			if (isRunning()) throw new Error("An eval is running. Wait for it, or cancel it.");
			errorNote.replaceChildren();
			const request = { ...runOptions.buildRequest(), ...selection, agents: [profileId], draft: await getDraft() };
			const signature = computeSignature();
			async function send() {
				/** @type {EvalProgress} */
				const submitted = await postJson(["evals"], request);
				lastEval = { id: submitted.id, signature };
				writeTabState(storageKey, lastEval);
				showProgress({ ...submitted, state: "running", done: false, report: null });
				followLastEval();
				return null;
			}
			return { send };
		}
		/** @param {string} message */
		function onError(message) {
			if (element.isConnected) setChildren(errorNote, message);
			else showErrorToast(message);
		}
		return runAction({ target: ["evals", profileId], errorPrefix: "Not started.", prepare, onError });
	}

	/** @param {EvalProgress | null} nextProgress */
	function showProgress(nextProgress) {
		progress = nextProgress;
		const hadFocus = statusView.element.contains(document.activeElement);
		statusView.setProgress(progress);
		resultsView.setResults(progress?.results ?? [], isRunning());
		updateControls();
		if (hadFocus && !isRunning()) runButton.focus(); // The Cancel button is gone.
	}

	async function followLastEval() {
		if (!lastEval || !catalog.access.run) return;
		try {
			await followEval(lastEval.id, showProgress, abortSignal);
		} catch (error) {
			// After a restart the server has no earlier eval, which is an error only if this page was following it.
			if (isRunning() || !hasErrorCode(error, "D410")) setChildren(errorNote, formatError(error));
			lastEval = null;
			writeTabState(storageKey, null);
			showProgress(null);
		}
	}

	/** @param {boolean} hasCases @param {boolean} isOutdated */
	function renderNotice(hasCases, isOutdated) {
		if (!hasCases) return null;
		if (!catalog.access.run) {
			const command = h("code", {}, "directory serve --allow-runs");
			return renderBanner("info", ["Running an eval needs the run scope, on a server started as ", command, "."]);
		}
		if (isOutdated) return renderBanner("info", "The draft, the files or the cases have changed since this eval.");
		return null;
	}

	function updateControls() {
		const { run: canRun, propose: canPropose } = catalog.access;
		const hasCases = Boolean(listing?.cases.length || progress?.results.length) || hasDescendantCases();
		// With no case here, a descendant whose column has not been shown may still have some.
		const showsRunControls = canRun && (hasCases || Boolean(listing?.descendants.length));
		for (const control of [runOptions.harnessField, runOptions.element, runButtons]) control.hidden = !showsRunControls;
		renderIfChanged(runButton, session.isDirty, () => [
			renderIcon("play"),
			session.isDirty ? "Compare draft with saved" : "Run all",
		]);
		runButton.ariaDisabled = String(isRunning());
		dryRunButton.ariaDisabled = String(isRunning());
		toolbar.hidden = !listing;
		addButton.hidden = !canPropose;
		fileButton.hidden = !canPropose && !listing?.content;
		renderIfChanged(fileButton, canPropose, () => (canPropose ? "Edit as YAML" : "View as YAML"));
		resultsView.element.hidden = !hasCases;
		emptyState.hidden = !listing || hasCases || listing.problems.length > 0;
		const isOutdated = Boolean(listing && progress?.done) && lastEval?.signature !== computeSignature();
		renderIfChanged(noticeArea, [hasCases, isOutdated, canRun], () => renderNotice(hasCases, isOutdated));
		// A current report lists the same problems.
		const problems = progress?.report && !isOutdated ? [] : (listing?.problems ?? []);
		renderIfChanged(problemArea, problems, () => renderEvalProblems(problems));
	}

	const hasDescendantCases = () => Boolean(listing?.descendants.some((id) => descendantCases.get(id)?.length));

	function updateContent() {
		resultsView.update();
		updateControls();
	}

	async function loadListing() {
		listing = await fetchCases(profileId);
		listing.descendants = sortByAncestry(listing.descendants);
		// The server sends no event for an eval file, so the descendants' cases are also read again periodically.
		const period = Math.floor(Date.now() / DESCENDANT_REFRESH_INTERVAL_MS);
		const signature = JSON.stringify([listing, catalog.cursor, catalog.access, period]);
		if (signature !== loadedSignature) requestedIds.clear();
		loadedSignature = signature;
		renderIfChanged(loadStatus, null, () => null);
		updateContent();
		if (catalog.access.run) await runOptions.loadHarnesses();
	}

	const element = h(
		"div",
		"stack evals",
		loadStatus,
		toolbar,
		runOptions.element,
		errorNote,
		noticeArea,
		problemArea,
		statusView.element,
		resultsView.element,
		emptyState,
	);
	const reload = watchDependencies(["files", "cases", "token"], loadListing, {
		abortSignal,
		element,
		onError: (error) => renderErrorBanner(loadStatus, error),
	});

	function update() {
		updateControls();
		reload();
	}
	updateControls();
	followLastEval();
	return { element, update };
}
