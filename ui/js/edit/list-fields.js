// The fields that have a list of names, shown as chips.

import { catalog } from "../core/catalog.js";
import { createButton, h, renderIfChanged } from "../core/dom.js";
import { buildHref, buildNewFileHref } from "../core/routes.js";
import { renderIcon } from "../widgets/icons.js";
import { createRadioGroup } from "../widgets/radio-group.js";
import { bindCombobox, createField, createNote } from "./field.js";
import { includeFragment, readIncludeEdit, writeIncludeEdit } from "./include-edits.js";

/** @import { FieldSpec } from "./field.js" */
/** @import { EditSession } from "./session.js" */

/**
 * @typedef {object} Chip
 * @property {string} name
 * @property {"local" | "inherited" | "removed"} state
 * @property {string} [ancestorId] the profile from which it is inherited
 * @property {string} [href]
 * @property {boolean} [isUnknown]
 * @property {string} [deniedBy] the id of the profile that denies this tool
 */

/**
 * @typedef {object} ChipListOptions
 * @property {() => Chip[]} listChips
 * @property {(name: string) => void} addName
 * @property {(chip: Chip) => void} toggleChip removes a chip, or restores a removed one
 * @property {(chip: Chip) => boolean} [canToggle]
 * @property {() => Promise<FieldChoice[]>} loadChoices
 * @property {() => string} [getPlaceholder] replaces the placeholder of the field's spec
 * @property {View} [accessory] shown beside the label
 * @property {() => string | null} [getError]
 */

/** @param {string[]} names @param {string} name */
const removeName = (names, name) => names.filter((otherName) => otherName !== name);

/** @param {string[]} names @param {string} name */
const appendUnique = (names, name) => [...new Set([...names, name])];

/** @param {Chip[]} chips */
const listActiveNames = (chips) => chips.filter((chip) => chip.state !== "removed").map((chip) => chip.name);

/** Return whether `key` can be edited only in the source. @param {EditSession} session @param {string} key */
const isLocked = (session, key) => session.review?.form?.locked.includes(key) ?? false;

/** @param {EditSession} session @param {FieldSpec} spec @param {ChipListOptions} options */
export function createChipField(session, spec, options) {
	const { listChips, addName, toggleChip, canToggle = () => true, loadChoices, accessory } = options;
	const { getError = () => null, getPlaceholder = () => spec.placeholder ?? "" } = options;
	const input = h("input", { spellcheck: "false" });
	const chipList = h("ul", "chips");
	const origin = h("span", "origin");
	const isToolList = spec.key === "tools" || spec.key === "disallowed_tools";
	/** @type {Set<string>} */
	let activeNames = new Set();
	const combobox = bindCombobox(session, { ...spec, loadChoices }, input, {
		getValue: () => "",
		onCommit: addName,
		isChosen: (name) => activeNames.has(name),
	});

	/** @param {Chip} chip */
	function describeProblem({ isUnknown, deniedBy }) {
		if (deniedBy)
			return deniedBy === session.draft?.id ? "denied here" : `denied by ${catalog.getProfileName(deniedBy)}`;
		if (!isUnknown) return "";
		return isToolList ? "unknown tool" : "not found";
	}

	/** @param {Chip} chip */
	function createToggleButton(chip) {
		const isRemoved = chip.state === "removed";
		const label = `${isRemoved ? "Put back" : "Remove"} ${chip.name}`;
		function handleClick() {
			toggleChip(chip);
			input.focus();
		}
		return createButton(renderIcon(isRemoved ? "undo" : "close"), handleClick, { class: "", "aria-label": label });
	}

	/** @param {Chip} chip */
	function renderChip(chip) {
		const { name, state, ancestorId, href, isUnknown, deniedBy } = chip;
		const problem = describeProblem(chip);
		const classNames = ["chip", state, isUnknown && "unknown", deniedBy && "denied"].filter(Boolean);
		return h(
			"li",
			{ class: classNames.join(" "), title: ancestorId && `From ${catalog.getProfileName(ancestorId)}` },
			href ? h("a", { href }, name) : h("span", {}, name),
			problem && h("small", {}, problem),
			!input.readOnly && canToggle(chip) && createToggleButton(chip),
		);
	}

	/** @param {Chip[]} chips */
	function describeOrigins(chips) {
		if (isLocked(session, spec.key)) return "This file uses OpenCode's switches. Change them under Source.";
		const ancestorNames = new Set();
		for (const { ancestorId } of chips) {
			if (ancestorId) ancestorNames.add(catalog.getProfileName(ancestorId));
		}
		return ancestorNames.size ? `Dashed ones come from ${[...ancestorNames].join(", ")}` : "";
	}

	function update() {
		input.readOnly = !catalog.access.propose || isLocked(session, spec.key);
		input.placeholder = input.readOnly ? "" : getPlaceholder();
		accessory?.update();
		combobox.update();
		const chips = listChips();
		activeNames = new Set(listActiveNames(chips));
		renderIfChanged(chipList, [chips, input.readOnly], () => chips.map(renderChip));
		origin.textContent = describeOrigins(chips);
	}

	function listNotes() {
		const error = getError();
		return error ? [createNote("error", error)] : combobox.listNotes();
	}

	const commitPending = async () => (await combobox.commitPending()) ?? getError();
	const control = h("div", {}, h("div", "chip-input", chipList, combobox.element), origin);
	return createField(session, spec, {
		input,
		control,
		accessory: accessory?.element,
		update,
		listNotes,
		commitPending,
	});
}

