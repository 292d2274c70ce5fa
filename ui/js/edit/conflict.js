// The three-way merge dialog for a draft whose file was saved elsewhere.

import { postJson } from "../core/api.js";
import { generateId, h, renderIfChanged, setChildren } from "../core/dom.js";
import { formatCount, formatError, formatSentence } from "../core/format.js";
import { renderBanner, renderDiff } from "../widgets/components.js";
import { openDialog } from "../widgets/dialogs.js";

/** @import { EditSession } from "./session.js" */
/** @typedef {{merge: MergeResult, draft: DraftResponse}} MergeResponse */

/**
 * Merge the session's edits into the saved file, keeping the side that `choices` has for each conflict id.
 * @param {EditSession} session @param {Record<string, MergeSide>} choices
 * @returns {Promise<MergeResponse>}
 */
async function requestMerge(session, choices) {
	const { edits, base, kind, key } = session;
	const request = { ...edits, id: key, content: base.content, merge: true, choices };
	const draft = await postJson(["editor", kind, "draft"], request);
	if (edits !== session.edits) return requestMerge(session, choices); // The user typed during the request.
	return { merge: draft.merge, draft };
}

/** @param {string | null} text */
const renderSideText = (text) => (text === null ? h("span", "muted", "Nothing") : h("pre", {}, text));

/** @param {MergeConflict} conflict @param {MergeSide | undefined} selectedSide @param {(side: MergeSide) => void} onSelect */
function renderConflict(conflict, selectedSide, onSelect) {
	const { field, line, context } = conflict;
	const groupName = generateId();

	/** @param {MergeSide} side @param {string} label @param {Child} [content] */
	function renderSide(side, label, content) {
		const description = content ? h("div", { id: generateId() }, content) : null;
		const radio = h("input", {
			type: "radio",
			name: groupName,
			checked: side === selectedSide,
			"aria-label": label,
			"aria-describedby": description?.id,
			onchange: () => onSelect(side),
		});
		return h("label", { class: "side", "data-side": side }, h("span", "row", radio, label), description);
	}

	const title = { body: "System prompt", text: "File" }[field] ?? h("code", {}, field);
	return h(
		"fieldset",
		"conflict",
		h("legend", {}, title, line !== null && `, line ${line}`),
		context && h("p", "muted context", "After: ", h("code", {}, context)),
		h(
			"div",
			"sides",
			h("div", { class: "side", "data-side": "base" }, h("span", "row", "Base"), renderSideText(conflict.base)),
			renderSide("mine", "Mine", renderSideText(conflict.mine)),
			renderSide("theirs", "Theirs", renderSideText(conflict.theirs)),
			conflict.allows_both && renderSide("both", "Both, theirs first"),
		),
	);
}

/** @param {string} title @param {string} diff @param {string} [emptyText] */
function renderTitledDiff(title, diff, emptyText) {
	return h("div", { role: "group", "aria-label": title }, h("h3", {}, title), renderDiff(diff, emptyText));
}

/** @param {number} conflictCount @param {number} unresolvedCount */
function describeMergeStatus(conflictCount, unresolvedCount) {
	if (unresolvedCount) return `Choose what to keep in ${formatCount(unresolvedCount, "conflict")}.`;
	if (conflictCount) return "Each conflict has a choice. All other changes of both sides are kept.";
	return "Your changes and theirs do not overlap, so both are kept.";
}

/** @param {DraftResponse} draft the merged draft */
function renderMergeResult({ review, error }) {
	return [
		renderTitledDiff("What saving changes in their file", review?.diff ?? "", "Nothing."),
		error && renderBanner("warning", `Correct this before it can be saved. ${formatSentence(error.message)}`),
	];
}

/**
 * Open the dialog. Once each conflict has a choice, `onResolve` gets the merged edits and the saved file as their base.
 * @param {EditSession} session
 * @param {{onResolve: (edits: DraftEdits, base: BaseVersion) => unknown, onDiscard: () => unknown, isProposal: boolean}} options
 */
export async function openConflictDialog(session, { onResolve, onDiscard, isProposal }) {
	/** @type {Record<string, MergeSide>} */
	const choices = {};
	let response = await requestMerge(session, choices);
	let requestCount = 0;
	const summary = h("p", { "aria-live": "polite" });
	const conflictList = h("div", "stack");
	const sideDiffs = h("div", "changes");
	const mergeResult = h("div", "stack");

	const listUnresolved = () => response.merge.conflicts.filter(({ id }) => !choices[id]);

	function updateDialog() {
		const { merge, draft } = response;
		const unresolvedCount = listUnresolved().length;
		const status = describeMergeStatus(merge.conflicts.length, unresolvedCount);
		summary.textContent = `It was saved elsewhere while you were editing. ${status}`;
		renderIfChanged(conflictList, merge.conflicts, () =>
			merge.conflicts.map((conflict) =>
				renderConflict(conflict, choices[conflict.id], (side) => selectSide(conflict.id, side)),
			),
		);
		renderIfChanged(sideDiffs, [merge.mine_diff, merge.theirs_diff], () => [
			renderTitledDiff("Your changes", merge.mine_diff),
			renderTitledDiff("Their changes", merge.theirs_diff),
		]);
		setChildren(mergeResult, unresolvedCount === 0 && renderMergeResult(draft));
	}

	async function refreshMerge() {
		const requestNumber = ++requestCount;
		const newResponse = await requestMerge(session, choices);
		if (requestNumber !== requestCount) return;
		response = newResponse;
		updateDialog();
	}

	/** @param {string} conflictId @param {MergeSide} side */
	function selectSide(conflictId, side) {
		choices[conflictId] = side;
		refreshMerge().catch((error) => setChildren(mergeResult, renderBanner("error", formatError(error))));
	}

	async function saveMerged() {
		const displayedRevision = response.draft.revision;
		await refreshMerge();
		const { merge, draft } = response;
		if (draft.revision !== displayedRevision) throw new Error("The file was saved again. Check the new changes first.");
		const [firstUnresolved] = listUnresolved();
		if (firstUnresolved) {
			conflictList.children[merge.conflicts.indexOf(firstUnresolved)].querySelector("input")?.focus();
			throw new Error("Choose a side in each conflict first.");
		}
		return onResolve(merge.edits, { content: merge.content, revision: draft.revision });
	}

	updateDialog();
	const attributes = { class: "stack merge", tabindex: 0, role: "group", "aria-label": "Merge" };
	openDialog(
		`Conflict: “${session.name}” has changed`,
		h("div", attributes, summary, conflictList, sideDiffs, mergeResult),
		[
			{ label: "Discard my draft", run: onDiscard },
			{ label: isProposal ? "Propose merged" : "Save merged", tone: "primary", run: saveMerged },
		],
		"Keep editing",
	);
}
