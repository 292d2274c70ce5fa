// Applying, rejecting, withdrawing and revising a proposal.

import { runAction } from "../core/action.js";
import { postJson, sendRequest } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h } from "../core/dom.js";
import { acquireDraft, stashDraft, storeDraft } from "../core/drafts.js";
import { formatCount } from "../core/format.js";
import { buildHref } from "../core/routes.js";
import { openDialog } from "../widgets/dialogs.js";
import { renderField, runDialogAction } from "../widgets/form-dialog.js";

const MAX_REASON_LENGTH = 2000;

/** Ask for confirmation, and apply the version of the proposal that the page shows. @param {ProposalReview} review */
export function applyProposal({ id, title, commit, affected }) {
	async function send() {
		await postJson(["proposals", id, "apply"], { commit });
		await catalog.refresh();
		return "Applied";
	}
	const content = h("p", {}, `It is served at once, and reaches ${formatCount(affected.length, "profile")}.`);
	const question = { title: `Apply “${title}”?`, content, choices: [{ label: "Apply", tone: "primary" }] };
	return runAction({
		target: ["proposals", id],
		errorPrefix: "Not applied.",
		prepare: () => ({ question, send }),
		invalidates: "refs",
	});
}

/** @param {Proposal} proposal */
export function openRejectDialog({ id, title }) {
	const reasonInput = h("input", { maxlength: MAX_REASON_LENGTH, autocomplete: "off" });
	async function send() {
		await postJson(["proposals", id, "reject"], { reason: reasonInput.value });
		return "Rejected";
	}
	const run = () =>
		runDialogAction({
			target: ["proposals", id],
			errorPrefix: "Not rejected.",
			prepare: () => ({ send }),
			invalidates: "refs",
		});
	const field = renderField("Reason", reasonInput, "Optional. Its author can read this, and keeps the text.");
	openDialog(`Reject “${title}”?`, field, [{ label: "Reject", tone: "danger", run }]);
}

/** @param {Proposal} proposal */
export function withdrawProposal({ id, title }) {
	async function send() {
		await sendRequest("DELETE", ["proposals", id]);
		return "Withdrawn";
	}
	const content = h("p", {}, "It is closed, and its text can still be read here.");
	const question = { title: `Withdraw “${title}”?`, content, choices: [{ label: "Withdraw", tone: "danger" }] };
	return runAction({
		target: ["proposals", id],
		errorPrefix: "Not withdrawn.",
		prepare: () => ({ question, send }),
		invalidates: "refs",
	});
}

/** Return whether the editor has a page on which `change` can be revised. @param {ProposalChange} change */
export const isRevisable = ({ kind, content }) => kind !== null && kind !== "evals" && content !== null;

/**
 * Open the proposed text as a draft of the version that it was made from. If the file has changed since, the editor
 * offers its usual merge.
 * @param {Proposal} proposal @param {ProposalChange} change
 */
export async function reviseChange(proposal, change) {
	const kind = /** @type {Kind} */ (change.kind);
	const id = change.id ?? "";
	const isNew = change.base_content === null && !catalog.entries[kind].has(id);
	const key = isNew ? `+${proposal.id}-${id}` : id;
	const existingDraft = await acquireDraft(kind, key);
	if (existingDraft) stashDraft(kind, key, existingDraft);
	const text = (change.content ?? "").replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
	const base = { content: change.base_content, revision: change.revision || null };
	if (!storeDraft(kind, key, { name: id, base, edits: isNew ? { id, text } : { text } })) {
		throw new Error("This browser cannot store the draft.");
	}
	location.hash = `${buildHref(kind, key)}?proposal=${proposal.id}`;
}
