// The pane that shows the resolved prompt and settings of the draft.

import { catalog } from "../core/catalog.js";
import { createButton, h, reconcileChildren, renderIfChanged } from "../core/dom.js";
import { formatCount, formatSentence } from "../core/format.js";
import { buildHref } from "../core/routes.js";
import { renderBanner, renderProfileLink, renderProfileLinks } from "../widgets/components.js";
import { createSmallButton, runWithErrorToast, showToast } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";
import { createRadioGroup } from "../widgets/radio-group.js";
import { renderProfileSkills } from "./profile-skills.js";
import { editSection } from "./section-fields.js";

/** @import { EditSession } from "./session.js" */

const HUE_COUNT = 5;
const SCROLL_MARGIN_PX = 48;
const MAX_DEPENDENT_LINKS = 12;

/** @param {EditSession} session @returns {View} */
export function createPreviewPane(session) {
	const isProfile = session.kind === "agents";
	const title = session.kind === "skills" ? "What the agent reads" : "Resolved prompt";
	const errorArea = h("div");
	const segmentList = h("div", "preview-segments");
	const propertyList = h("dl", "properties");
	const lengthLabel = h("small", "muted");
	const scrollArea = h("div", { class: "preview-body", tabindex: 0 }, errorArea, segmentList, propertyList);
	const emptyHint = h("p", "muted empty-hint", "Nothing yet. What you write appears here, as the agent will get it.");
	const modeGroup = createRadioGroup("Mode", { "": "No mode", ask: "Ask", agent: "Agent" }, (mode) =>
		setOptions({ mode }),
	);
	const formatGroup = createRadioGroup("Show as", { "": "Text", html: "Formatted" }, (format) =>
		setOptions({ html: format === "html" }),
	);
	const copyButton = createSmallButton([renderIcon("copy"), "Copy"], () => copyPrompt(session.draft?.prompt ?? ""));
	/** @type {Map<string, ReturnType<typeof createSegmentView>>} */
	let segmentViews = new Map();
	/** @type {DraftResponse | null} */
	let renderedDraft = null;

	/** @param {Partial<EditSession["previewOptions"]>} changes */
	function setOptions(changes) {
		Object.assign(session.previewOptions, changes);
		session.refreshReview();
	}

	/** Scroll only this pane to `paragraph`. `scrollIntoView` would also move the form. @param {Element} paragraph */
	function scrollToParagraph(paragraph) {
		const target = paragraph.getBoundingClientRect();
		const viewport = scrollArea.getBoundingClientRect();
		if (target.top < viewport.top && target.bottom > viewport.bottom) return;
		if (target.bottom > viewport.bottom) scrollArea.scrollTop += target.bottom - viewport.bottom + SCROLL_MARGIN_PX;
		else if (target.top < viewport.top) scrollArea.scrollTop += target.top - viewport.top - SCROLL_MARGIN_PX;
	}

	/** @param {DraftResponse} draft */
	function updateSegments(draft) {
		const previousViews = segmentViews;
		segmentViews = new Map();
		/** @type {Element | undefined} */
		let editedParagraph;
		/** The segments of one body share a hue. @type {Map<string, number>} */
		const originIndexes = new Map();
		for (const [index, segment] of draft.passages.entries()) {
			const origin = `${segment.kind} ${segment.id}`;
			const key = `${origin} ${index}`;
			const view = previousViews.get(key) ?? createSegmentView(session);
			segmentViews.set(key, view);
			if (!originIndexes.has(origin)) originIndexes.set(origin, originIndexes.size);
			if (segment.local) editedParagraph = view.update(segment, "local", session.name) ?? editedParagraph;
			else view.update(segment, String((originIndexes.get(origin) ?? 0) % HUE_COUNT));
		}
		const elements = [...segmentViews.values()].map((view) => view.element);
		reconcileChildren(segmentList, !elements.length && draft.resolution ? [emptyHint] : elements);
		if (editedParagraph && session.isDirty && previousViews.size) scrollToParagraph(editedParagraph);
		const characterCount = [...draft.prompt].length;
		const wordCount = draft.prompt.match(/\S+/g)?.length ?? 0;
		lengthLabel.textContent = `${formatCount(characterCount, "character")} · ${formatCount(wordCount, "word")}`;
	}

	/** @param {DraftResponse} draft */
	function updateProperties(draft) {
		// The resolution of a broken chain has only the file's own keys, so it would be misleading.
		const resolution = draft.broken ? null : draft.resolution;
		const dependentIds = session.review?.used_by ?? [];
		renderIfChanged(propertyList, [resolution, dependentIds, [...catalog.entries.skills.values()]], () => {
			const properties = resolution ? describeResolution(resolution, draft.id, session.abortSignal) : {};
			const dependents = dependentIds.length > 0 && renderProfileLinks(dependentIds, MAX_DEPENDENT_LINKS);
			if (isProfile) properties["Extended by"] = dependents;
			else if (session.kind === "skills") properties["Used by"] = dependents || "No profile yet";
			else properties["Included by"] = dependents || "No profile yet";
			return Object.entries(properties).map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]);
		});
	}

	function update() {
		const { draft, previewOptions } = session;
		modeGroup.setValue(previewOptions.mode);
		formatGroup.setValue(previewOptions.html ? "html" : "");
		if (!draft || draft === renderedDraft) return;
		renderedDraft = draft;
		const isUnparsable = draft.error !== null && !draft.resolution && !draft.passages.length;
		if (!isUnparsable) updateSegments(draft); // During a syntax error, the last valid prompt stays visible.
		copyButton.disabled = !draft.prompt || Boolean(draft.broken);
		renderIfChanged(errorArea, [draft.broken, isUnparsable], () => {
			if (isUnparsable) return renderBanner("error", "The file cannot be read, so no agent gets this prompt.");
			return draft.broken && renderBrokenChainBanner(draft.broken, draft.id);
		});
		updateProperties(draft);
	}

	const heading = h("div", "row", h("div", "grow", h("h2", {}, title), lengthLabel), copyButton);
	const header = h("header", {}, heading, h("div", "row", isProfile && modeGroup.element, formatGroup.element));
	const element = h("section", { class: "preview", "aria-label": title }, header, scrollArea);
	return { element, update };
}

