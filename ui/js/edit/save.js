// Saving a draft.

import { runAction } from "../core/action.js";
import { buildFilePath, getJson, hasErrorCode, isUnconfirmed, postJson, sendRequest } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h } from "../core/dom.js";
import { formatCount, formatError } from "../core/format.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { renderDiff, renderProfileLinks } from "../widgets/components.js";
import { openDialog, showErrorToast, showToast } from "../widgets/dialogs.js";
import { discardDraft } from "./actions.js";
import { openConflictDialog } from "./conflict.js";
import { fetchImpactWarning } from "./impact-warning.js";
import { recordSave } from "./last-save.js";

/** @import { ActionPlan } from "../core/action.js" */
/** @import { EditSession } from "./session.js" */
/** @typedef {{id: string, content: string, expectedRevision: string | null}} WriteRequest */

const MAX_AFFECTED_LINKS = 40;

/** Return whether `error` is a stale revision or an id that already exists. @param {unknown} error */
const isConflict = (error) => hasErrorCode(error, "D412") || hasErrorCode(error, "D414");

/** Return whether the principal may propose changes but not save them. */
export const isProposer = () => catalog.access.propose && !catalog.access.write;

/** @param {EditSession} session */
export function saveDraft(session) {
	return runAction({
		target: [session.kind, session.key],
		errorPrefix: "Not saved.",
		prepare: () => session.runSavePreparation(() => prepareSave(session)),
		onError(_, error) {
			if (session.abortSignal.aborted) {
				showErrorToast(`“${session.name}” was not saved, and is still a draft. ${formatError(error)}`);
			} else {
				session.setSaveError(error);
			}
		},
	});
}

/** Open the dialog that proposes the draft. Its code is loaded on first use. @param {EditSession} session */
export async function startProposal(session) {
	try {
		const { proposeDraft } = await import("../proposals/propose-dialog.js");
		await proposeDraft(session);
	} catch (error) {
		session.setSaveError(error);
	}
}

/** Save or propose in a later task, after the open dialog has closed. @param {EditSession} session */
function scheduleSave(session, isProposal = isProposer()) {
	setTimeout(() => (isProposal ? startProposal(session) : saveDraft(session)));
}

/** Open the conflict dialog, and save or propose the merged result. @param {EditSession} session */
export function resolveConflict(session, { isProposal = isProposer() } = {}) {
	/** @param {DraftEdits} edits @param {BaseVersion} base */
	function onResolve(edits, base) {
		session.replaceEdits(edits, base);
		scheduleSave(session, isProposal);
	}
	return openConflictDialog(session, { onResolve, onDiscard: () => discardDraft(session), isProposal });
}

/** Show the diff that a save would write. @param {EditSession} session */
export async function openReviewDialog(session) {
	const comboboxError = await session.commitPending();
	if (comboboxError) throw new Error(comboboxError);
	const { diff, affected } = (await session.requireReview()).review;
	const content = [
		renderDiff(diff),
		affected.length > 0 && h("p", {}, "This also changes ", renderProfileLinks(affected, MAX_AFFECTED_LINKS), "."),
	];
	const label = isProposer() ? "Propose changes" : "Save changes";
	const saveAction = { label, tone: "primary", run: () => scheduleSave(session) };
	openDialog("Your changes", content, [saveAction], "Close");
}

