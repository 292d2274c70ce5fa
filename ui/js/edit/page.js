// The editor page: it connects one edit session to the form, source, history, run and eval views.

import { hasErrorCode, listDeletedFiles } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, reconcileChildren, renderIfChanged, setChildren } from "../core/dom.js";
import { formatError, KIND_NOUNS } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref } from "../core/routes.js";
import { renderRunsUnavailable, renderTokenBanner } from "../pages/auth.js";
import { renderBackLink, renderEmptyState } from "../widgets/components.js";
import { runWithErrorToast } from "../widgets/dialogs.js";
import { discardDraft } from "./actions.js";
import { createFormView } from "./form.js";
import { createOtherDraftsList } from "./other-drafts.js";
import { createPreviewPane } from "./preview-pane.js";
import { followRename, moveRenamedDrafts } from "./renames.js";
import { saveDraft, startProposal } from "./save.js";
import { EditSession } from "./session.js";
import { createSourceView } from "./source.js";
import { createNoticesView, createSaveBar, createTitleBar } from "./toolbar.js";

/** @param {Route} route @param {AbortSignal} abortSignal @returns {Promise<Page>} */
export async function createEditorPage(route, abortSignal) {
	const kind = /** @type {Kind} */ (route.section);
	const key = route.id;
	const session = new EditSession(kind, key, abortSignal);
	await moveRenamedDrafts(); // One of them may belong to this file.
	await session.open(route.query);

	const formView = createFormView(session);
	const sourceView = createSourceView(session);
	const historyView = createLazyView(async () =>
		(await import("./history.js")).createHistoryView(kind, key, abortSignal, session),
	);
	const tryView = createLazyView(async () => (await import("../pages/try-view.js")).createTryView(session));
	const evalsView = createLazyView(async () => (await import("../evals/evals-tab.js")).createEvalsView(session));
	const filesView = createLazyView(async () =>
		(await import("./skill-files.js")).createSkillFilesView(key, abortSignal),
	);
	/** Replaces a view that cannot be shown, and explains why. @type {View} */
	const placeholderView = { element: h("div"), update() {} };
	const previewPane = createPreviewPane(session);
	const titleBar = createTitleBar(session);
	const noticesView = createNoticesView(session);
	const saveBar = createSaveBar(session, handleSave);
	const otherDraftsList = createOtherDraftsList(session);
	const tabBar = h("nav", { class: "tabs", "aria-label": "Views" });
	const mainPane = h("div", "pane");
	const workspace = h("div", "workspace");
	const errorPage = h("div", "page");
	const element = h("div", "editor");
	const isSavedProfile = kind === "agents" && !session.isNew;
	let { tab, query } = route;
	// An invalid file opens in the source view, which stays selected while the file is repaired.
	let isRepairing = !tab && session.draft !== null && (!session.form || session.draft.error?.rule === "not-utf8");

	/** @param {string} tabName */
	const buildTabHref = (tabName) => buildHref(kind, key, tabName) + (query.size ? `?${query}` : "");

	/** Return the view for the current tab, or a placeholder if its data is unavailable. @returns {View} */
	function selectView() {
		if (tab === "history") return historyView;
		if (tab === "files" && kind === "skills") return filesView;
		if (tab === "evals" && isSavedProfile) return evalsView;
		if (tab === "try" && isSavedProfile) {
			if (catalog.access.run) return tryView;
			renderIfChanged(placeholderView.element, catalog.access, renderRunsUnavailable);
			return placeholderView;
		}
		const isSourceTab = tab === "source" || isRepairing;
		if (isSourceTab && session.text !== undefined) return sourceView;
		if (!isSourceTab && session.form) return formView;
		const hasUnappliedEdit = isSourceTab && session.isReviewCurrent;
		const isUnparsable = !isSourceTab && session.form === null;
		renderIfChanged(placeholderView.element, [hasUnappliedEdit, isUnparsable, !session.fetchError], () => {
			if (hasUnappliedEdit) return renderUnappliedEdit(session);
			if (isUnparsable) return renderUnparsableFile(buildTabHref("source"));
			if (!session.fetchError) return null;
			const message = "Your draft is safe, and you can go on in the other view.";
			return renderEmptyState("plug", "This view needs the server", message);
		});
		return placeholderView;
	}

	function updateTabBar() {
		/** @type {Record<string, string>} */
		const labels = { form: "Form", source: "Source" };
		if (kind === "skills") labels.files = "Files";
		if (!session.isNew) labels.history = "History";
		if (isSavedProfile && catalog.access.run) labels.try = "Try it";
		if (isSavedProfile) labels.evals = "Evals";
		renderIfChanged(tabBar, labels, () =>
			Object.entries(labels).map(([name, label]) => h("a", { href: buildTabHref(name), "data-tab": name }, label)),
		);
		const activeTab = isRepairing ? "source" : tab || "form";
		for (const link of tabBar.querySelectorAll("a")) {
			link.setAttribute("aria-current", String(link.dataset.tab === activeTab));
		}
	}

	function showErrorPage() {
		const { fetchError, isDirty } = session;
		const inputs = [fetchError?.message, catalog.entries[kind].get(key), isDirty, catalog.access.private];
		renderIfChanged(errorPage, inputs, () => {
			const discardButton = isDirty && createButton("Discard the draft", () => discardDraft(session));
			const body = h("div", "page-body", otherDraftsList, discardButton);
			return [renderBackLink(), renderOpenError(kind, key, fetchError), body];
		});
		reconcileChildren(element, [errorPage]);
	}

	function update() {
		if (abortSignal.aborted) return;
		const { fetchError } = session;
		const isRejected = fetchError && !hasErrorCode(fetchError, "offline") && !hasErrorCode(fetchError, "D503");
		if (!session.draft || (!session.isDirty && isRejected)) {
			showErrorPage();
			return;
		}
		if (!tab && !session.isDirty && session.form === null) isRepairing = true;
		const activeView = selectView();
		updateTabBar();
		// `otherDraftsList` moves out of the error page, which must therefore be rendered again when it is next shown.
		renderIfChanged(errorPage, null, () => null);
		reconcileChildren(mainPane, [noticesView.element, otherDraftsList, activeView.element]);
		const needsFullWidth = activeView === historyView || activeView === evalsView;
		reconcileChildren(workspace, needsFullWidth ? [mainPane] : [mainPane, previewPane.element]);
		reconcileChildren(element, [titleBar.element, tabBar, workspace, saveBar.element]);
		for (const view of [titleBar, noticesView, activeView, previewPane, saveBar]) view.update();
	}

	function handleSave() {
		if (!session.draft) return;
		if (catalog.access.write) saveDraft(session);
		else if (catalog.access.propose) startProposal(session);
		else if (session.isDirty) session.setSaveError(new Error("This page is view only."));
	}

	function focusError() {
		if (sourceView.element.isConnected) {
			sourceView.focusError();
			return;
		}
		const field = formView.element.querySelector(".note.error")?.closest(".field");
		field?.closest("details")?.setAttribute("open", "");
		/** @type {HTMLElement | null | undefined} */ (field?.querySelector("input, textarea"))?.focus();
	}

	/** @param {Route} nextRoute */
	function show(nextRoute) {
		const isFirstRender = !element.firstChild;
		if (!isFirstRender) isRepairing = false;
		tab = nextRoute.tab;
		query = nextRoute.query;
		if (!session.isReviewCurrent) session.refreshReview();
		update();
		mainPane.scrollTop = 0;
		if (!isFirstRender) return;
		if (session.draft?.error && sourceView.element.isConnected) {
			focusError();
		} else if (session.isNew) {
			/** @type {HTMLElement | null} */ (formView.element.querySelector("[data-key=name] input"))?.focus();
		}
	}

	async function handleFileChange() {
		if (session.isSaving) {
			session.hasFileChangeDuringSave = true;
			return;
		}
		await followRename(session);
		await session.refreshReview();
	}

	/** @param {BeforeUnloadEvent} event */
	function warnIfDraftIsUnstored(event) {
		if (session.isDirty && !session.isPersisted) event.preventDefault();
	}

	session.commitPending = async () => {
		const error = await formView.commitPending();
		if (error && !formView.element.isConnected && !abortSignal.aborted) location.hash = buildTabHref("form");
		return error;
	};
	session.addEventListener("change", update);
	session.addEventListener("invalid", () => {
		update();
		focusError();
	});
	watchDependencies(["files"], handleFileChange, { abortSignal });
	followRename(session);
	addEventListener("beforeunload", warnIfDraftIsUnstored, { signal: abortSignal });
	return { element, show, save: handleSave };
}

