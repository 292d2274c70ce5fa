// The dialogs that write a profile's eval file: one case as a form, or the whole file as text.

import { getJson, postJson, sendRequest } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h, loadStylesheet, setChildren } from "../core/dom.js";
import { buildHref } from "../core/routes.js";
import { readTabState, writeTabState } from "../core/storage.js";
import { renderBanner } from "../widgets/components.js";
import { createSmallButton, openDialog, showToast } from "../widgets/dialogs.js";
import { renderField, runDialogAction } from "../widgets/form-dialog.js";
import { buildCase, buildFormValues, createCaseForm } from "./case-form.js";
import { renderTextBlock } from "./result-dialog.js";

const MAX_SUGGESTED_ID_LENGTH = 40;
const RECOVERED_MESSAGE = "Your unsaved changes were recovered.";

loadStylesheet("ui/css/case-form.css");

/** @param {string} profileId @returns {Promise<CaseListing>} */
export const fetchCases = (profileId) => getJson(["agents", profileId, "cases"]);

/** @param {string} profileId @param {string} errorPrefix @param {() => Promise<string | null>} send */
const runCaseAction = (profileId, errorPrefix, send) =>
	runDialogAction({ target: ["cases", profileId], errorPrefix, prepare: () => ({ send }), invalidates: "cases" });

/** Return the JSON of the case's own keys, by which a change is detected. @param {EvalCase | undefined} evalCase */
const serializeCase = (evalCase) => (evalCase ? JSON.stringify(buildFormValues(evalCase)) : "");

/**
 * Store the result of `getState` after each edit in `dialog`, so that Escape, a link or a reload loses no text.
 * The Cancel button discards it.
 * @param {HTMLDialogElement} dialog @param {string} storageKey @param {() => unknown} getState
 */
function persistEdits(dialog, storageKey, getState) {
	for (const type of ["input", "change"]) {
		dialog.addEventListener(type, () => dialog.open && writeTabState(storageKey, getState()));
	}
	dialog.querySelector("footer button")?.addEventListener("click", () => writeTabState(storageKey, null));
}

/**
 * Ask for a title and propose `change`. The edits under `storageKey` are kept until the server has stored it.
 * @param {ProposedChange} change @param {string} storageKey
 */
async function proposeEvalFile(change, storageKey) {
	const { openProposeDialog } = await import("../proposals/propose-dialog.js");
	await openProposeDialog(change, null, () => writeTabState(storageKey, null));
}

/**
 * Describe where the case `row` comes from, as the profile `profileId` has it.
 * @param {string} profileId @param {CaseRow} row
 */
function renderOrigin(profileId, row) {
	if (row.profile === profileId) return null;
	const link = h("a", { href: buildHref("agents", row.profile, "evals") }, row.profile);
	const consequence = row.required
		? "It is required, so it can be changed only there."
		: `Saving redefines it for ${profileId} and its descendants.`;
	if (row.skipped) {
		return renderBanner("info", ["Inherited from ", link, `, and skipped by ${row.skipped_by}: ${row.skipped}`]);
	}
	return renderBanner("info", ["Inherited from ", link, ". ", catalog.access.propose && consequence]);
}

/** @param {string} profileId @param {CaseListing} listing the cases before the deletion @param {string} caseId */
async function deleteCase(profileId, listing, caseId) {
	const path = ["agents", profileId, "cases"];
	const { revision } = await sendRequest("DELETE", [...path, caseId], { revision: listing.revision });
	async function restoreCase() {
		await sendRequest("PUT", path, { content: listing.content, revision });
		return `Restored “${caseId}”`;
	}
	const action = { label: "Undo", run: () => runCaseAction(profileId, "Not restored.", restoreCase) };
	showToast(`Deleted “${caseId}”`, { action });
	return null;
}

