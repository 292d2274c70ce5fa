// The fields that have one value.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged } from "../core/dom.js";
import { buildHref } from "../core/routes.js";
import { renderAvatar, renderBanner, renderProfileLink } from "../widgets/components.js";
import { renderIcon } from "../widgets/icons.js";
import { createRadioGroup } from "../widgets/radio-group.js";
import { bindCombobox, bindInput, createField, renderOrigin } from "./field.js";

/** @import { FieldSpec } from "./field.js" */
/** @import { EditSession } from "./session.js" */

const LOGO_CHOICES = Object.entries({
	robot: "🤖",
	brain: "🧠",
	tools: "🛠️",
	search: "🔍",
	writing: "📝",
	testing: "🧪",
	bugs: "🐛",
	release: "🚀",
	security: "🛡️",
	data: "📊",
	design: "🎨",
	support: "💬",
	library: "📚",
	legal: "⚖️",
	planning: "🧭",
	finance: "💰",
	languages: "🌍",
	python: "🐍",
	rust: "🦀",
}).map(([description, value]) => ({ value, description }));
const ICON_NAMES = ["agent", "code", "search", "terminal", "database", "test", "review", "docs", "design"];
const COLOR_NAMES = ["neutral", "blue", "purple", "teal", "green", "amber", "rose"];
/** Accessible names that differ from the value. @type {Record<string, string>} */
const SWATCH_LABELS = { "": "none", search: "magnifier" };

