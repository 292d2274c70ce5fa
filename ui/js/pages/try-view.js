// The "Try it" tab. Its task and last run are stored for each profile until the browser tab closes.

import { runAction } from "../core/action.js";
import { getJson, isUnconfirmed, postJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged, setChildren } from "../core/dom.js";
import { formatError } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref } from "../core/routes.js";
import { readTabState, writeTabState } from "../core/storage.js";
import { renderBanner } from "../widgets/components.js";
import { showErrorToast, showToast } from "../widgets/dialogs.js";
import { updateHarnessOptions } from "../widgets/harness-options.js";
import { renderIcon } from "../widgets/icons.js";
import { createRunView, fetchRunTask } from "./run-view.js";

/** @import { EditSession } from "../edit/session.js" */

/**
 * A submit request that has no response yet.
 * @typedef {object} Submission
 * @property {string} task
 * @property {string} harness
 * @property {Variables} [variables]
 * @property {string} [previousRunId] the profile's newest run before the request
 */

/** @typedef {Record<string, string>} Variables */
/** @typedef {{task: string, harness: string, runId: string, variables?: Variables, runVariables?: Variables, submission?: Submission}} TryState */

const MAX_CANDIDATE_RUNS = 50;

/**
 * Return the newest runs of a profile in this project.
 * @param {string} profileId
 * @param {number} limit
 * @returns {Promise<Run[]>}
 */
async function listRecentRuns(profileId, limit) {
	return (await getJson(["runs"], { agent: profileId, project: catalog.project, limit })).runs;
}

/**
 * Return the id of the run that `submission` started, or null.
 * @param {string} profileId
 * @param {Submission} submission
 */
async function findSubmittedRun(profileId, { task, harness, previousRunId }) {
	for (const run of await listRecentRuns(profileId, MAX_CANDIDATE_RUNS)) {
		if (run.id === previousRunId) break;
		if (run.harness.id === harness && (await fetchRunTask(run.id)).trim() === task.trim()) return run.id;
	}
	return null;
}

