// The skills that a profile gets, each of which expands to its files.

import { catalog } from "../core/catalog.js";
import { h } from "../core/dom.js";
import { buildHref } from "../core/routes.js";
import { renderBadge, renderBadges } from "../widgets/components.js";
import { runWithErrorToast } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";

const LAYER_ORDER = ["project", "user", "source", "bundle", "builtin"];
const DEFAULT_LAYERS = ["project", "bundle", "builtin"];
const MAX_DEFAULT_SKILLS = 30;

/** Return the skill `name` or `name/index`, whichever is in the higher layer. @param {string} name */
function findSkill(name) {
	const skills = [name, `${name}/index`].flatMap((id) => catalog.entries.skills.get(id) ?? []);
	return skills.sort((a, b) => LAYER_ORDER.indexOf(a.layer) - LAYER_ORDER.indexOf(b.layer)).at(0);
}

/** Render the skills of a profile that lists `names`. @param {string[]} names @param {AbortSignal} abortSignal */
export function renderProfileSkills(names, abortSignal) {
	if (names.length) return names.map((name) => renderSkill(name, findSkill(name), abortSignal));
	const skills = [...catalog.entries.skills.values()].filter(
		({ layer, trouble }) => DEFAULT_LAYERS.includes(layer) && trouble !== "invalid",
	);
	return [
		"Every skill",
		skills.slice(0, MAX_DEFAULT_SKILLS).map((skill) => renderSkill(skill.name, skill, abortSignal)),
		skills.length > MAX_DEFAULT_SKILLS && h("small", "muted", `and ${skills.length - MAX_DEFAULT_SKILLS} more`),
	];
}

/** @param {string} name @param {ResourceSummary | undefined} skill @param {AbortSignal} abortSignal */
function renderSkill(name, skill, abortSignal) {
	if (!skill) return h("div", "row skill", h("code", {}, name), renderBadge("Not found", "warning"));
	const { id } = skill;
	const content = h("div", "stack");

	async function showFiles() {
		const { createSkillFilesView } = await import("./skill-files.js");
		if (content.hasChildNodes()) return;
		const link = h("a", { href: buildHref("skills", id) }, `Open ${name}`);
		content.append(link, createSkillFilesView(id, abortSignal).element);
	}

	const summary = h("summary", "row", renderIcon("right"), h("code", {}, name), renderBadges(skill));
	return h("details", { class: "skill", ontoggle: () => runWithErrorToast(showFiles) }, summary, content);
}