/** @param {EditSession} session @param {FieldSpec} spec */
export function createTextField(session, spec) {
	const { key, placeholder, rows } = spec;
	const input = h(rows ? "textarea" : "input", { autocomplete: "off", placeholder, rows });
	const read = () => String(session.getValue(key) ?? "");
	const update = bindInput(input, read, (text) => session.setValue(key, text.trim() || null));
	return createField(session, spec, { input, update });
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createBodyField(session, spec) {
	const input = h("textarea", { class: "prose", rows: 9, placeholder: spec.placeholder, spellcheck: "false" });
	const read = () => session.edits.body ?? session.review?.form?.body ?? "";
	const updateInput = bindInput(input, read, (body) => session.updateEdits({ body }));
	const duplicateWarning = h("div", "duplicate-warning");

	function renderDuplicateWarning() {
		const removeDuplicate = () => session.updateEdits({ body: session.draft?.body_without_copy ?? read() });
		const clearButton = createButton("Clear the copy", removeDuplicate, { class: "button small" });
		const message = "This repeats the text that it inherits, so the agent would get that text twice.";
		return renderBanner("warning", message, clearButton);
	}

	function update() {
		updateInput();
		const hasDuplicate = catalog.access.propose && typeof session.draft?.body_without_copy === "string";
		renderIfChanged(duplicateWarning, hasDuplicate, () => hasDuplicate && renderDuplicateWarning());
	}
	return createField(session, spec, { input, control: h("div", {}, duplicateWarning, input), update });
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createYamlField(session, spec) {
	const { key, placeholder } = spec;
	const input = h("textarea", { class: "prose short", rows: 4, placeholder, spellcheck: "false" });
	const read = () => session.edits.yaml?.[key] ?? session.review?.form?.yaml[key] ?? "";
	const update = bindInput(input, read, (text) =>
		session.updateEdits({ yaml: { ...session.edits.yaml, [key]: text } }),
	);
	return createField(session, spec, { input, update });
}

/**
 * Create the id field, which shows the id derived from the name until the user types one.
 * @param {EditSession} session
 * @param {FieldSpec} spec
 */
export function createIdField(session, spec) {
	const input = h("input", { class: "mono", autocomplete: "off", spellcheck: "false", placeholder: "from the name" });
	function update() {
		const derivedId = session.name && session.draft ? session.draft.id : "";
		const value = session.edits.id || derivedId;
		if (document.activeElement !== input && input.value !== value) input.value = value;
	}
	input.addEventListener("input", () => session.updateEdits({ id: input.value.trim() }));
	input.addEventListener("blur", update);
	return createField(session, spec, { input, update });
}

/**
 * Bind a combobox to the scalar key `spec.key`.
 * @param {EditSession} session @param {FieldSpec} spec @param {HTMLInputElement} input
 * @param {(text: string) => boolean} [isComplete] whether typed text is committed immediately
 */
function bindScalarCombobox(session, spec, input, isComplete = () => spec.mode === "free") {
	const combobox = bindCombobox(session, spec, input, {
		getValue: () => String(session.getValue(spec.key) ?? ""),
		onCommit: (value) => session.setValue(spec.key, value || null),
		isComplete,
	});
	function update() {
		input.readOnly = !catalog.access.propose;
		combobox.update();
	}
	return { ...combobox, update };
}

/**
 * Create a field whose default is the nearest ancestor's value.
 * @param {EditSession} session
 * @param {FieldSpec} spec
 */
export function createInheritedField(session, spec) {
	const key = /** @type {"model" | "reasoning_effort" | "harness"} */ (spec.key);
	const input = h("input", { spellcheck: "false" });
	const origin = h("span", "origin");
	const combobox = bindScalarCombobox(session, spec, input);
	const clearOverride = () => session.setValue(key, null);
	function update() {
		combobox.update();
		const inherited = session.draft?.inherited;
		input.placeholder = inherited?.[key] ?? "Default";
		const ancestorId = inherited?.origins[key];
		const isOverridden = Boolean(session.getValue(key));
		renderIfChanged(
			origin,
			[ancestorId, isOverridden],
			() => ancestorId && renderOrigin(ancestorId, isOverridden, clearOverride),
		);
	}
	return createField(session, spec, { ...combobox, input, control: h("div", {}, combobox.element, origin), update });
}

/** @param {EditSession} session @returns {Promise<FieldChoice[]>} */
async function loadParentChoices(session) {
	const typedId = session.edits.id ? session.draft?.id : undefined;
	/** @type {{ids: string[]}} */
	const { ids } = await getJson(["editor", "parents"], { id: session.isNew ? typedId : session.key });
	return ids.map((id) => {
		const summary = catalog.entries.agents.get(id);
		const description = id === session.key ? "the version that this copy shadows" : id;
		return { value: id, appearance: summary, label: summary?.name, description };
	});
}

/** @param {ResourceSummary | undefined} summary */
function renderBreadcrumb(summary) {
	if (!summary) return null;
	const link = h("a", { class: "row", href: buildHref("agents", summary.id) }, renderAvatar(summary), summary.name);
	return [link, renderIcon("right")];
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createExtendsField(session, spec) {
	const input = h("input", { spellcheck: "false" });
	const breadcrumbs = h("div", "row breadcrumbs");
	const loadChoices = () => loadParentChoices(session);
	const isProfileId = (/** @type {string} */ text) => text !== session.key && catalog.entries.agents.has(text);
	const combobox = bindScalarCombobox(session, { ...spec, loadChoices, mode: "closed" }, input, isProfileId);
	function update() {
		combobox.update();
		input.placeholder = input.readOnly ? "Nothing" : (spec.placeholder ?? "");
		const { resolution, broken, id } = session.draft ?? {};
		const ancestorIds = resolution?.chain.slice(0, -1) ?? [];
		const ancestors = ancestorIds.map((ancestorId) => catalog.entries.agents.get(ancestorId));
		const brokenAncestorId = broken?.link === id ? null : broken?.link;
		renderIfChanged(breadcrumbs, [ancestors, brokenAncestorId], () => {
			if (brokenAncestorId) {
				return h("p", "note error", "The chain is broken at ", renderProfileLink(brokenAncestorId), ".");
			}
			return ancestors.length > 0 && [ancestors.map(renderBreadcrumb), "this profile"];
		});
	}
	const control = h("div", {}, combobox.element, breadcrumbs);
	return createField(session, spec, { ...combobox, input, control, update });
}

/** @param {EditSession} session @param {FieldSpec} spec */
export function createLogoField(session, spec) {
	const input = h("input", { class: "logo", placeholder: "🙂" });
	const combobox = bindScalarCombobox(session, { ...spec, loadChoices: async () => LOGO_CHOICES, mode: "free" }, input);
	return createField(session, spec, { ...combobox, input, control: combobox.element });
}

/** @param {EditSession} session @param {FieldSpec} spec */
export const createIconField = (session, spec) => createSwatchField(session, spec, ICON_NAMES, renderIcon);

/** @param {EditSession} session @param {FieldSpec} spec */
export function createColorField(session, spec) {
	return createSwatchField(session, spec, COLOR_NAMES, (color) => h("i", { "data-color": color }));
}

/**
 * Create a radio group of swatches. A value that is not in `values` is kept until the user selects another.
 * @param {EditSession} session @param {FieldSpec} spec @param {string[]} values @param {(value: string) => Child} renderSwatch
 */
function createSwatchField(session, spec, values, renderSwatch) {
	/** @type {Record<string, Child>} */
	const options = { "": renderIcon("close") };
	for (const value of values) options[value] = renderSwatch(value);
	const onSelect = (/** @type {string} */ value) => session.setValue(spec.key, value || null);
	const radioGroup = createRadioGroup(spec.label, options, onSelect, (value) => SWATCH_LABELS[value] ?? value);
	const valueLabel = h("small", "muted");
	function update() {
		const value = String(session.getValue(spec.key) ?? "");
		radioGroup.setValue(value, !catalog.access.propose);
		valueLabel.textContent = value;
	}
	return createField(session, spec, { input: radioGroup.element, accessory: valueLabel, update });
}

/**
 * Create a switch. It writes `false` only if the file already has the key.
 * @param {EditSession} session
 * @param {FieldSpec} spec
 */
export function createBooleanField(session, spec) {
	function handleChange() {
		const isInFile = session.review?.form?.values[spec.key] !== undefined;
		session.setValue(spec.key, input.checked || isInFile ? input.checked : null);
	}
	function update() {
		input.checked = Boolean(session.getValue(spec.key));
		input.disabled = !catalog.access.propose;
	}
	const input = h("input", { type: "checkbox", role: "switch", onchange: handleChange });
	return createField(session, spec, { input, control: h("div"), accessory: input, update });
}