/** @param {string} prompt */
async function copyPrompt(prompt) {
	if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS or on localhost.");
	await navigator.clipboard.writeText(prompt);
	showToast("Copied the prompt");
}

/** Create the view of the text that one profile, fragment or mode contributes. @param {EditSession} session */
function createSegmentView(session) {
	const label = h("div", "segment-label");
	const body = h("div");
	const element = h("div", "preview-segment", label, body);
	/** Paragraph elements by the JSON of their spans. @type {Map<string, HTMLElement[]>} */
	let paragraphCache = new Map();

	/** @param {TextSpan[]} spans */
	function renderParagraph(spans) {
		return h("div", {}, renderSectionControls(session, spans[0]?.section, spans[0]?.locked_by), spans.map(renderSpan));
	}

	/**
	 * Render one element for each paragraph and reuse unchanged ones, so that a keystroke lays out one paragraph.
	 * Return the last new element.
	 * @param {TextSpan[]} spans
	 */
	function updateParagraphs(spans) {
		const previousCache = paragraphCache;
		paragraphCache = new Map();
		const paragraphs = [];
		for (const paragraphSpans of splitParagraphs(spans)) {
			const key = JSON.stringify([paragraphSpans, catalog.access.propose]);
			const paragraph = previousCache.get(key)?.shift() ?? renderParagraph(paragraphSpans);
			paragraphCache.set(key, [...(paragraphCache.get(key) ?? []), paragraph]);
			paragraphs.push(paragraph);
		}
		const lastNewParagraph = paragraphs.findLast((paragraph) => !paragraph.parentNode);
		reconcileChildren(body, paragraphs);
		return lastNewParagraph;
	}

	/**
	 * Render `segment`, and return its last new paragraph, if any.
	 * @param {PreviewSegment} segment @param {string} hue
	 * @param {string} [localName] the name of the edited file, if `segment` is its body
	 */
	function update({ kind, id, phrases: spans, html, action, section }, hue, localName) {
		element.dataset.hue = kind === "mode" ? "mode" : hue;
		const name = kind === "profile" ? catalog.getProfileName(id) : id;
		renderIfChanged(label, [name, localName, action, section], () => {
			const edit = action ? `, ${action === "replace" ? "replaces" : "appended to"} “${section}”` : "";
			if (localName !== undefined)
				return [h("span", {}, localName || "Untitled"), h("small", {}, `written here${edit}`)];
			if (kind === "profile") return [renderProfileLink(id), h("small", {}, `inherited${edit}`)];
			return [h("a", { href: buildHref("system-prompts", id) }, name), h("small", {}, kind)];
		});
		body.className = html ? "markdown" : "plain";
		if (!html) return updateParagraphs(spans);
		// The server escapes all markup in the text, and the Content-Security-Policy blocks inline scripts and remote loads.
		body.innerHTML = html;
		for (const heading of body.querySelectorAll("[data-section], [data-locked-by]")) {
			const { dataset } = /** @type {HTMLElement} */ (heading);
			const controls = renderSectionControls(session, dataset.section, dataset.lockedBy);
			if (controls) heading.before(controls);
		}
		return undefined;
	}
	return { element, update };
}