/** @returns {Promise<FieldChoice[]>} */
async function loadFragmentChoices() {
	const prompts = [...catalog.entries["system-prompts"].values()];
	return prompts.map(({ id, description }) => ({ value: id, description }));
}

/**
 * Create the link that starts a new fragment for the session's profile.
 * @param {EditSession} session
 * @returns {View}
 */
function createNewFragmentLink(session) {
	const href = buildNewFileHref("system-prompts", { for: session.key });
	const attributes = { href, class: "link", onclick: () => session.persistDraft() };
	const element = h("a", attributes, renderIcon("pencil"), "Write a fragment");
	return { element, update: () => element.toggleAttribute("hidden", !catalog.access.propose) };
}

/** Return the names under the profile's own `variables`. @param {EditSession} session */
function listLocalVariables(session) {
	return session.edits.rows?.variables?.map(([name]) => name) ?? Object.keys(session.getValue("variables") ?? {});
}

/** Return the slots of the prompt that the profile could require. @param {EditSession} session */
async function loadVariableChoices(session) {
	const spans = session.draft?.passages.flatMap((segment) => segment.phrases) ?? [];
	const names = new Set(spans.flatMap((span) => span.variable ?? []));
	for (const name of listLocalVariables(session)) names.delete(name);
	return [...names].map((value) => ({ value }));
}

/** Create the field for `include`. @param {EditSession} session @param {FieldSpec} spec */
export function createFragmentsField(session, spec) {
	/** @returns {Chip[]} */
	function listChips() {
		const { add, remove } = readIncludeEdit(session);
		const inherited = session.draft?.inherited;
		return [...new Set([...(inherited?.include ?? []), ...add, ...remove])].map((name) => {
			if (remove.includes(name)) return { name, state: "removed" };
			const isUnknown = !catalog.entries["system-prompts"].has(name);
			const createHref = `${buildHref("system-prompts", `+${name}`)}?id=${encodeURIComponent(name)}`;
			const chip = { name, isUnknown, href: isUnknown ? createHref : buildHref("system-prompts", name) };
			if (add.includes(name)) return { ...chip, state: "local" };
			return { ...chip, state: "inherited", ancestorId: inherited?.origins[`include.${name}`] };
		});
	}

	/** @param {Chip} chip */
	function toggleChip({ name, state }) {
		const { add, remove } = readIncludeEdit(session);
		if (state === "inherited") writeIncludeEdit(session, add, [...remove, name]);
		else writeIncludeEdit(session, removeName(add, name), removeName(remove, name));
	}

	return createChipField(session, spec, {
		listChips,
		addName: (name) => includeFragment(session, name),
		toggleChip,
		loadChoices: loadFragmentChoices,
		accessory: createNewFragmentLink(session),
	});
}

