// What all form fields share: the label, the validation notes, and the binding of inputs to the session.

import { catalog } from "../core/catalog.js";
import { createButton, generateId, h, renderIfChanged } from "../core/dom.js";
import { formatSentence } from "../core/format.js";
import { createCombobox } from "../widgets/combobox.js";
import { renderProfileLink } from "../widgets/components.js";

/** @import { ComboboxOptions } from "../widgets/combobox.js" */
/** @import { EditSession } from "./session.js" */

/**
 * @typedef {object} FieldSpec
 * @property {string} key the frontmatter key, or "id", "body" or "extra"
 * @property {string} label
 * @property {string} [help] shown while the field has no error or warning
 * @property {string} [placeholder]
 * @property {number} [rows] makes a text field a textarea
 * @property {() => Promise<FieldChoice[]>} [loadChoices] replaces the server's suggestions for `key`
 * @property {ComboboxOptions["mode"]} [mode]
 */

/**
 * @typedef {object} FieldOptions
 * @property {HTMLElement} input the element that is labelled
 * @property {HTMLElement} [control] the element below the label; the default is `input`
 * @property {HTMLElement} [accessory] an element beside the label
 * @property {() => void} update
 * @property {(key: string) => boolean} [hasKey] whether diagnostics of `key` belong to this field
 * @property {() => FieldNote[]} [listNotes] client-side errors
 * @property {CommitPending} [commitPending]
 */

/** @typedef {{tone: "error" | "warning", message: string}} FieldNote */
/** @typedef {() => Promise<string | null>} CommitPending commits pending text, and returns an error message or null */
/** @typedef {View & {key: string, hasKey: (key: string) => boolean, commitPending?: CommitPending}} Field */

/**
 * Return the errors and warnings of the keys that `hasKey` accepts. Before its first save, a new file has them only
 * for edited keys.
 * @param {EditSession} session
 * @param {(key: string) => boolean} hasKey
 * @returns {FieldNote[]}
 */
export function listFieldNotes({ draft, edits, isNew, hasAttemptedSave }, hasKey) {
	if (!draft) return [];
	const extraValues = Object.fromEntries(edits.rows?.extra ?? []);
	/** @type {Record<string, unknown>} */
	const editedValues = { ...edits.set, ...edits.yaml, ...edits.rows, ...extraValues, id: edits.id, body: edits.body };

	/** @param {DraftDiagnostic | FileWarning} diagnostic */
	function isVisible(diagnostic) {
		const key = diagnostic.key ?? "";
		return hasKey(key) && (!isNew || hasAttemptedSave || editedValues[key] !== undefined);
	}

	const { error, broken } = draft;
	const warnings = draft.warnings.filter((warning) => isVisible(warning) && warning.rule !== error?.rule);
	/** @type {(DraftDiagnostic | FileWarning)[]} */
	const errors = [];
	if (error && isVisible(error)) errors.push(error);
	if (broken?.link === draft.id && isVisible(broken)) {
		// The error of a blocked profile quotes the warning that blocks it, so show that warning alone, as an error.
		const index = broken.rule === "blocked" ? warnings.findIndex((warning) => warning.key === broken.key) : -1;
		if (index >= 0) errors.push(...warnings.splice(index, 1));
		else errors.push(broken);
	}
	return [
		...errors.map(({ message }) => createNote("error", message)),
		...warnings.map(({ message }) => createNote("warning", message)),
	];
}

/** @param {FieldNote["tone"]} tone @param {string} message @returns {FieldNote} */
export const createNote = (tone, message) => ({ tone, message: formatSentence(message) });

/**
 * Wrap a control with its label and notes.
 * @param {EditSession} session @param {FieldSpec} spec @param {FieldOptions} options
 * @returns {Field}
 */
export function createField(session, { key, label, help }, options) {
	const { input, control = input, accessory, commitPending } = options;
	const hasKey = options.hasKey ?? ((otherKey) => otherKey === key);
	const noteList = h("div", { id: generateId(), "aria-live": "polite" });
	const isNativeInput = input.matches("input, textarea");
	const labelElement = h(isNativeInput ? "label" : "span", { class: "label", id: generateId() }, label);
	input.id = generateId();
	input.setAttribute("aria-describedby", noteList.id);
	if (isNativeInput) labelElement.setAttribute("for", input.id);
	else input.setAttribute("aria-labelledby", labelElement.id);

	function update() {
		options.update();
		const notes = [...(options.listNotes?.() ?? []), ...listFieldNotes(session, hasKey)];
		if (isNativeInput) input.setAttribute("aria-invalid", String(notes[0]?.tone === "error"));
		renderIfChanged(noteList, notes, () => {
			if (!notes.length) return help && h("p", "note", help);
			return notes.map(({ tone, message }) => h("p", `note ${tone}`, message));
		});
	}

	const header = h("div", "row field-header", labelElement, accessory);
	const element = h("div", { class: "field", "data-key": key }, header, control, noteList);
	return { key, hasKey, commitPending, element, update };
}

/**
 * Bind `input` to a value in both directions, and return the update function. It never overwrites text being typed.
 * @param {HTMLInputElement | HTMLTextAreaElement} input @param {() => string} read @param {(text: string) => void} write
 */
export function bindInput(input, read, write) {
	/** @type {string | undefined} */
	let previousValue;
	input.addEventListener("input", () => write(input.value));
	return () => {
		input.readOnly = !catalog.access.propose;
		const value = read();
		if (value !== previousValue && value.trim() !== input.value.trim()) input.value = value;
		previousValue = value;
	};
}

/**
 * Make `input` a combobox whose pending text is stored in the draft.
 * @param {EditSession} session
 * @param {FieldSpec} spec
 * @param {HTMLInputElement} input
 * @param {Pick<ComboboxOptions, "getValue" | "onCommit" | "isChosen"> & {isComplete?: (text: string) => boolean}} options
 * typed text that `isComplete` accepts is committed immediately
 */
export function bindCombobox(session, spec, input, { isComplete, ...options }) {
	const { key, label, mode = "open", loadChoices = () => catalog.getChoices(key) } = spec;
	const getPendingText = () => session.pending[key] ?? "";
	let rejectedText = "";

	/** @param {string} value */
	function onCommit(value) {
		session.setPendingText(key, "");
		if (value !== options.getValue()) options.onCommit(value);
	}

	/** @param {string} text */
	function onType(text) {
		const value = text.trim();
		if (!value || isComplete?.(value)) onCommit(value);
		else session.setPendingText(key, text);
	}

	function describeRejection() {
		return `“${getPendingText().trim()}” in ${label} is not chosen yet. Pick from the list, or clear it.`;
	}

	function listNotes() {
		if (!rejectedText || rejectedText !== getPendingText()) return [];
		return [createNote("error", describeRejection())];
	}

	async function commitPending() {
		if (await combobox.commitPending()) return null;
		rejectedText = getPendingText();
		return describeRejection();
	}

	const combobox = createCombobox(input, { ...options, mode, loadChoices, getPendingText, onType, onCommit });
	return { element: combobox.element, update: combobox.update, listNotes, commitPending };
}

/**
 * Render which ancestor a value is inherited from, with a button that calls `onClear` if it is overridden.
 * @param {string} ancestorId @param {boolean} isOverridden @param {() => void} onClear
 */
export function renderOrigin(ancestorId, isOverridden, onClear) {
	const link = renderProfileLink(ancestorId);
	if (!isOverridden) return ["From ", link];
	return ["Overrides ", link, catalog.access.propose && [" · ", createButton("Clear", onClear, { class: "link" })]];
}