/**
 * Open the form for a case of the profile `profileId`.
 * @param {string} profileId
 * @param {{title: string, draftKey: string, initialCase: EvalCase, row?: CaseRow, intro?: Child}} options
 * `row` is the existing case, if the form edits one. `draftKey` identifies the form's unsaved changes.
 */
function openCaseForm(profileId, { title, draftKey, initialCase, row, intro }) {
	const isOwn = row?.profile === profileId;
	const isLocked = !isOwn && Boolean(row?.required || row?.skipped_by === profileId);
	const isReadOnly = !catalog.access.propose || isLocked;
	const storageKey = JSON.stringify(["case", catalog.project, profileId, draftKey]);
	/** @type {{values: import("./case-form.js").CaseFormValues, base: string} | null} */
	const storedState = isReadOnly ? null : readTabState(storageKey);
	const state = storedState ?? { values: buildFormValues(initialCase), base: serializeCase(row) };

	/** Return the current cases. Throw, once, if another writer has changed this case since the form was opened. */
	async function fetchCheckedListing() {
		const listing = await fetchCases(profileId);
		const currentCase = serializeCase(listing.cases.find(({ id }) => id === row?.id));
		if (currentCase === state.base) return listing;
		state.base = currentCase;
		throw new Error("This case was changed elsewhere while you were editing. Try again to replace that change.");
	}

	async function saveCase() {
		const evalCase = buildCase(state.values);
		const { cases, revision } = await fetchCheckedListing();
		const duplicate = evalCase.id !== row?.id && cases.find(({ id }) => id === evalCase.id);
		if (duplicate) throw new Error(`The case “${evalCase.id}” already exists in ${duplicate.path}. Choose another id.`);
		const previousId = isOwn ? row.id : null;
		if (!catalog.access.write) {
			const path = ["agents", profileId, "cases", "preview"];
			await proposeEvalFile(await postJson(path, { case: evalCase, previous_id: previousId }), storageKey);
			return null;
		}
		await postJson(["agents", profileId, "cases"], { case: evalCase, previous_id: previousId, revision });
		writeTabState(storageKey, null);
		const action = { label: "Open Evals", run: () => location.assign(buildHref("agents", profileId, "evals")) };
		showToast(`Saved the case “${evalCase.id}”`, intro ? { action } : {});
		return null;
	}

	async function removeCase() {
		await deleteCase(profileId, await fetchCheckedListing(), initialCase.id);
		writeTabState(storageKey, null);
		return null;
	}

	const label = catalog.access.write ? "Save case" : "Propose case";
	const actions = [{ label, tone: "primary", run: () => runCaseAction(profileId, "Not saved.", saveCase) }];
	if (isOwn && catalog.access.write) {
		actions.unshift({
			label: "Delete case",
			tone: "",
			run: () => runCaseAction(profileId, "Not deleted.", removeCase),
		});
	}
	const content = h(
		"div",
		"stack case-form",
		storedState && renderBanner("info", `${RECOVERED_MESSAGE} Cancel discards them.`),
		row && renderOrigin(profileId, row),
		intro,
		createCaseForm(state.values, isReadOnly),
	);
	const dialog = openDialog(title, content, isReadOnly ? [] : actions, isReadOnly ? "Close" : "Cancel");
	if (!isReadOnly) persistEdits(dialog, storageKey, () => state);
	return dialog;
}

/** Open the existing case `row` of the profile `profileId`. @param {string} profileId @param {CaseRow} row */
export const openCaseDialog = (profileId, row) =>
	openCaseForm(profileId, { title: `Case “${row.id}”`, draftKey: `case ${row.id}`, initialCase: row, row });

/**
 * Return a case with one blank assertion and a row for each required variable.
 * @param {string} profileId @returns {Promise<EvalCase>}
 */
async function buildBlankCase(profileId) {
	/** A profile that does not resolve can still have cases. @type {{required_variables?: string[]}} */
	const profile = await getJson(["agents", profileId]).catch(() => ({}));
	const variables = Object.fromEntries((profile.required_variables ?? []).map((name) => [name, ""]));
	return { id: "", task: "", variables, files: {}, expect: [{ contains: "" }], required: false, inherit: true };
}