/** Create a field whose list is added to the ancestors' lists. @param {EditSession} session @param {FieldSpec} spec */
export function createUnionListField(session, spec) {
	const key = /** @type {"required_variables" | "disallowed_tools" | "functions"} */ (spec.key);
	const getLocalNames = () => /** @type {string[]} */ (session.getValue(key) ?? []);
	const setLocalNames = (/** @type {string[]} */ names) => session.setValue(key, names.length ? names : null);

	/** @param {string} name @param {Chip["state"]} state */
	function buildChip(name, state) {
		/** @type {Chip} */
		const chip = { name, state };
		if (state === "inherited") chip.ancestorId = session.draft?.inherited?.origins[`${key}.${name}`];
		if (key === "disallowed_tools") chip.isUnknown = session.draft?.resolution?.unknown_tools.includes(name);
		return chip;
	}

	function listChips() {
		const localNames = getLocalNames();
		// An inherited requirement ends where this profile gives the variable a default.
		const hiddenNames = [...localNames, ...(key === "required_variables" ? listLocalVariables(session) : [])];
		const inheritedNames = (session.draft?.inherited?.[key] ?? []).filter((name) => !hiddenNames.includes(name));
		return [
			...inheritedNames.map((name) => buildChip(name, "inherited")),
			...localNames.map((name) => buildChip(name, "local")),
		];
	}

	function loadChoices() {
		if (key === "required_variables") return loadVariableChoices(session);
		return catalog.getChoices(key === "disallowed_tools" ? "tools" : key);
	}

	return createChipField(session, spec, {
		listChips,
		addName: (name) => setLocalNames(appendUnique(getLocalNames(), name)),
		toggleChip: ({ name }) => setLocalNames(removeName(getLocalNames(), name)),
		canToggle: ({ state }) => state === "local",
		loadChoices,
	});
}

/**
 * Create a field whose list edits or replaces the inherited list.
 * @param {EditSession} session
 * @param {FieldSpec} spec
 */