/** @param {EditSession} session @returns {Promise<ActionPlan | null>} */
async function prepareSave(session) {
	session.setSaveError(null);
	const comboboxError = await session.commitPending();
	if (comboboxError) throw new Error(comboboxError);
	const createdRevision = session.lastCreate ? await findWrittenRevision(session.kind, session.lastCreate) : null;
	const { draft, review } = await session.requireReview();
	if (!session.isDirty) {
		showToast("There is nothing to save", { iconName: "info" });
		return null;
	}
	session.hasAttemptedSave = true;
	const { edits, base, lastCreate } = session;
	/** @type {WriteRequest} */
	const write = { id: draft.id, content: review.content, expectedRevision: draft.revision ? base.revision : null };
	// If an earlier create succeeded without a response, update its file.
	if (lastCreate && createdRevision && (!edits.id || edits.id === lastCreate.requestedId)) {
		write.id = lastCreate.id;
		write.expectedRevision = createdRevision;
	}
	const isIdTakenBySelf = write.expectedRevision && draft.error?.rule === "bad-id" && !review.left_out;
	if (!isIdTakenBySelf && (await showBlockingError(session))) return null;

	async function send() {
		let response;
		try {
			response = await session.commitSave(write, edits, () => sendWrite(session, write));
		} catch (error) {
			if (!isConflict(error)) throw error;
			await session.refreshReview();
			if (await showBlockingError(session)) return null;
			throw error;
		}
		const after = { content: write.content, revision: response.revision };
		recordSave(session.kind, write.id, { before: base, after, text: review.text });
		if (session.isNew && !session.abortSignal.aborted) openCreatedFile(session.kind, write.id);
		const affectedCount = response.affected.length;
		return affectedCount
			? `Saved. ${formatCount(affectedCount, session.kind === "skills" ? "profile" : "other profile")} changed too.`
			: "Saved";
	}

	const warning = await fetchImpactWarning(session.kind, write.id, { content: write.content });
	if (!warning) return { send };
	const choices = [{ label: "Save anyway", tone: "danger" }];
	return { question: { title: `Save “${session.name || write.id}”?`, content: warning, choices }, send };
}

/** Show the error or the conflict that blocks a save, and return whether there is one. @param {EditSession} session */
async function showBlockingError(session) {
	const { error, revision } = session.draft ?? {};
	const hasConflict = session.isOutdated && Boolean(revision);
	if (!error && !hasConflict) return false;
	if (session.abortSignal.aborted) throw new Error(error?.message ?? "It was changed elsewhere.");
	if (error) session.dispatchEvent(new Event("invalid"));
	else await resolveConflict(session);
	return true;
}

/** @param {EditSession} session @param {WriteRequest} write @returns {Promise<WriteResponse>} */
async function sendWrite(session, { id, content, expectedRevision }) {
	const { kind } = session;
	const previousCreate = session.lastCreate;
	// Store it before the request, so that a save after a reload also finds the file.
	if (session.isNew && !expectedRevision) session.setLastCreate({ id, content, requestedId: session.edits.id });
	try {
		if (expectedRevision) return await sendRequest("PUT", [kind, id], { content, revision: expectedRevision });
		if (kind === "skills") throw new Error("This skill no longer exists. Restore its directory, and save again.");
		const idParameter = kind === "agents" ? "id" : "name";
		return await postJson([kind], { [idParameter]: id, content });
	} catch (error) {
		// A browser or a proxy may repeat a request whose response was lost, and the repeat then conflicts with the first.
		if (isUnconfirmed(error) || isConflict(error)) {
			const revision = await findWrittenRevision(kind, { id, content }).catch(() => null);
			if (revision) return { revision, affected: [] };
		}
		if (session.isNew && !isUnconfirmed(error)) session.setLastCreate(previousCreate);
		throw error;
	}
}

/**
 * Return the revision of the file `id` if it has `content`, or else null.
 * @param {Kind} kind @param {{id: string, content: string}} write
 * @returns {Promise<string | null>}
 */
async function findWrittenRevision(kind, { id, content }) {
	await catalog.refresh();
	if (catalog.refreshError) throw catalog.refreshError;
	if (!catalog.entries[kind].has(id)) return null;
	const file = await getJson(buildFilePath(kind, id, "source"));
	return file.content === content ? file.revision : null;
}

/** Open the file `id`, or the profile for which it was written as a fragment. @param {Kind} kind @param {string} id */
function openCreatedFile(kind, id) {
	const profileId = getCurrentRoute().query.get("for");
	if (profileId) location.replace(`${buildHref("agents", profileId)}?include=${encodeURIComponent(id)}`);
	else location.replace(buildHref(kind, id));
}
