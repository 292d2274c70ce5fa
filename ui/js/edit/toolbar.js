// The editor's title bar, the notices below it, and the save bar.

import { hasErrorCode, isUnconfirmed } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged } from "../core/dom.js";
import { formatError, formatPath, formatRelativeTime, KIND_NOUNS, LAYER_LABELS } from "../core/format.js";
import { buildNewFileHref } from "../core/routes.js";
import { renderAvatar, renderBackLink, renderBadges, renderBanner, renderProfileLinks } from "../widgets/components.js";
import { createSmallButton, runWithErrorToast } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";
import { deleteFile, discardDraft, openRenameDialog } from "./actions.js";
import { clearLastSave, findOverwrittenSave } from "./last-save.js";
import { isProposer, openReviewDialog, resolveConflict, startProposal } from "./save.js";

/** @import { EditSession } from "./session.js" */

/** Return whether `source` is in a layer that cannot be written. @param {Source | null | undefined} source */
const isPackaged = (source) => ["builtin", "bundle", "source"].includes(source?.kind ?? "");

/**
 * @param {string} iconName @param {string} label @param {() => unknown} onClick
 * @param {string} [disabledReason] disables the button, and is its tooltip
 */
function createToolbarButton(iconName, label, onClick, disabledReason) {
	const attributes = { class: "button ghost", title: disabledReason || label, disabled: Boolean(disabledReason) };
	return createButton([renderIcon(iconName), h("span", {}, label)], () => runWithErrorToast(onClick), attributes);
}

/** @param {EditSession} session @returns {View} */
export function createTitleBar(session) {
	const { kind, key } = session;
	const title = h("div", "row grow title");
	const toolbar = h("div", "row toolbar");

	/** @param {Record<string, string>} query */
	const openNewFile = (query) => location.assign(buildNewFileHref(kind, query));

	/** @param {string} name */
	function renderSubtitle(name) {
		if (session.isNew) return h("small", "muted", "Not saved yet");
		if (kind === "agents") return h("code", "muted", key);
		if (kind === "skills") return h("small", "muted", "Skill");
		return [h("small", "muted", "System prompt"), name !== key && h("code", "muted", key)];
	}

	function updateTitle() {
		const summary = catalog.entries[kind].get(key);
		const name = session.name || `New ${KIND_NOUNS[kind]}`;
		const styleEntries = ["logo", "icon", "color"].map((styleKey) => [styleKey, session.getValue(styleKey)]);
		const appearance = { name: session.name || "+", ...Object.fromEntries(styleEntries) };
		document.title = `${session.isDirty ? "• " : ""}${name} · Agent Directory`;
		renderIfChanged(title, [appearance, summary], () => [
			renderAvatar(appearance, kind),
			h("div", "grow", h("h1", {}, name), h("div", "row", renderSubtitle(name), summary && renderBadges(summary))),
		]);
	}

	function updateToolbar() {
		const source = session.draft?.source;
		let disabledReason = "";
		if (source && isPackaged(source)) {
			disabledReason = `A ${LAYER_LABELS[source.kind].toLowerCase()} ${KIND_NOUNS[kind]} cannot be renamed or deleted`;
		}
		toolbar.hidden = !source || kind === "skills" || !catalog.access.propose;
		const canWrite = catalog.access.write;
		renderIfChanged(toolbar, [disabledReason, canWrite], () => [
			kind === "agents" && createToolbarButton("branch", "Extend this", () => openNewFile({ extends: key })),
			createToolbarButton("copy", "Duplicate", () => openNewFile({ copy: key })),
			canWrite && createToolbarButton("pencil", "Rename", () => openRenameDialog(session), disabledReason),
			canWrite && createToolbarButton("trash", "Delete", () => deleteFile(session), disabledReason),
		]);
	}

	function update() {
		updateTitle();
		updateToolbar();
	}
	return { element: h("header", "row page-header", renderBackLink(), title, toolbar), update };
}

