// Proposing a draft, as a new proposal or as part of one of the user's open proposals.

import { getJson, hasErrorCode, postJson, sendRequest } from "../core/api.js";
import { h } from "../core/dom.js";
import { buildHref, getCurrentRoute } from "../core/routes.js";
import { fetchImpactWarning } from "../edit/impact-warning.js";
import { resolveConflict } from "../edit/save.js";
import { renderBanner, renderDiff, renderProfileLinks } from "../widgets/components.js";
import { openDialog, showToast } from "../widgets/dialogs.js";
import { renderField, runDialogAction } from "../widgets/form-dialog.js";
import { canUpdate, listOpenProposals } from "./queries.js";

/** @import { EditSession } from "../edit/session.js" */

const MAX_TITLE_LENGTH = 200;
const MAX_AFFECTED_LINKS = 40;

/** @param {ProposalFile} file @param {ProposedChange} change */
const isSameFile = (file, change) => file.kind === change.kind && file.id === change.id;

/** Check the draft of `session` as a save would, then ask for a title and propose it. @param {EditSession} session */
export async function proposeDraft(session) {
	session.setSaveError(null);
	const comboboxError = await session.commitPending();
	if (comboboxError) throw new Error(comboboxError);
	const { draft, review } = await session.requireReview();
	if (!session.isDirty) {
		showToast("There is nothing to propose", { iconName: "info" });
		return;
	}
	session.hasAttemptedSave = true;
	if (draft.error) {
		session.setSaveError(null); // The save bar now shows the draft's error.
		session.dispatchEvent(new Event("invalid"));
		return;
	}
	if (session.isOutdated && draft.revision) {
		await resolveConflict(session, { isProposal: true });
		return;
	}
	const { kind, edits } = session;
	const revision = (draft.revision && session.base.revision) || "";
	const { affected, content, diff } = review;
	const summary = [
		await fetchImpactWarning(kind, draft.id, { content }),
		renderDiff(diff),
		affected.length > 0 && h("p", {}, "It would also change ", renderProfileLinks(affected, MAX_AFFECTED_LINKS), "."),
	];
	await openProposeDialog({ kind, id: draft.id, content, revision }, summary, () => {
		if (session.edits === edits) session.discardEdits(); // An edit made while the dialog loaded stays a draft.
	});
}

/**
 * Ask for a title or an open proposal, send `change`, and open the proposal's page.
 * @param {ProposedChange} change
 * @param {Child} summary describes the change
 * @param {() => unknown} [onProposed] runs once the server has stored the text
 */
export async function openProposeDialog(change, summary, onProposed) {
	const ownProposals = (await listOpenProposals()).filter(canUpdate);
	if (document.querySelector("dialog[open].propose-dialog")) return;
	const revisedId = getCurrentRoute().query.get("proposal");
	const titleInput = h("input", { maxlength: MAX_TITLE_LENGTH, autocomplete: "off" });
	const targetSelect = h(
		"select",
		{ onchange: updateFields },
		h("option", { value: "" }, "A new proposal"),
		ownProposals.map(({ id, title }) => h("option", { value: id, selected: id === revisedId }, title)),
	);
	const titleField = renderField("Title", titleInput, "Nothing is served until someone applies or merges it.");
	const replacementNotice = renderBanner("warning", "This replaces that proposal's earlier text for this file.");

	function updateFields() {
		const target = ownProposals.find(({ id }) => id === targetSelect.value);
		titleField.hidden = Boolean(target);
		replacementNotice.hidden = target?.id === revisedId || !target?.files.some((file) => isSameFile(file, change));
	}

	async function send() {
		const targetId = targetSelect.value;
		if (!targetId && !titleInput.value.trim()) throw new Error("Give the proposal a title.");
		const request = targetId
			? addToProposal(targetId, change)
			: postJson(["proposals"], { title: titleInput.value, changes: [change] });
		/** @type {Proposal} */
		const proposal = await request.catch((error) => {
			if (hasErrorCode(error, "D412")) throw new Error("A file has changed meanwhile. Close this, and propose again.");
			throw error;
		});
		onProposed?.();
		location.hash = buildHref("proposals", proposal.id);
		return "Proposed";
	}

	const run = () =>
		runDialogAction({
			target: ["proposals", change.kind, change.id],
			errorPrefix: "Not proposed.",
			prepare: () => ({ send }),
			invalidates: "refs",
		});
	updateFields();
	const fields = [ownProposals.length > 0 && renderField("Add to", targetSelect), titleField, replacementNotice];
	const dialog = openDialog("Propose this change", [fields, summary], [{ label: "Propose", tone: "primary", run }]);
	dialog.classList.add("propose-dialog");
}

/** Update the proposal `id` so that it has `change` and its changes to other files. @param {string} id @param {ProposedChange} change */
async function addToProposal(id, change) {
	/** @type {ProposalReview} */
	const review = await getJson(["proposals", id]);
	const otherChanges = review.changes.filter((file) => !isSameFile(file, change));
	if (otherChanges.some(({ content }) => content === null)) {
		throw new Error("That proposal deletes a file, so it cannot be extended. Make a new proposal.");
	}
	const changes = [...otherChanges.map(({ kind, id, content, revision }) => ({ kind, id, content, revision })), change];
	return sendRequest("PUT", ["proposals", id], { changes, commit: review.commit });
}
