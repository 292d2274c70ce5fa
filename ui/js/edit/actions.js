// Discard, delete, restore and rename, with their confirmation dialogs. Saving is in save.js.

import { runAction } from "../core/action.js";
import { buildFilePath, getJson, postJson, sendRequest } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h } from "../core/dom.js";
import { draftEvents, listAvailableDrafts, moveDrafts, removeDraft, stashDraft } from "../core/drafts.js";
import { formatPath, formatSentence, KIND_NOUNS, LAYER_LABELS } from "../core/format.js";
import { buildHref } from "../core/routes.js";
import { renderBanner, renderDiff, renderProfileLinks } from "../widgets/components.js";
import { openDialog, showToast } from "../widgets/dialogs.js";
import { fetchImpactWarning } from "./impact-warning.js";
import { clearLastSave } from "./last-save.js";

/** @import { ActionPlan } from "../core/action.js" */
/** @import { EditSession } from "./session.js" */

const DISCARD_AND_RESTORE = "Discard draft and restore";
const MAX_AFFECTED_LINKS = 12;

/**
 * Show `message` with an Undo button. The next edit removes it, because `undo` would overwrite that edit.
 * @param {string} message @param {() => unknown} undo
 */
export function showUndoToast(message, undo) {
	const toast = showToast(message, { action: { label: "Undo", run: undo } });
	draftEvents.addEventListener("edit", () => toast.remove(), { once: true });
}

/** @param {EditSession} session */
export function discardDraft(session) {
	const restoreEdits = session.discardEdits();
	const previousHash = location.hash;
	if (session.isNew) location.hash = "#/";
	showUndoToast("Draft discarded", () => {
		restoreEdits();
		location.hash = previousHash;
	});
}

/** Delete the session's file. A file that it shadowed then has its id. @param {EditSession} session */
export function deleteFile(session) {
	const target = [session.kind, session.key];
	return runAction({ target, errorPrefix: "Not deleted.", prepare: () => prepareDelete(session) });
}

/** @param {EditSession} session @returns {Promise<ActionPlan>} */
async function prepareDelete(session) {
	const { kind, key, name } = session;
	const revision = session.draft?.revision;
	/** @type {[{affected: string[], beneath: FileVersion | null, force_reason: string | null}, Child]} */
	const [removal, impactWarning] = await Promise.all([
		getJson(["editor", kind, key, "removal"]),
		fetchImpactWarning(kind, key, {}),
	]);
	const { affected, beneath: shadowedFile, force_reason: forceReason } = removal;
	const isSameLayer = shadowedFile?.source.kind === session.draft?.source?.kind;
	const lowerLayer = shadowedFile && !isSameLayer ? LAYER_LABELS[shadowedFile.source.kind].toLowerCase() : null;

	async function send() {
		const query = { revision, force: Boolean(forceReason) };
		const response = await session.runLocalWrite(() => sendRequest("DELETE", [kind, key], query));
		clearLastSave(kind, key);
		const restoreEdits = session.isDirty ? session.discardEdits() : undefined;
		if (shadowedFile) await session.refreshReview();
		else location.hash = "#/";
		const options = { expectedRevision: shadowedFile?.revision ?? "", onRestored: restoreEdits };
		const message = lowerLayer ? `Reverted to the ${lowerLayer} version` : `Deleted “${name}”`;
		showUndoToast(message, () => restoreVersion(kind, key, response.revision, options));
		return null;
	}

	function renderSuccessor() {
		if (forceReason) return renderBanner("warning", formatSentence(forceReason));
		if (!shadowedFile || !isSameLayer) return null;
		return h("p", {}, h("code", {}, formatPath(shadowedFile.source.path, catalog.project)), " then takes its id.");
	}

	function renderAffected() {
		if (!affected.length) return null;
		return renderBanner("warning", ["This also changes ", renderProfileLinks(affected, MAX_AFFECTED_LINKS), "."]);
	}

	const destination = shadowedFile ? "This file goes to history" : "It goes to the trash";
	const content = [
		h("p", {}, `${destination}, where you can restore it.`, session.isDirty && " Your unsaved changes are discarded."),
		renderSuccessor(),
		impactWarning ?? renderAffected(),
		shadowedFile && renderDiff(shadowedFile.diff, "The two texts are the same."),
	];
	const title = lowerLayer ? `Revert “${name}” to the ${lowerLayer} version?` : `Delete “${name}”?`;
	const choices = [{ label: lowerLayer ? "Revert" : `Delete ${KIND_NOUNS[kind]}`, tone: "danger" }];
	return { question: { title, content, choices }, send };
}