/** @param {EditSession} session @returns {View} */
export function createTryView(session) {
	const { key: profileId, abortSignal } = session;
	const stateKey = JSON.stringify(["try", catalog.project, profileId]);
	/** @type {TryState} */
	const state = readTabState(stateKey) ?? { task: "", harness: "", runId: "" };

	const taskInput = h("textarea", {
		rows: 4,
		class: "prose short",
		oninput: () => updateState({ task: taskInput.value }),
	});
	taskInput.value = state.task;
	const harnessSelect = h("select", { onchange: () => updateState({ harness: harnessSelect.value }) });
	const approveSwitch = h("input", { type: "checkbox", role: "switch" });
	const loadErrorNote = h("p", { class: "note error", role: "alert" });
	const runErrorNote = h("p", { class: "note error", role: "alert" });
	const runArea = h("div", "stack");
	const unsavedWarning = renderBanner("warning", "A run uses the saved profile. Save first to try your changes.");
	const runButton = createButton([renderIcon("play"), "Run"], submitRun, { class: "button primary" });
	/** The harness that the first option names. @type {string | null} */
	let defaultHarness = null;
	/** The saved profile's harness and required variables, and the catalog's cursor when they were read. */
	let savedProfile = { cursor: "", harness: null, requiredVariables: /** @type {string[]} */ ([]) };
	const variableFields = h("div", { class: "columns", hidden: true });

	/** @param {Partial<TryState>} changes */
	function updateState(changes) {
		Object.assign(state, changes);
		writeTabState(stateKey, state);
	}

	/** Return the typed values of the required variables. One that is blank is omitted, so the server names it. */
	function getVariables() {
		const entries = Object.entries(state.variables ?? {});
		return Object.fromEntries(
			entries.filter(([name, value]) => value && savedProfile.requiredVariables.includes(name)),
		);
	}

	/** @param {string} name */
	function renderVariableField(name) {
		const input = h("input", { oninput: () => updateState({ variables: { ...getVariables(), [name]: input.value } }) });
		input.value = new Map(Object.entries(getVariables())).get(name) ?? "";
		return h("label", "field", h("span", "label", `Value of ${name}`), input);
	}

	async function loadHarnesses() {
		const { cursor } = catalog;
		if (savedProfile.cursor !== cursor && catalog.entries.agents.has(profileId)) {
			const { harness, required_variables: requiredVariables = [] } = await getJson(["agents", profileId]);
			savedProfile = { cursor, harness, requiredVariables };
			variableFields.hidden = !requiredVariables.length;
			renderIfChanged(variableFields, requiredVariables, () => requiredVariables.map(renderVariableField));
		}
		/** @type {HarnessListing} */
		const listing = await getJson(["harnesses"]);
		defaultHarness = savedProfile.harness ?? listing.default;
		// Without a default, no harness is preselected, because a run may cost money.
		const defaultLabel = defaultHarness ? `${defaultHarness} (default)` : "Choose one…";
		updateHarnessOptions(harnessSelect, listing.harnesses, state.harness, defaultLabel);
		loadErrorNote.replaceChildren();
	}

	/** Show the run that an unconfirmed request started, and return whether there is one. */
	async function recoverSubmittedRun() {
		const runId = state.submission ? await findSubmittedRun(profileId, state.submission) : null;
		if (runId) openRun(runId);
		return runId !== null;
	}

	async function prepareRun() {
		runErrorNote.replaceChildren();
		const task = taskInput.value;
		// Always name the displayed harness, even if the default has changed since it was read.
		const harness = harnessSelect.value || defaultHarness;
		if (!task.trim()) throw new Error("Write a task first.");
		if (!harness) throw new Error("Choose a harness first. This profile has no default.");
		const mode = session.previewOptions.mode || null;
		const request = {
			agent: profileId,
			task,
			harness,
			mode,
			variables: getVariables(),
			approve: approveSwitch.checked,
		};
		if (await recoverSubmittedRun()) {
			showToast("Your earlier request started this run, so no new run was started.", { iconName: "info" });
			return null;
		}
		const [previousRun] = await listRecentRuns(profileId, 1);
		const submission = { task, harness, variables: request.variables, previousRunId: previousRun?.id };

		async function send() {
			updateState({ submission }); // Store it before the request, so that it also survives a reload.
			try {
				openRun((await postJson(["runs"], request)).id);
			} catch (error) {
				if (!isUnconfirmed(error)) updateState({ submission: undefined });
				const isRecovered = await recoverSubmittedRun().catch(() => false);
				if (!isRecovered) throw error;
			}
			return null;
		}
		return { send };
	}

	function submitRun() {
		/** @param {string} message */
		function onError(message) {
			if (element.isConnected) setChildren(runErrorNote, message);
			else showErrorToast(message);
		}
		return runAction({
			target: ["try", profileId],
			errorPrefix: "Not started.",
			prepare: prepareRun,
			invalidates: "runs",
			onError,
		});
	}

	/** @param {string} runId */
	function openRun(runId) {
		updateState({ runId, runVariables: state.submission?.variables, submission: undefined });
		showRun();
	}

	function showRun() {
		runButton.disabled = true;
		const link = h("a", { class: "link", href: buildHref("runs", state.runId) }, "Open the record of this run");
		const runView = createRunView(
			state.runId,
			abortSignal,
			() => runButton.removeAttribute("disabled"),
			state.runVariables,
		);
		setChildren(runArea, link, runView);
	}

	function update() {
		taskInput.placeholder = String(session.getValue("composer_placeholder") ?? "What should the agent do?");
		unsavedWarning.hidden = !session.isDirty;
		reloadHarnesses();
	}

	const element = h(
		"div",
		"stack fields",
		unsavedWarning,
		h("label", "field", h("span", "label", "Task"), taskInput),
		variableFields,
		h("label", "row", approveSwitch, "Let it write files and run commands without asking"),
		h("div", "row align-end", h("label", "field grow", h("span", "label", "Harness"), harnessSelect), runButton),
		loadErrorNote,
		runErrorNote,
		runArea,
	);
	const reloadHarnesses = watchDependencies(["files", "harnesses"], loadHarnesses, {
		abortSignal,
		element,
		onError: (error) => setChildren(loadErrorNote, formatError(error)),
	});
	if (state.runId) showRun();
	return { element, update };
}
