// The layout of the forms for a profile, a system prompt and a skill.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h, renderIfChanged } from "../core/dom.js";
import { renderBanner } from "../widgets/components.js";
import { renderIcon } from "../widgets/icons.js";
import { listFieldNotes } from "./field.js";
import { createOtherKeysField, createVariablesField } from "./key-value-fields.js";
import { createFragmentsField, createOverridableListField, createUnionListField } from "./list-fields.js";
import {
	createBodyField,
	createBooleanField,
	createColorField,
	createExtendsField,
	createIconField,
	createIdField,
	createInheritedField,
	createLogoField,
	createTextField,
	createYamlField,
} from "./scalar-fields.js";
import { createSectionsField } from "./section-fields.js";

/** @import { Field, FieldSpec } from "./field.js" */
/** @import { EditSession } from "./session.js" */
/** @typedef {(session: EditSession, spec: FieldSpec) => Field} FieldFactory */
/**
 * @typedef {(factory: FieldFactory, key: string, label: string, options?: Partial<FieldSpec>) => HTMLElement} AddField
 */

const POLICY_PLACEHOLDER =
	"# For example\nsequence:\n  forbidden_tools: [WebFetch]\nbudgets:\n  max_total_cost_usd: 0.50";
const DESCRIPTION_OPTIONS = { placeholder: "What it is for, in a sentence", rows: 2 };

/** @param {EditSession} session @returns {View & {commitPending: () => Promise<string | null>}} */
export function createFormView(session) {
	/** @type {Field[]} */
	const fields = [];
	/** @type {Set<Element>} */
	const autoExpandedSections = new Set();

	/** @type {AddField} */
	function addField(factory, key, label, options) {
		const field = factory(session, { key, label, ...options });
		fields.push(field);
		return field.element;
	}

	/** Expand the section of `field` the first time that the field has a value or a diagnostic. @param {Field} field */
	function expandSectionOnce(field) {
		const section = field.element.closest("details");
		if (!section || autoExpandedSections.has(section)) return;
		const value = session.getValue(field.key) ?? field.element.querySelector("textarea")?.value;
		if (!value && !field.element.querySelector(".note.error, .note.warning")) return;
		section.open = true;
		autoExpandedSections.add(section);
	}

	function update() {
		for (const field of fields) field.update();
		const notes = listFieldNotes(session, (key) => !fields.some((field) => field.hasKey(key)));
		renderIfChanged(formNotes, notes, () => notes.map(({ tone, message }) => renderBanner(tone, message)));
		fields.forEach(expandSectionOnce);
	}

	/** Commit the pending text of each combobox. Return the first error message, or null. */
	async function commitPending() {
		for (const field of fields) {
			const error = await field.commitPending?.();
			if (!error) continue;
			update();
			field.element.closest("details")?.setAttribute("open", "");
			/** @type {HTMLElement | null} */ (field.element.querySelector("[role=combobox]"))?.focus();
			return error;
		}
		return null;
	}

	const formNotes = h("div", "stack");
	const renderersByKind = {
		agents: renderProfileFields,
		"system-prompts": renderPromptFields,
		skills: renderSkillFields,
	};
	const renderFields = renderersByKind[session.kind];
	return { element: h("div", "form", formNotes, renderFields(session, addField)), update, commitPending };
}

/** @param {string} title @param {{open: boolean}} attributes @param {Child} children */
function renderSection(title, attributes, children) {
	const summary = h("summary", "row", renderIcon("right"), h("h2", {}, title));
	return h("details", attributes, summary, h("div", "stack fields", children));
}

/** @param {EditSession} session @param {AddField} addField */
function renderPromptFields({ isNew }, addField) {
	return h(
		"div",
		"stack fields",
		h(
			"div",
			"columns",
			addField(createTextField, "name", "Name", { placeholder: "Such as House style" }),
			isNew && addField(createIdField, "id", "Id", { help: "Profiles include it by this." }),
		),
		addField(createTextField, "description", "Description", DESCRIPTION_OPTIONS),
		addField(createBodyField, "body", "System prompt", {
			placeholder: "Text that several profiles share…",
			help: "Every profile that includes this gets the text, with its own values in any {{slots}}.",
		}),
	);
}