/**
 * @typedef {object} RestoreOptions
 * @property {string} expectedRevision the revision that the user intends to replace, or "" if they expect no file
 * @property {EditSession} [session] the file's session, if its page is open
 * @property {() => unknown} [onRestored]
 */

/**
 * Restore `revision` of the file `id` from history.
 * @param {Kind} kind @param {string} id @param {string} revision @param {RestoreOptions} options
 */
export function restoreVersion(kind, id, revision, options) {
	const prepare = () => prepareRestore(kind, id, revision, options);
	return runAction({ target: [kind, id], errorPrefix: "Not restored.", prepare });
}

/**
 * @param {Kind} kind @param {string} id @param {string} revision @param {RestoreOptions} options
 * @returns {Promise<ActionPlan>}
 */
async function prepareRestore(kind, id, revision, { expectedRevision, session, onRestored }) {
	/** @type {[FileVersion, Child, StoredDraft[]]} */
	const [{ replaces, diff }, impactWarning, availableDrafts] = await Promise.all([
		getJson(["editor", kind, id, "versions", revision]),
		fetchImpactWarning(kind, id, { version: revision }),
		listAvailableDrafts(kind, id),
	]);
	// The page would open one of these drafts instead of the restored text.
	const maskingDrafts = session
		? []
		: availableDrafts.filter((draft) => !draft.isStashed && draft.base.revision !== revision);
	const hasDraft = session?.isDirty || maskingDrafts.length > 0;
	const replacesNewerFile = Boolean(replaces && diff) && replaces !== expectedRevision;

	/** @param {string} choice */
	async function send(choice) {
		await postJson(buildFilePath(kind, id, "restore"), { revision, replaces });
		clearLastSave(kind, id);
		if (choice !== DISCARD_AND_RESTORE) {
			const drafts = session?.isDirty ? [session.state] : maskingDrafts;
			for (const draft of drafts) stashDraft(kind, id, draft);
		}
		maskingDrafts.forEach(removeDraft);
		if (session?.isDirty) session.discardEdits();
		await catalog.refresh();
		onRestored?.();
		location.hash = buildHref(kind, id);
		return "Restored";
	}
	if (!hasDraft && !replacesNewerFile && !impactWarning) return { send };

	const newerFileMessage = `A newer ${KIND_NOUNS[kind]} has this id. Restoring replaces it, and it goes to history.`;
	const content = [
		replacesNewerFile && [renderBanner("warning", newerFileMessage), renderDiff(diff)],
		impactWarning,
		hasDraft && h("p", {}, "You have an unsaved draft of this. If you keep it, it is set aside to open later."),
	];
	const choices = hasDraft
		? [
				{ label: DISCARD_AND_RESTORE, tone: "danger" },
				{ label: "Keep draft and restore", tone: "primary" },
			]
		: [{ label: "Restore anyway", tone: "danger" }];
	return { question: { title: `Restore “${session?.name ?? id}”?`, content, choices }, send };
}

/** @param {EditSession} session */
export function openRenameDialog(session) {
	const { kind, key } = session;
	const revision = session.draft?.revision;
	const input = h("input", { class: "mono", value: key, spellcheck: "false", autocomplete: "off" });
	const dependentIds = session.review?.used_by ?? [];

	async function renameFileAndDrafts() {
		const response = await postJson([kind, key, "rename"], { to: input.value.trim(), revision });
		const newId = kind === "agents" ? response.id : response.name;
		await moveDrafts(kind, key, newId);
		return newId;
	}

	async function send() {
		const newId = await session.runLocalWrite(renameFileAndDrafts);
		location.replace(buildHref(kind, newId));
		return `Renamed to ${newId}`;
	}

	/** Rethrow, so that the dialog stays open and shows `message`. @param {string} message */
	function onError(message) {
		throw new Error(message);
	}

	async function submitRename() {
		if (input.value.trim() === key) return;
		await runAction({ target: [kind, key], errorPrefix: "Not renamed.", prepare: () => ({ send }), onError });
	}

	const helpText = [
		dependentIds.length > 0 && [renderProfileLinks(dependentIds), " will be updated. "],
		"Anything outside that uses the old id must be changed by hand.",
	];
	openDialog(
		`Rename “${session.name}”`,
		[h("label", "field", h("span", "label", "New id"), input), h("p", "muted", helpText)],
		[{ label: "Rename", tone: "primary", run: submitRename }],
	);
	input.select();
}