/** Create a view that calls `loadView` on its first update. @param {() => Promise<View>} loadView @returns {View} */
function createLazyView(loadView) {
	const element = h("div");
	/** @type {Promise<View> | undefined} */
	let viewPromise;
	async function loadAndUpdate() {
		viewPromise ??= loadView();
		const view = await viewPromise;
		reconcileChildren(element, [view.element]);
		view.update();
	}
	return { element, update: () => runWithErrorToast(loadAndUpdate) };
}

/** @param {EditSession} session */
function renderUnappliedEdit(session) {
	const dropEdit = () => session.replaceEdits({ id: session.edits.id, text: session.review?.text });
	const dropButton = createButton("Drop it", dropEdit);
	return renderEmptyState("alert", "An edit is not in the source", "Correct its field in the form first.", dropButton);
}

/** @param {string} sourceHref */
function renderUnparsableFile(sourceHref) {
	const link = h("a", { class: "button", href: sourceHref }, "Open the source");
	return renderEmptyState(
		"alert",
		"The form cannot read this file",
		"Repair it in the source, and it comes back.",
		link,
	);
}

/** Explain why the file `id` cannot be opened. @param {Kind} kind @param {string} id @param {Error | null} error */
function renderOpenError(kind, id, error) {
	const conflictingIds = catalog.entries[kind].get(id)?.claimants;
	if (conflictingIds) {
		const links = conflictingIds.map((fileId) =>
			h("li", {}, h("a", { class: "row", href: buildHref(kind, fileId) }, fileId)),
		);
		const message = "The id is ambiguous, so no agent can use it. Open each file, and rename or delete all but one.";
		return renderEmptyState("alert", `Several files have the id “${id}”`, message, h("ul", "table", links));
	}
	if (!hasErrorCode(error, "D410")) return renderEmptyState("alert", `“${id}” cannot be opened`, formatError(error));
	const title = `There is no ${KIND_NOUNS[kind]} “${id}”`;
	if (!catalog.access.private) {
		const tokenBanner = renderTokenBanner("Personal and deleted files");
		return renderEmptyState("search", title, "It may be personal, deleted or renamed.", tokenBanner);
	}
	const actionRow = h("div", "row");
	const trashLink = h("a", { class: "button primary", href: buildHref("trash", kind, id) }, "Find it in the trash");
	listDeletedFiles(kind)
		.then((files) => setChildren(actionRow, files.some((file) => file.id === id) && trashLink))
		.catch(() => {}); // The link is optional.
	return renderEmptyState("search", title, "It may have been deleted or renamed.", actionRow);
}