/** @param {EditSession} session @returns {View} */
export function createNoticesView(session) {
	const element = h("div", { class: "stack notices", "aria-live": "polite" });
	const noun = KIND_NOUNS[session.kind];
	/** The base version for which `overwrittenSave` was computed. @type {BaseVersion | undefined} */
	let checkedBase;
	/** @type {ReturnType<typeof findOverwrittenSave>} */
	let overwrittenSave = null;

	function renderDraftNotice() {
		if (!session.isPersisted) {
			return renderBanner("error", "This browser cannot store your draft. Save before you close the tab.");
		}
		if (session.isOutdated && !session.draft?.revision) {
			const message = `This ${noun} was deleted or renamed while you were editing.`;
			if (session.kind === "skills") return renderBanner("warning", `${message} Your draft is kept.`);
			return renderBanner("warning", `${message} Saving creates it again, in the project.`);
		}
		if (session.isOutdated) {
			const compareButton = createSmallButton("Compare", () => resolveConflict(session));
			const message = `This ${noun} was changed elsewhere while you were editing. Your draft is safe.`;
			return renderBanner("warning", message, compareButton);
		}
		if (!session.recoveredDraftTime) return null;
		const time = formatRelativeTime(session.recoveredDraftTime);
		return renderBanner("info", `Your unsaved draft from ${time} was recovered.`);
	}

	/** @param {NonNullable<typeof overwrittenSave>} draft */
	function renderOverwrittenSaveNotice(draft) {
		function closeNotice() {
			clearLastSave(session.kind, session.key);
			overwrittenSave = null;
			update();
		}
		function recoverSave() {
			session.switchDraft(draft);
			closeNotice();
		}
		return renderBanner(
			"warning",
			"Your last save was replaced by a change made elsewhere, in whole or in part.",
			createSmallButton("Bring it back", recoverSave),
			createSmallButton("Dismiss", closeNotice),
		);
	}

	/** @param {Source} source */
	function renderLayerNotice(source) {
		if (!catalog.access.write) return null;
		if (isPackaged(source)) {
			let origin = source.distribution ? `comes from ${source.distribution} ${source.version}` : "is built in";
			if (source.kind === "source") origin = `comes from the source ${source.distribution} at ${source.version}`;
			if (session.kind === "skills") {
				return renderBanner("info", `This skill ${origin}. To edit it, copy its directory to skills/.`);
			}
			const message = `This ${noun} ${origin}, and cannot be deleted. Saving makes a copy in your project.`;
			return renderBanner("info", message);
		}
		if (!source.shadows || session.kind === "skills") return null;
		const layer = LAYER_LABELS[source.shadows].toLowerCase();
		const revertButton = createSmallButton(`Revert to ${layer}`, () => deleteFile(session));
		return renderBanner("info", `This is your copy of a ${layer} ${noun}.`, revertButton);
	}

	function update() {
		const { source, revision } = session.draft ?? {};
		if (checkedBase !== session.base && !session.isSaving) {
			checkedBase = session.base;
			overwrittenSave = findOverwrittenSave(session);
		}
		const draftStatus = [session.isPersisted, session.isOutdated, session.recoveredDraftTime, !revision];
		renderIfChanged(element, [source, draftStatus, catalog.access.write, overwrittenSave?.base.revision], () => [
			overwrittenSave && renderOverwrittenSaveNotice(overwrittenSave),
			renderDraftNotice(),
			source && renderLayerNotice(source),
		]);
	}
	return { element, update };
}

/** Return the error that the save bar shows, if any. @param {EditSession} session @returns {unknown} */
function getSaveBarError({ saveError, fetchError, hasAttemptedSave, draft }) {
	if (saveError) return saveError;
	if (fetchError && !hasErrorCode(fetchError, "offline")) return fetchError; // The top banner reports an outage.
	return hasAttemptedSave ? draft?.error?.message : null;
}

/** @param {EditSession} session @param {() => void} onSave @returns {View} */
export function createSaveBar(session, onSave) {
	const status = h("p", "grow");
	const saveButton = createButton("Save", onSave, { "aria-keyshortcuts": "Control+S Meta+S", title: "Ctrl+S or ⌘S" });
	const discardButton = createButton("Discard", () => discardDraft(session), { class: "button ghost" });
	const reviewButton = createButton("Review", () => runWithErrorToast(() => openReviewDialog(session)));
	const proposeButton = createButton("Propose", () => startProposal(session));
	const draftButtons = h("div", "row", discardButton, reviewButton, proposeButton);

	function update() {
		const { isDirty, draft, review } = session;
		const error = getSaveBarError(session);
		const errorMessage = error ? formatError(error) : "";
		const affectedIds = isDirty && !draft?.error && review ? review.affected : [];
		const path = draft?.source && !isPackaged(draft.source) ? formatPath(draft.source.path, catalog.project) : "";
		const isBlank = session.isNew && !session.name && !draft?.changed;

		function renderStatus() {
			const unsavedLabel = h("strong", "unsaved", "Unsaved changes.");
			if (errorMessage) {
				const note = h("span", { class: "note error", role: "alert" }, isDirty && "Not saved. ", errorMessage);
				// A network error stays visible after reconnecting, when the draft needs only another save.
				return isUnconfirmed(error) ? [unsavedLabel, " ", note] : note;
			}
			if (!isDirty || isBlank) return h("code", "muted", path);
			if (!affectedIds.length) return unsavedLabel;
			const prefix = isProposer() ? " This would also change " : " Saving also changes ";
			return [unsavedLabel, h("span", "muted", prefix, renderProfileLinks(affectedIds), ".")];
		}

		renderIfChanged(status, [isDirty, isBlank, affectedIds, errorMessage, path, isProposer()], renderStatus);
		draftButtons.hidden = !isDirty;
		const { write, shared, forge } = catalog.access;
		proposeButton.hidden = !write || !(shared || forge);
		renderIfChanged(saveButton, isProposer(), () => (isProposer() ? "Propose" : "Save"));
		saveButton.disabled = !catalog.access.propose || session.isSaving;
		saveButton.className = isDirty ? "button primary" : "button";
	}

	return { element: h("footer", "row save-bar", status, draftButtons, saveButton), update };
}
