// The fields for the `sections` key, and the action that overrides or removes an inherited section.

import { postJson } from "../core/api.js";
import { h } from "../core/dom.js";
import { runWithErrorToast } from "../widgets/dialogs.js";
import { createField } from "./field.js";
import { createChipField } from "./list-fields.js";

/** @import { FieldSpec } from "./field.js" */
/** @import { EditSession } from "./session.js" */
/** @typedef {"replace" | "append" | "remove" | "lock"} SectionAction */
/** @typedef {Partial<Record<SectionAction, string[]>>} SectionNames */

/** @type {[SectionAction, string][]} */
const ACTION_LABELS = [
	["replace", "Replaced sections"],
	["append", "Sections appended to"],
	["remove", "Removed sections"],
	["lock", "Locked sections"],
];

/**
 * Apply `action` to the inherited section `name`. The server adds the heading that the body then needs.
 * @param {EditSession} session @param {SectionAction} action @param {string} name
 */
export async function editSection(session, action, name) {
	while (true) {
		const { draft, review } = await session.requireReview();
		const edit = await postJson(["editor", "agents", draft.id, "section"], { content: review.content, action, name });
		if (review.edits !== session.edits) continue; // The user typed meanwhile, so `edit.body` is stale.
		session.updateEdits({ set: { ...session.edits.set, sections: edit.sections }, body: edit.body });
		return;
	}
}

/** @param {EditSession} session @param {SectionAction} action @param {string} label */
function createActionField(session, action, label) {
	const getSections = () => /** @type {SectionNames} */ (session.getValue("sections") ?? {});
	const getNames = () => getSections()[action] ?? [];

	/** @param {string[]} names */
	function setNames(names) {
		const sections = { ...getSections(), [action]: names };
		if (!names.length) delete sections[action];
		session.setValue("sections", Object.keys(sections).length ? sections : null);
	}

	/** @param {string} name */
	function addName(name) {
		setNames([...new Set([...getNames(), name])]);
		if (action === "replace" || action === "append") runWithErrorToast(() => editSection(session, action, name));
	}

	async function loadChoices() {
		const names = session.draft?.sections?.[action === "lock" ? "lockable" : "editable"] ?? [];
		return names.map((value) => ({ value }));
	}

	return createChipField(
		session,
		{ key: `sections.${action}`, label, mode: "closed", placeholder: "Pick a heading…" },
		{
			listChips: () => getNames().map((name) => ({ name, state: "local" })),
			addName,
			toggleChip: ({ name }) => setNames(getNames().filter((otherName) => otherName !== name)),
			loadChoices,
		},
	);
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createSectionsField(session, spec) {
	const fields = ACTION_LABELS.map(([action, label]) => createActionField(session, action, label));
	const elements = fields.map((field) => field.element);

	function update() {
		for (const field of fields) field.update();
	}

	async function commitPending() {
		for (const field of fields) {
			const error = await field.commitPending?.();
			if (error) return error;
		}
		return null;
	}

	const input = h("div", { class: "columns section-actions", role: "group" }, elements);
	return createField(session, spec, { input, update, commitPending });
}