/**
 * Render the buttons for the inherited section `name`, or the note that the profile `lockedBy` locks it.
 * @param {EditSession} session @param {string | undefined} name @param {string | undefined} lockedBy
 */
function renderSectionControls(session, name, lockedBy) {
	if (lockedBy) return h("small", "section-controls muted", `Locked by ${catalog.getProfileName(lockedBy)}`);
	if (!name || !catalog.access.propose) return null;

	/** @param {string} label @param {"replace" | "remove"} action */
	const createEditButton = (label, action) =>
		createButton(label, () => runWithErrorToast(() => editAndFocus(session, action, name)), {
			class: "link",
			"aria-label": `${label} the section ${name}`,
		});
	return h("small", "section-controls", createEditButton("Override", "replace"), createEditButton("Remove", "remove"));
}

/**
 * Edit the section `name`. An override then moves the focus to the end of the body, where its copy is.
 * @param {EditSession} session @param {"replace" | "remove"} action @param {string} name
 */
async function editAndFocus(session, action, name) {
	await editSection(session, action, name);
	const input = document.querySelector('[data-key="body"] textarea');
	if (action === "remove" || !(input instanceof HTMLTextAreaElement)) return;
	input.focus();
	input.setSelectionRange(input.value.length, input.value.length);
}

/** Group `spans` into paragraphs, which start after a blank line or at an inherited heading. @param {TextSpan[]} spans */
function splitParagraphs(spans) {
	/** @type {TextSpan[][]} */
	const paragraphs = [[]];
	for (const span of spans) {
		if (span.section || span.locked_by) paragraphs.push([]);
		const [firstPart, ...otherParts] = span.variable ? [span.text] : span.text.split(/(?<=\n\n)/);
		paragraphs.at(-1)?.push({ ...span, text: firstPart });
		for (const text of otherParts) paragraphs.push([{ text }]);
	}
	return paragraphs.filter((paragraph) => paragraph.some((span) => span.text || span.variable));
}

/** @param {TextSpan} span */
function renderSpan({ text, variable, missing, required }) {
	if (!variable) return text;
	if (required) return h("mark", { class: "filled", title: `The caller must give ${variable} a value` }, text);
	if (missing) return h("mark", { class: "missing", title: `No variable fills {{${variable}}}` }, text);
	return h("mark", { class: "filled", title: `The variable ${variable}` }, text);
}

/** @param {DraftDiagnostic} diagnostic @param {string} profileId the edited profile */
function renderBrokenChainBanner({ code, message, link: brokenId }, profileId) {
	const text = [h("strong", {}, `No agent gets this prompt (${code}). `), formatSentence(message)];
	if (!brokenId || brokenId === profileId) return renderBanner("error", text);
	const label = `Open ${catalog.getProfileName(brokenId)}`;
	return renderBanner("error", text, h("a", { class: "button small", href: buildHref("agents", brokenId) }, label));
}

/** @param {string[]} names @param {string} [emptyText] */
function renderNames(names, emptyText) {
	if (!names.length) return emptyText;
	return h(
		"div",
		"chips",
		names.map((name) => h("code", {}, name)),
	);
}

/**
 * @param {ResolvedSettings} resolution @param {string} profileId @param {AbortSignal} abortSignal
 * @returns {Record<string, Child>}
 */
function describeResolution(resolution, profileId, abortSignal) {
	const policies = resolution.policies.map(([ownerId, yaml]) => [
		h("small", "muted", ownerId === profileId ? "Written here" : ["From ", renderProfileLink(ownerId)]),
		h("pre", {}, yaml),
	]);
	return {
		Tools: resolution.tools ? renderNames(resolution.tools, "None") : "Every tool",
		Disallowed: renderNames(resolution.disallowed_tools),
		Skills: renderProfileSkills(resolution.skills, abortSignal),
		Functions: renderNames(resolution.functions),
		Model: resolution.model,
		Effort: resolution.reasoning_effort,
		Harness: resolution.harness,
		Policies: policies.length > 0 && policies,
	};
}