/** @param {string} profileId */
export async function openNewCaseDialog(profileId) {
	return openCaseForm(profileId, { title: "New case", draftKey: "new", initialCase: await buildBlankCase(profileId) });
}

/**
 * Open a new case with the task of `run`.
 * @param {Run} run @param {string} task @param {Record<string, string>} variables
 */
export async function openRunAsCaseDialog(run, task, variables) {
	const blankCase = await buildBlankCase(run.profile.id);
	const words =
		task
			.slice(0, MAX_SUGGESTED_ID_LENGTH + 1)
			.toLowerCase()
			.match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
	if (task.length > MAX_SUGGESTED_ID_LENGTH && words.length > 1) words.pop(); // The last word may be incomplete.
	const initialCase = { ...blankCase, id: words.join("-"), task, variables: { ...blankCase.variables, ...variables } };
	const intro = [
		h("p", "muted", `Add the assertions that a good response of ${run.profile.id} must pass.`),
		run.result && renderTextBlock("Result of the run", run.result),
	];
	return openCaseForm(run.profile.id, { title: "Save as a case", draftKey: `run ${run.id}`, initialCase, intro });
}

/** Open the text of the eval file in `listing`. @param {CaseListing} listing */
export function openEvalFileDialog(listing) {
	const profileId = listing.id;
	const storageKey = JSON.stringify(["eval-file", catalog.project, profileId]);
	const isReadOnly = !catalog.access.propose;
	/** @type {{content: string, revision: string} | null} */
	const storedState = isReadOnly ? null : readTabState(storageKey);
	let { revision } = storedState ?? listing;
	const textInput = h("textarea", { class: "prose", spellcheck: "false", readonly: isReadOnly });
	textInput.value = (storedState ?? listing).content;
	const conflictArea = h("div", "stack");

	/** Show the text that another writer saved, until the user agrees to replace it. @param {CaseListing} current */
	function showConflict(current) {
		function acceptRevision() {
			revision = current.revision;
			setChildren(conflictArea);
			textInput.focus();
		}
		const message = "The file was changed elsewhere, to the text below. Copy what you need into yours.";
		const banner = renderBanner("warning", message, createSmallButton("Replace it with mine", acceptRevision));
		setChildren(conflictArea, banner, renderTextBlock("The saved file", current.content));
	}

	async function saveFile() {
		const current = await fetchCases(profileId);
		if (current.revision !== revision) {
			showConflict(current);
			throw new Error("The file was changed elsewhere.");
		}
		// A textarea converts every line ending to LF.
		const content = current.content.includes("\r\n") ? textInput.value.replaceAll("\n", "\r\n") : textInput.value;
		if (!catalog.access.write) {
			await proposeEvalFile({ kind: "evals", id: profileId, content, revision }, storageKey);
			return null;
		}
		await sendRequest("PUT", ["agents", profileId, "cases"], { content, revision });
		writeTabState(storageKey, null);
		return "Saved the eval file";
	}

	const content = h(
		"div",
		"stack case-form",
		storedState && renderBanner("info", `${RECOVERED_MESSAGE} Cancel discards them.`),
		renderField("YAML", textInput, "To skip an inherited case, add “skip:” with its id and a reason."),
		conflictArea,
	);
	const label = catalog.access.write ? "Save file" : "Propose file";
	const action = { label, tone: "primary", run: () => runCaseAction(profileId, "Not saved.", saveFile) };
	const title = `The eval file of ${profileId}`;
	const dialog = openDialog(title, content, isReadOnly ? [] : [action], isReadOnly ? "Close" : "Cancel");
	if (!isReadOnly) persistEdits(dialog, storageKey, () => ({ content: textInput.value, revision }));
	textInput.focus();
}
