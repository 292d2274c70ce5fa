// The dialogs that move a label. Each shows a dry run first, and then applies exactly that plan.

import { bearerToken, hasErrorCode, postJson, sendRequest } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { coalesceCalls } from "../core/coalesce.js";
import { generateId, h, setChildren } from "../core/dom.js";
import { formatCount, formatError, formatSentence } from "../core/format.js";
import { renderBanner } from "../widgets/components.js";
import { openDialog } from "../widgets/dialogs.js";
import { renderField, renderSwitch, runDialogAction } from "../widgets/form-dialog.js";
import { formatIdList, renderResolvedDiff } from "../widgets/resolved-diff.js";
import { renderChanges } from "./release-changes.js";

const PREVIEW_DEBOUNCE_MS = 250;
const EVAL_GATE_TIMEOUT_MS = 3_600_000;
const MAX_MESSAGE_LENGTH = 4000;

/** @param {string[]} warnings */
const renderWarnings = (warnings) => warnings.map((warning) => renderBanner("warning", formatSentence(warning)));

const createMessageInput = () =>
	h("input", { maxlength: MAX_MESSAGE_LENGTH, autocomplete: "off", placeholder: "Optional, for the log" });

/**
 * Send the step `operation` to `label`, and show the result. If its plan is outdated, call `refreshPlan` and throw.
 * @param {"promote" | "rollback" | "remove"} operation @param {string} label @param {Record<string, unknown>} request
 * @param {() => Promise<void>} [refreshPlan]
 */
function sendStep(operation, label, request, refreshPlan) {
	const [verb, preposition] = {
		promote: ["Promoted", "to"],
		rollback: ["Rolled back", "in"],
		remove: ["Removed", "from"],
	}[operation];
	const timeoutMs = request.require_evals ? EVAL_GATE_TIMEOUT_MS : undefined;
	async function send() {
		try {
			/** @type {StepResponse} */
			const { changes, warnings } = await sendRequest(
				"POST",
				["releases", label, operation],
				request,
				bearerToken,
				timeoutMs,
			);
			const subject = changes.length === 1 ? changes[0].id : formatCount(changes.length, "agent");
			return [`${verb} ${subject} ${preposition} ${label}`, ...warnings].map(formatSentence).join(" ");
		} catch (error) {
			if (!refreshPlan || !hasErrorCode(error, "D412")) throw error;
			await refreshPlan();
			throw new Error("The label or the files changed after the preview. Review the new preview above.");
		}
	}
	const errorPrefix = `Not ${verb.toLowerCase()}.`;
	return runDialogAction({
		target: ["releases", label],
		errorPrefix,
		prepare: () => ({ send }),
		invalidates: "releases",
	});
}

/** Keep Enter from running the dialog's action, because it also accepts a suggestion. @param {KeyboardEvent} event */
function stopEnterKey(event) {
	if (event.key === "Enter") event.stopPropagation();
}

/** @param {PromotionResponse} preview @param {number | null} percent */
function renderPromotionPreview({ label, changes, diff, warnings }, percent) {
	if (!changes.length) return [renderWarnings(warnings), renderBanner("info", `${label} already has these versions.`)];
	const canaryIds = changes.filter(({ before, after }) => before?.canary && !after?.canary).map(({ id }) => id);
	const audience = percent ? `${percent}% of the keys` : "everyone";
	return [
		renderWarnings(warnings),
		canaryIds.length > 0 && renderBanner("warning", `This ends the canary of ${formatIdList(canaryIds)}.`),
		h("h3", {}, `${formatCount(changes.length, "agent")} will change in ${label}, for ${audience}`),
		renderChanges(changes, 4),
		renderResolvedDiff(diff, "The prompts and settings are the same as those of the stable release."),
	];
}

/**
 * Open the diff of a promotion. Without the `release` scope, the dialog has no Promote button.
 * @param {{label: string, labels: string[], ids: string[], percent?: number}} options no `ids` means all agents
 */
