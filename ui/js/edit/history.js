// The History tab: a file's earlier versions, and its state at git tags, branches and commits.

import { buildFilePath, getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, loadStylesheet, reconcileChildren, renderIfChanged } from "../core/dom.js";
import { abbreviateHash, formatError, formatSentence, formatSize, LAYER_LABELS } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { buildHref } from "../core/routes.js";
import { renderTokenBanner } from "../pages/auth.js";
import { renderBanner, renderDiff, renderEmptyState, renderErrorBanner, renderTime } from "../widgets/components.js";
import { restoreVersion, showUndoToast } from "./actions.js";

/** @import { EditSession } from "./session.js" */

/**
 * @typedef {object} HistoryItem
 * @property {string} key
 * @property {Child} title
 * @property {Child} subtitle
 * @property {() => Promise<any>} load fetches the data for `render`
 * @property {(data: any) => Child} render
 */

/** @type {Record<string, string>} */
const OPERATION_LABELS = { delete: "Deleted ", external: "Saved " };
const COMMIT_HASH = /^[0-9a-f]{40,}$/;

loadStylesheet("ui/css/history.css");

/**
 * @param {Kind} kind @param {string} id @param {AbortSignal} abortSignal
 * @param {EditSession} [session] omitted for a deleted file
 * @returns {View}
 */