/** @param {EditSession} _session @param {AddField} addField */
function renderSkillFields(_session, addField) {
	return h(
		"div",
		"stack fields",
		addField(createTextField, "name", "Name", { help: "The name of the skill's directory." }),
		addField(createTextField, "description", "Description", {
			placeholder: "What it does, and when to use it",
			help: "An agent chooses a skill by this.",
			rows: 3,
		}),
		addField(createBodyField, "body", "Instructions", { help: "Other keys of SKILL.md are under Source." }),
	);
}

/** @param {EditSession} session @param {AddField} addField */
function renderProfileFields({ isNew, key }, addField) {
	const mainFields = [
		h(
			"div",
			"columns with-logo",
			addField(createLogoField, "logo", "Logo"),
			addField(createTextField, "name", "Name", { placeholder: isNew ? "Such as Release manager" : key }),
		),
		isNew && addField(createIdField, "id", "Id", { help: "Other profiles and your tools call it this." }),
		addField(createTextField, "description", "Description", DESCRIPTION_OPTIONS),
		addField(createExtendsField, "extends", "Extends", { placeholder: "Nothing. Pick a profile to build on…" }),
		addField(createBodyField, "body", "System prompt", {
			placeholder: "Tell the agent who it is and how it works…",
			help: "It comes after the text of the profile that this extends.",
		}),
		addField(createVariablesField, "variables", "Variables", {
			help: "Each fills its {{slot}} in the prompt. A profile that extends this can change it.",
		}),
		addField(createFragmentsField, "include", "Fragments", {
			placeholder: "Pick a fragment…",
			mode: "closed",
			help: "Shared text, kept under System prompts. A line such as {{> house-style}} places one in the prompt.",
		}),
	];
	return [
		h("div", "stack fields", mainFields),
		renderSection("Sections and required variables", { open: false }, [
			addField(createSectionsField, "sections", "Sections", {
				help: "Change an inherited section by its heading. No profile that extends this can change a locked one.",
			}),
			addField(createUnionListField, "required_variables", "Required variables", {
				placeholder: "Add a name…",
				help: "These have no default. The caller, or a profile that extends this, must give each a value.",
			}),
		]),
		renderSection("Tools and skills", { open: true }, [
			addField(createOverridableListField, "tools", "Tools"),
			addField(createUnionListField, "disallowed_tools", "Disallowed tools", {
				placeholder: "Add a tool…",
				help: "No profile that extends this one can get these back.",
			}),
			addField(createOverridableListField, "skills", "Skills", { mode: "closed" }),
			addField(createUnionListField, "functions", "Functions", { placeholder: "Add a function…" }),
		]),
		renderSection("Model", { open: true }, [
			h("div", "columns", [
				addField(createInheritedField, "model", "Model", { mode: "free" }),
				addField(createInheritedField, "reasoning_effort", "Reasoning effort"),
				addField(createInheritedField, "harness", "Harness", { loadChoices: loadHarnessChoices }),
			]),
		]),
		renderSection("Appearance", { open: false }, [
			addField(createColorField, "color", "Color"),
			addField(createIconField, "icon", "Icon", { help: "Shown where there is no logo." }),
			addField(createTextField, "composer_placeholder", "Composer placeholder", {
				help: "The hint in a chat's empty message box.",
			}),
			addField(createBooleanField, "hidden", "Hidden", {
				help: "Collapsed in lists. It can still be extended and run.",
			}),
		]),
		renderSection("Policy and other keys", { open: false }, [
			addField(createYamlField, "policy", "Policy", {
				placeholder: POLICY_PLACEHOLDER,
				help: "Rules, in YAML, that each run is checked against. The ancestors' policies apply too.",
			}),
			addField(createOtherKeysField, "extra", "Other keys", {
				help: "Kept in the file and passed on to your own tools. Values are YAML.",
			}),
		]),
	];
}

async function loadHarnessChoices() {
	if (!catalog.access.run) return catalog.getChoices("harness");
	/** @type {HarnessListing} */
	const listing = await getJson(["harnesses"]);
	return listing.harnesses.map(({ name, description }) => ({ value: name, description }));
}
