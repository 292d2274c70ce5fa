// The fields of one eval case, and the conversion between a case and the text in those fields.

import { createButton, h } from "../core/dom.js";
import { createIconButton } from "../widgets/components.js";
import { renderField, renderSwitch } from "../widgets/form-dialog.js";
import { renderIcon } from "../widgets/icons.js";

/** @typedef {{name: string, value: string}} FormEntry */
/**
 * @typedef {object} CaseFormValues
 * @property {string} id
 * @property {string} task
 * @property {FormEntry[]} expect
 * @property {FormEntry[]} variables
 * @property {FormEntry[]} files
 * @property {boolean} required
 * @property {boolean} inherit
 */

/** @type {Record<string, string>} */
const NEGATABLE_PLACEHOLDERS = {
	contains: "Text",
	icontains: "Text, in upper or lower case",
	equals: "The whole response",
	regex: "A Python pattern",
	json_schema: '{"type": "object"}',
	calls: "A tool, such as Bash(git *)",
};
/** The placeholder of each assertion's value, by the assertion's name. @type {Record<string, string>} */
const ASSERTION_PLACEHOLDERS = {
	...NEGATABLE_PLACEHOLDERS,
	rubric: "A criterion that a model grades",
	...Object.fromEntries(Object.entries(NEGATABLE_PLACEHOLDERS).map(([name, text]) => [`not_${name}`, text])),
	max_cost_usd: "0.05",
	max_tokens: "2000",
	max_latency_ms: "10000",
};

/** @param {string} assertionName */
const hasJsonValue = (assertionName) => assertionName.endsWith("json_schema");

/** @param {Record<string, string>} mapping */
const listEntries = (mapping) => Object.entries(mapping).map(([name, value]) => ({ name, value }));

/** @param {EvalCase} evalCase @returns {CaseFormValues} */
export function buildFormValues({ id, task, expect, variables, files, required, inherit }) {
	const assertions = expect.flatMap(Object.entries).map(([name, value]) => ({
		name,
		value: hasJsonValue(name) ? JSON.stringify(value, null, 2) : String(value),
	}));
	return {
		id,
		task,
		expect: assertions,
		variables: listEntries(variables),
		files: listEntries(files),
		required,
		inherit,
	};
}

/**
 * Return `entries` by name, without blank rows. Throw if a name is missing or repeated.
 * @param {FormEntry[]} entries @param {string} noun
 */
function buildMapping(entries, noun) {
	const mapping = new Map();
	for (const entry of entries) {
		const name = entry.name.trim();
		if (!name && !entry.value) continue;
		if (!name) throw new Error(`A ${noun} has no name.`);
		if (mapping.has(name)) throw new Error(`The ${noun} “${name}” is listed twice.`);
		mapping.set(name, entry.value);
	}
	return Object.fromEntries(mapping);
}

/** @param {FormEntry} entry */
function buildAssertion({ name, value }) {
	if (!hasJsonValue(name)) return { [name]: value };
	try {
		return { [name]: JSON.parse(value) };
	} catch (error) {
		throw new Error(`The value of ${name} is not JSON: ${error instanceof Error ? error.message : error}`);
	}
}

/**
 * Return the case that `values` describe, or throw an error that names the invalid field.
 * @param {CaseFormValues} values @returns {EvalCase}
 */
export function buildCase(values) {
	const id = values.id.trim();
	if (!id) throw new Error("Give the case an id.");
	if (!values.task.trim()) throw new Error("Write a task.");
	const emptyIndex = values.expect.findIndex(({ value }) => !value);
	if (emptyIndex >= 0) throw new Error(`Assertion ${emptyIndex + 1} has no value. Fill it in, or remove it.`);
	return {
		...values,
		id,
		expect: values.expect.map(buildAssertion),
		variables: buildMapping(values.variables, "variable"),
		files: buildMapping(values.files, "file"),
	};
}

/**
 * Create a list of name and value pairs that edits `entries` in place.
 * @param {"Assertion" | "Variable" | "File"} noun @param {FormEntry[]} entries @param {boolean} isReadOnly
 */
function createEntryList(noun, entries, isReadOnly) {
	const isAssertionList = noun === "Assertion";
	const list = h("div", "stack");
	const addButton = createButton([renderIcon("plus"), `Add ${noun.toLowerCase()}`], addEntry, { class: "link" });
	const element = h("fieldset", {}, h("legend", "label", `${noun}s`), list, !isReadOnly && addButton);
	element.hidden = isReadOnly && !entries.length;

	/** @param {FormEntry} entry @param {number} index */
	function renderEntry(entry, index) {
		const label = `${noun} ${index + 1}`;
		const options = Object.keys(ASSERTION_PLACEHOLDERS).map((name) => h("option", {}, name));
		const nameInput = isAssertionList
			? h("select", { disabled: isReadOnly }, options)
			: h("input", { placeholder: noun === "File" ? "Path" : "Name", readonly: isReadOnly });
		const valueInput = h("textarea", { rows: 1, "aria-label": `${label} value`, readonly: isReadOnly });
		nameInput.ariaLabel = `${label} name`;
		nameInput.value = entry.name;
		valueInput.value = entry.value;

		function updateName() {
			entry.name = nameInput.value;
			if (isAssertionList) valueInput.placeholder = ASSERTION_PLACEHOLDERS[entry.name];
		}
		function removeEntry() {
			entries.splice(index, 1);
			updateList();
			addButton.focus();
		}
		nameInput.addEventListener("input", updateName);
		valueInput.addEventListener("input", () => {
			entry.value = valueInput.value;
		});
		updateName();
		const removeButton = !isReadOnly && createIconButton("close", `Remove ${label.toLowerCase()}`, removeEntry);
		return h("div", "case-entry", nameInput, valueInput, removeButton);
	}

	function updateList() {
		list.replaceChildren(...entries.map(renderEntry));
		element.dispatchEvent(new Event("change", { bubbles: true }));
	}

	function addEntry() {
		entries.push({ name: isAssertionList ? "contains" : "", value: "" });
		updateList();
		/** @type {HTMLElement} */ (list.querySelector(".case-entry:last-child > *")).focus();
	}

	updateList();
	return element;
}

/**
 * Create a form that edits `values` in place. An `input` or `change` event bubbles after each edit.
 * @param {CaseFormValues} values @param {boolean} isReadOnly
 */
export function createCaseForm(values, isReadOnly) {
	const idInput = h("input", { readonly: isReadOnly, autocomplete: "off", spellcheck: "false" });
	const taskInput = h("textarea", { class: "prose short", readonly: isReadOnly });
	idInput.value = values.id;
	taskInput.value = values.task;
	idInput.addEventListener("input", () => Object.assign(values, { id: idInput.value }));
	taskInput.addEventListener("input", () => Object.assign(values, { task: taskInput.value }));
	return h(
		"div",
		"stack",
		renderField("Id", idInput),
		renderField("Task", taskInput),
		createEntryList("Assertion", values.expect, isReadOnly),
		createEntryList("Variable", values.variables, isReadOnly),
		createEntryList("File", values.files, isReadOnly),
		h(
			"fieldset",
			{ class: "stack", disabled: isReadOnly, "aria-label": "Inheritance" },
			renderSwitch("Descendants run it too", values.inherit, (inherit) => Object.assign(values, { inherit })),
			renderSwitch("Required: no descendant may skip or redefine it", values.required, (required) =>
				Object.assign(values, { required }),
			),
		),
	);
}