export function openPromotionDialog({ label, labels, ids, percent }) {
	const canRelease = catalog.access.release;
	const labelList = h(
		"datalist",
		{ id: generateId() },
		labels.map((value) => h("option", { value })),
	);
	const textAttributes = { list: labelList.id, autocomplete: "off", spellcheck: "false", oninput: schedulePreview };
	const labelInput = h("input", { ...textAttributes, value: label });
	const sourceInput = h("input", { ...textAttributes, placeholder: "The working files" });
	const percentInput = h("input", { type: "number", min: 1, max: 100, value: percent, oninput: schedulePreview });
	percentInput.placeholder = "Everyone";
	const messageInput = createMessageInput();
	const previewArea = h("div", { class: "stack", "aria-live": "polite" });
	let requiresEvals = false;
	/** The plan on display, with the request that it is for. @type {{label: string, request: object} | null} */
	let reviewedStep = null;
	let editCount = 0;
	let previewTimer = 0;

	/** Return the request that the fields describe, or throw if one is invalid. */
	function buildRequest() {
		if (!labelInput.value.trim()) throw new Error("Name a label, such as production.");
		if (!percentInput.validity.valid) throw new Error("The canary share must be a whole number from 1 to 100.");
		const share = percentInput.value ? percentInput.valueAsNumber : null;
		return { ids, all: !ids.length, source: sourceInput.value.trim() || null, percent: share };
	}

	/** @param {typeof reviewedStep} step @param {Child} content */
	function showPreview(step, content) {
		reviewedStep = step;
		setChildren(previewArea, content);
		dialog.querySelector("footer .primary")?.setAttribute("aria-disabled", String(!step));
	}

	const loadPreview = coalesceCalls(async () => {
		const requestedEditCount = editCount;
		try {
			const request = buildRequest();
			/** @type {PromotionResponse} */
			const preview = await postJson(["releases", labelInput.value.trim(), "preview"], request);
			if (requestedEditCount !== editCount) return;
			const step = { label: preview.label, request: { ...request, expect: preview.plan } };
			showPreview(preview.changes.length ? step : null, renderPromotionPreview(preview, request.percent));
		} catch (error) {
			if (requestedEditCount === editCount) showPreview(null, renderBanner("error", formatError(error)));
		}
	});

	function schedulePreview() {
		editCount += 1;
		showPreview(null, h("p", "muted", "Comparing…"));
		clearTimeout(previewTimer);
		previewTimer = setTimeout(loadPreview, editCount === 1 ? 0 : PREVIEW_DEBOUNCE_MS);
	}

	async function promoteAgents() {
		if (!reviewedStep) throw new Error("Not promoted. The preview must show a change first.");
		const request = { ...reviewedStep.request, message: messageInput.value, require_evals: requiresEvals };
		busyNote.textContent = requiresEvals
			? "Running the evals. Closing this dialog does not stop the promotion."
			: "Promoting…";
		try {
			await sendStep("promote", reviewedStep.label, request, loadPreview);
		} finally {
			busyNote.replaceChildren();
		}
	}

	/** @param {boolean} isOn */
	function setRequiresEvals(isOn) {
		requiresEvals = isOn;
	}

	const busyNote = h("p", { class: "note", role: "status" });
	const content = h(
		"div",
		"stack promotion",
		h(
			"div",
			{ class: "columns", onkeydown: stopEnterKey },
			renderField("To label", labelInput, "A new name creates a label."),
			renderField("From", sourceInput, "A label or a git ref."),
			renderField("Canary share in %", percentInput, "Blank releases it to everyone."),
			labelList,
		),
		previewArea,
		canRelease && renderField("Reason", messageInput),
		canRelease && catalog.access.run && renderSwitch("Promote only if the evals pass", false, setRequiresEvals),
		busyNote,
	);
	const subject = ids.length ? formatIdList(ids) : "all agents";
	const dialog = canRelease
		? openDialog(`Promote ${subject}`, content, [{ label: "Promote", tone: "primary", run: promoteAgents }])
		: openDialog(`What promoting ${subject} would change`, content, [], "Close");
	schedulePreview();
}

/**
 * Show what a rollback of `label` would undo, and apply it.
 * @param {string} label @param {string[]} ids no `ids` means the last step
 */
export async function openRollbackDialog(label, ids) {
	const messageInput = createMessageInput();
	const previewArea = h("div", "stack");
	let plan = "";

	async function loadPlan() {
		/** @type {StepResponse} */
		const preview = await postJson(["releases", label, "rollback"], { ids, dry_run: true });
		plan = preview.plan;
		setChildren(previewArea, renderChanges(preview.changes), renderWarnings(preview.warnings));
	}

	await loadPlan();
	const scope = ids.length ? `the last step on ${formatIdList(ids)}` : "the last active step";
	const content = [h("p", {}, `This undoes ${scope}.`), previewArea, renderField("Reason", messageInput)];
	const run = () => sendStep("rollback", label, { ids, message: messageInput.value, expect: plan }, loadPlan);
	openDialog(`Roll back ${label}?`, content, [{ label: "Roll back", tone: "danger", run }]);
}

/** @param {string} label @param {string} id */
export function openRemovalDialog(label, id) {
	const messageInput = createMessageInput();
	const explanation = h("p", {}, "Reading ", h("code", {}, `${id}@${label}`), " will fail. A rollback puts it back.");
	const run = () => sendStep("remove", label, { ids: [id], message: messageInput.value });
	const content = [explanation, renderField("Reason", messageInput)];
	openDialog(`Remove ${id} from ${label}?`, content, [{ label: "Remove", tone: "danger", run }]);
}
