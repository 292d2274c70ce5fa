// The fields that have rows of names and values: variables, and frontmatter keys without a field of their own.

import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged } from "../core/dom.js";
import { createIconButton } from "../widgets/components.js";
import { renderIcon } from "../widgets/icons.js";
import { createField, renderOrigin } from "./field.js";

/** @import { FieldSpec } from "./field.js" */
/** @import { EditSession } from "./session.js" */

/**
 * @typedef {object} KeyValueRow
 * @property {HTMLElement} element
 * @property {HTMLInputElement} nameInput
 * @property {HTMLTextAreaElement} valueInput
 * @property {boolean} isSet false for an inherited row that is not overridden
 * @property {() => void} update
 */

const MAX_MISSING_VARIABLES = 8;

/**
 * Create an editor for `edits.rows[field]`. The draft stores the rows as typed, and the server validates them.
 * @param {EditSession} session
 * @param {"variables" | "extra"} field
 * @param {string} nameLabel
 * @param {() => [string, string][]} getSavedEntries
 */
function createKeyValueEditor(session, field, nameLabel, getSavedEntries) {
	const noun = nameLabel.toLowerCase();
	const rowList = h("div", "stack key-value-rows");
	const addButton = createButton([renderIcon("plus"), `Add a ${noun}`], () => addRow(""), { class: "link" });
	/** @type {KeyValueRow[]} */
	let rows = [];
	let renderedSignature = "";
	let isCommitting = false;

	const getEntries = () => session.edits.rows?.[field] ?? getSavedEntries();
	const getInheritedValues = () => session.draft?.inherited?.[field] ?? {};

	function commitRows() {
		/** @type {[string, string][]} */
		const entries = rows.filter((row) => row.isSet).map((row) => [row.nameInput.value.trim(), row.valueInput.value]);
		const nonEmptyEntries = entries.filter(([name, value]) => name || value);
		isCommitting = true; // The edit calls `update`, which must not rebuild the row that has the focus.
		session.updateEdits({ rows: { ...session.edits.rows, [field]: nonEmptyEntries } });
		isCommitting = false;
	}

	/** @param {string} name @param {string | undefined} value @returns {KeyValueRow} */
	function createRow(name, value, isInherited = false) {
		const ancestorId = isInherited ? session.draft?.inherited?.origins[`${field}.${name}`] : undefined;
		const isReadOnly = !catalog.access.propose;
		const nameInput = h("input", {
			class: "mono",
			value: name,
			"aria-label": nameLabel,
			placeholder: noun,
			readonly: isReadOnly || Boolean(ancestorId),
			oninput: commitRows,
		});
		const placeholder = ancestorId ? getInheritedValues()[name] : "value";
		const valueInput = h("textarea", { rows: 1, readonly: isReadOnly, placeholder }, value);
		const origin = h("span", "origin");

		/** @param {string} text */
		function setRowValue(text) {
			if (valueInput.value !== text) valueInput.value = text;
			row.isSet = !ancestorId || text !== "";
			commitRows();
		}

		function removeRow() {
			rows = rows.filter((otherRow) => otherRow !== row);
			row.element.remove();
			addButton.focus();
			commitRows();
		}

		function update() {
			valueInput.setAttribute("aria-label", `Value of ${nameInput.value || noun}`);
			renderIfChanged(
				origin,
				row.isSet,
				() => ancestorId && renderOrigin(ancestorId, row.isSet, () => setRowValue("")),
			);
		}

		valueInput.addEventListener("input", () => setRowValue(valueInput.value));
		const removeButton = !ancestorId && !isReadOnly && createIconButton("close", `Remove this ${noun}`, removeRow);
		const element = h("div", "key-value-row", nameInput, valueInput, removeButton, origin);
		const row = { element, nameInput, valueInput, isSet: value !== undefined, update };
		return row;
	}

	/** Append a row and focus its first empty input. @param {string} name */
	function addRow(name) {
		const row = createRow(name, "");
		rows.push(row);
		rowList.append(row.element);
		row.update();
		if (name) {
			row.valueInput.focus();
			commitRows();
		} else {
			row.nameInput.focus();
		}
	}

	/** Recreate the rows: the inherited names with their overrides first, then the other entries. */
	function rebuildRows() {
		const remainingEntries = [...getEntries()];
		rows = [];
		for (const inheritedName of Object.keys(getInheritedValues())) {
			const index = remainingEntries.findIndex(([name]) => name === inheritedName);
			rows.push(createRow(inheritedName, remainingEntries[index]?.[1], true));
			if (index >= 0) remainingEntries.splice(index, 1);
		}
		for (const [name, value] of remainingEntries) rows.push(createRow(name, value));
		rowList.replaceChildren(...rows.map((row) => row.element));
	}

	function update() {
		addButton.hidden = !catalog.access.propose;
		const signature = JSON.stringify([getEntries().toSorted(), getInheritedValues(), catalog.access.propose]);
		if (signature !== renderedSignature && !isCommitting) rebuildRows();
		renderedSignature = signature;
		for (const row of rows) row.update();
	}

	const hasName = (/** @type {string} */ name) => getEntries().some((entry) => entry[0] === name);
	return { element: h("div", { role: "group" }, rowList), addButton, addRow, hasName, update };
}

/** Return the names of the slots in the resolved prompt that no variable fills. @param {DraftResponse | null} draft */
function listMissingVariables(draft) {
	if (!draft || draft.broken) return [];
	/** @type {Set<string>} */
	const names = new Set();
	for (const span of draft.passages.flatMap((segment) => segment.phrases)) {
		if (span.missing && span.variable) names.add(span.variable);
	}
	return [...names];
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createVariablesField(session, spec) {
	const getSavedEntries = () => Object.entries(session.getValue("variables") ?? {});
	const editor = createKeyValueEditor(session, "variables", "Variable", getSavedEntries);
	const missingList = editor.element.appendChild(h("div"));

	/** @param {string} name */
	function renderMissingVariable(name) {
		const slot = h("code", {}, `{{${name}}}`);
		if (name.includes(" ")) return h("p", "note warning", slot, " has spaces in it, so nothing fills it.");
		const addButton = createButton("Give it a value", () => editor.addRow(name), { class: "link" });
		return h("p", "note warning", slot, " has no variable. ", catalog.access.propose && addButton);
	}

	function update() {
		editor.update();
		const names = listMissingVariables(session.draft)
			.filter((name) => !editor.hasName(name))
			.slice(0, MAX_MISSING_VARIABLES);
		renderIfChanged(missingList, names, () => names.map(renderMissingVariable));
	}
	return createField(session, spec, { input: editor.element, accessory: editor.addButton, update });
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createOtherKeysField(session, spec) {
	const getSavedEntries = () => Object.entries(session.review?.form?.yaml ?? {}).filter(([key]) => key !== "policy");
	const editor = createKeyValueEditor(session, "extra", "Key", getSavedEntries);
	return createField(session, spec, {
		input: editor.element,
		accessory: editor.addButton,
		update: editor.update,
		hasKey: (key) => key === "extra" || editor.hasName(key),
	});
}