export function createOverridableListField(session, spec) {
	const key = /** @type {"tools" | "skills"} */ (spec.key);
	const noun = key === "tools" ? "tool" : "skill";
	/** The last value of each mode, restored when the user returns to it. @type {Map<string, ListValue>} */
	const valuesByMode = new Map();
	const modeLabels = { inherit: "Inherit", all: "All", only: "Only these" };
	const modeGroup = createRadioGroup(`Which ${key}`, modeLabels, selectMode);

	const getLocalValue = () => /** @type {ListValue} */ (session.getValue(key));

	/** Return the inherited names, or null if the ancestors allow every name. */
	function getInheritedNames() {
		const names = session.draft?.inherited?.[key] ?? null;
		return key === "skills" && !names?.length ? null : names;
	}

	/** Return the `{add, remove}` form of the local value. Both are empty if it has another form. */
	function getListEdit() {
		const value = getLocalValue();
		if (!value || value === "*" || Array.isArray(value)) return { add: [], remove: [] };
		return { add: value.add ?? [], remove: value.remove ?? [] };
	}

	/** @param {string[]} add @param {string[]} remove */
	function setListEdit(add, remove) {
		/** @type {{add?: string[], remove?: string[]}} */
		const value = {};
		if (add.length) value.add = add;
		if (remove.length) value.remove = remove;
		session.setValue(key, add.length || remove.length ? value : null);
	}

	/** @param {ListValue} [value] */
	function getMode(value = getLocalValue()) {
		if (Array.isArray(value)) return "only";
		if (value === "*") return "all";
		return getInheritedNames() || value?.add?.length ? "inherit" : "all";
	}

	/** @returns {Chip[]} */
	function listChips() {
		const value = getLocalValue();
		const { add, remove } = getListEdit();
		const { resolution, inherited } = session.draft ?? {};
		const unknownNames = resolution?.[`unknown_${key}`] ?? [];
		const denials = new Map(key === "tools" && resolution ? Object.entries(resolution.denied_tools) : []);
		const replacesInherited = Array.isArray(value) || value === "*";
		const inheritedNames = replacesInherited ? [] : (getInheritedNames() ?? []);
		const localNames = Array.isArray(value) ? value : add;
		return [...new Set([...inheritedNames, ...localNames, ...remove])].map((name) => {
			if (remove.includes(name)) return { name, state: "removed" };
			const chip = { name, isUnknown: unknownNames.includes(name), deniedBy: denials.get(name) };
			if (localNames.includes(name)) return { ...chip, state: "local" };
			return { ...chip, state: "inherited", ancestorId: inherited?.origins[key] };
		});
	}

	/** @param {string} name */
	function addName(name) {
		const value = getLocalValue();
		const { add, remove } = getListEdit();
		if (Array.isArray(value)) session.setValue(key, appendUnique(value, name));
		else if (remove.includes(name)) setListEdit(add, removeName(remove, name));
		else if (getMode() === "all") session.setValue(key, [name]);
		else if (!getInheritedNames()?.includes(name)) setListEdit(appendUnique(add, name), remove);
	}

	/** @param {Chip} chip */
	function toggleChip({ name, state }) {
		const value = getLocalValue();
		const { add, remove } = getListEdit();
		if (Array.isArray(value)) session.setValue(key, removeName(value, name));
		else if (state === "inherited") setListEdit(add, [...remove, name]);
		else setListEdit(removeName(add, name), removeName(remove, name));
	}

	/** @param {string} mode */
	function selectMode(mode) {
		const savedValue = /** @type {ListValue} */ (session.review?.form?.values[key] ?? null);
		if (!valuesByMode.has(getMode(savedValue))) valuesByMode.set(getMode(savedValue), savedValue);
		valuesByMode.set(getMode(), getLocalValue());
		const previousValue = valuesByMode.get(mode);
		if (previousValue !== undefined && getMode(previousValue) === mode) session.setValue(key, previousValue);
		else if (mode === "only") session.setValue(key, listActiveNames(listChips()));
		else session.setValue(key, mode === "all" && getInheritedNames() ? "*" : null);
	}

	/** Return an error for an empty list of skills, which would not restrict the agent. */
	function getError() {
		if (key !== "skills" || getMode() !== "only" || listActiveNames(listChips()).length) return null;
		const effect = getInheritedNames() ? "the inherited skills" : "every skill";
		return `An empty list of skills means ${effect}. Pick at least one, or deny the Skill tool.`;
	}

	function updateModeGroup() {
		const hasInheritedList = getInheritedNames() !== null;
		modeGroup.setValue(getMode(), !catalog.access.propose || isLocked(session, key));
		const [inheritOption, allOption] = modeGroup.element.children;
		inheritOption.toggleAttribute("hidden", !hasInheritedList && getMode() !== "inherit");
		allOption.toggleAttribute("hidden", key === "skills" && hasInheritedList); // `skills` has no "*" value.
	}

	return createChipField(session, spec, {
		listChips,
		addName,
		toggleChip,
		loadChoices: () => catalog.getChoices(key),
		getPlaceholder: () => (getMode() === "all" ? `Every ${noun}. Pick some to narrow it…` : `Add a ${noun}…`),
		accessory: { element: modeGroup.element, update: updateModeGroup },
		getError,
	});
}