export function createHistoryView(kind, id, abortSignal, session) {
	const element = h("div", "history");
	const notice = h("div", "stack history-notice");
	const itemList = h("div", "stack history-list");
	const detailPane = h("div", "stack history-detail");
	const emptyState = renderEmptyState(
		"clock",
		"No history yet",
		"Each time this file is saved or deleted here, its text is kept.",
	);
	/** @type {HistoryItem[]} */
	let items = [];
	let selectedKey = "";
	let loadedSignature = "";

	/** @param {HistoryEntry} entry @returns {HistoryItem} */
	function buildVersionItem({ revision, replaced_at, op, bytes, source, principal }) {
		/** @param {FileVersion} version */
		function render({ diff, content, replaces }) {
			const options = { expectedRevision: session ? replaces : "", session };
			const restoreButton = createButton("Restore this version", () => restoreVersion(kind, id, revision, options), {
				class: "button primary",
				disabled: !catalog.access.write,
			});
			if (!replaces) return [renderHeading("The text", restoreButton), h("pre", "text-block", content)];
			return [
				renderHeading("What restoring would change", restoreButton),
				renderDiff(diff, "This is the same as the current text."),
				renderCollapsedText("The whole file", content),
			];
		}
		return {
			key: `version ${revision} ${replaced_at}`,
			title: [
				OPERATION_LABELS[op] ?? "Replaced ",
				renderTime(replaced_at),
				principal && ` by ${principal}`,
				op === "external" && ", changed outside since",
			],
			subtitle: `${abbreviateHash(revision)} · ${formatSize(bytes)} · ${LAYER_LABELS[source.kind]}`,
			load: () => getJson(["editor", kind, id, "versions", revision]),
			render,
		};
	}

	/** @param {string} text */
	function useAsDraft(text) {
		const restoreEdits = session?.isDirty ? session.discardEdits() : null;
		session?.replaceEdits({ text });
		location.hash = buildHref(kind, id);
		if (restoreEdits) showUndoToast("This replaced your draft", restoreEdits);
	}

	/** @param {string} ref @param {Child} title @param {Child} subtitle @returns {HistoryItem} */
	function buildRefItem(ref, title, subtitle) {
		/** @param {RefComparison} atRef */
		function render(atRef) {
			const { file, text } = atRef;
			const shortRef = COMMIT_HASH.test(ref) ? abbreviateHash(ref) : ref;
			const name = h("code", {}, `${atRef.id ?? id}@${shortRef}`);
			if (!file) return renderBanner("info", [name, " does not exist."]);
			const useButton = createButton("Use as my draft", () => useAsDraft(text), {
				disabled: !catalog.access.propose || !file.diff,
			});
			return [
				renderHeading(["From the current file to ", name], useButton),
				atRef.id !== id && renderBanner("info", ["Its id was ", h("code", {}, atRef.id), " then."]),
				renderDiff(file.diff, "The file is the same."),
				renderCollapsedText("The whole file", file.content),
				kind === "agents" && renderPromptAtRef(atRef),
			];
		}
		return { key: `ref ${ref}`, title, subtitle, load: () => getJson(["editor", kind, id, "at"], { ref }), render };
	}

	/** @param {HistoryItem} item */
	function renderItem({ key, title, subtitle }) {
		function selectItem() {
			selectedKey = key;
			updateDetailPane();
		}
		return createButton([h("span", {}, title), h("small", "muted", subtitle)], selectItem, { class: "", value: key });
	}

	async function updateDetailPane() {
		const item = items.find(({ key }) => key === selectedKey) ?? items[0];
		if (!item) return;
		const requestedKey = selectedKey;
		const requestedSignature = loadedSignature;
		for (const button of itemList.querySelectorAll("button")) button.ariaPressed = String(button.value === item.key);
		const result = await item.load().catch((error) => error);
		if (requestedKey !== selectedKey || requestedSignature !== loadedSignature) return;
		if (result instanceof Error) {
			loadedSignature = ""; // Retry at the next poll.
			renderIfChanged(detailPane, result.message, () => renderBanner("warning", formatError(result)));
		} else {
			renderIfChanged(detailPane, [item.key, result, catalog.access], () => item.render(result));
		}
	}

	async function loadHistory() {
		const gitState = session ? await getJson(["editor", "git"]) : null;
		const signature = JSON.stringify([gitState, catalog.cursor, catalog.access]);
		if (signature === loadedSignature) return;
		const canReadHistory = catalog.access.private;
		const hasVersions = canReadHistory && (!session || catalog.entries[kind].has(id));
		/** @type {[{versions: HistoryEntry[]}, GitHistory]} */
		const [{ versions }, { refs, commits }] = await Promise.all([
			hasVersions ? getJson(buildFilePath(kind, id, "history")) : { versions: [] },
			gitState?.signature ? getJson(["editor", kind, id, "git"]) : { refs: [], commits: [] },
		]);
		const groups = {
			"Earlier versions": versions.map(buildVersionItem),
			"Tags and branches": refs.map((ref) =>
				buildRefItem(ref.name, ref.name, [`${ref.kind} · `, renderTime(ref.committed_at)]),
			),
			Commits: commits.map(({ commit, subject, author, committed_at, own }) =>
				buildRefItem(commit, subject, [`${author} · `, renderTime(committed_at), !own && " · inherited"]),
			),
		};
		items = Object.values(groups).flat();
		loadedSignature = signature;
		renderIfChanged(notice, canReadHistory, () => !canReadHistory && renderTokenBanner("Earlier versions"));
		renderIfChanged(itemList, [versions, refs, commits], () =>
			Object.entries(groups)
				.filter(([, groupItems]) => groupItems.length > 0)
				.map(([title, groupItems]) => [h("h2", "eyebrow", title), groupItems.map(renderItem)]),
		);
		if (items.length) reconcileChildren(element, [notice, itemList, detailPane]);
		else reconcileChildren(element, [canReadHistory ? emptyState : notice]);
		await updateDetailPane();
	}

	/** @param {unknown} error */
	function onError(error) {
		loadedSignature = "";
		renderErrorBanner(notice, error);
		reconcileChildren(element, [notice]);
	}

	const update = watchDependencies(["files", "refs", "token"], loadHistory, { abortSignal, element, onError });
	return { element, update };
}

/** @param {Child} title @param {HTMLElement} button */
const renderHeading = (title, button) => h("div", "row", h("h2", "grow", title), button);

/** @param {RefComparison} atRef */
function renderPromptAtRef({ prompt, prompt_diff, prompt_error, current_error }) {
	const heading = h("h2", {}, "What the agent got");
	if (prompt === null) {
		return [heading, renderBanner("warning", `It could not run then. ${formatSentence(prompt_error ?? "")}`)];
	}
	return [
		heading,
		current_error && renderBanner("warning", `It cannot run now. ${formatSentence(current_error)}`),
		renderDiff(prompt_diff, "The resolved prompt is the same."),
		renderCollapsedText("The whole prompt", prompt),
	];
}

/** @param {string} title @param {string} text */
const renderCollapsedText = (title, text) =>
	h("details", {}, h("summary", "link", title), h("pre", "text-block", text));
