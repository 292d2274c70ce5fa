// The result of one case on one profile: the responses side by side, and each assertion.

import { h } from "../core/dom.js";
import { formatCost, formatCount, formatSentence } from "../core/format.js";
import { renderBadge, renderBanner } from "../widgets/components.js";
import { openDialog } from "../widgets/dialogs.js";

const STATUS_BADGES = {
	passed: { label: "Passed", tone: "success" },
	fixed: { label: "Fixed", tone: "success" },
	failed: { label: "Failed", tone: "error" },
	regressed: { label: "Regressed", tone: "error" },
	failed_both: { label: "Fails on both", tone: "warning" },
	flaky: { label: "Flaky", tone: "warning" },
	error: { label: "Not judged", tone: "warning" },
	pending: { label: "Not cached", tone: "" },
};

/** @param {CaseResult["status"]} status */
export const getStatusTone = (status) => STATUS_BADGES[status].tone;

/** @param {CaseResult["status"]} status */
export const renderStatusBadge = (status) => renderBadge(STATUS_BADGES[status].label, getStatusTone(status));

/** @param {SideResult} side */
export function formatPassCount({ status, sample_count, passed_count }) {
	if (status === "error") return "not judged";
	return sample_count > 1 ? `${passed_count} of ${sample_count} passed` : status;
}

/** @param {SideResult} side */
function formatUsage({ usage, latency_ms, cached }) {
	const tokenCount = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
	const parts = [
		tokenCount > 0 && formatCount(tokenCount, "token"),
		usage.cost_usd !== null && formatCost(usage.cost_usd),
		latency_ms !== null && `${Math.round(latency_ms).toLocaleString("en")} ms`,
		cached && "cached",
	];
	return parts.filter(Boolean).join(" · ");
}

/** @param {AssertionResult} assertion */
function renderAssertion({ name, expected, passed, message, model_graded }) {
	const badge =
		passed === null ? renderBadge("Not checked", "warning") : renderStatusBadge(passed ? "passed" : "failed");
	return h(
		"li",
		{},
		h("div", "row", badge, h("code", {}, name), model_graded && renderBadge("Model-graded", "info")),
		expected && h("p", "mono", expected),
		message && (model_graded || !passed) && h("p", "muted", model_graded ? `Reason: ${message}` : message),
	);
}

/** Render `text` in a block that scrolls. @param {string} label @param {string} text */
export const renderTextBlock = (label, text) =>
	h("div", { class: "text-block eval-text", tabindex: 0, role: "group", "aria-label": label }, text);

/** @param {string} label @param {SideResult} side */
function renderSide(label, side) {
	const assertions = side.assertions.toSorted((a, b) => Number(a.passed === true) - Number(b.passed === true));
	return h(
		"section",
		{ class: "stack", "aria-label": label },
		h("div", "row", h("h3", {}, `${label}: ${formatPassCount(side)}`), h("small", "muted", formatUsage(side))),
		side.error && renderBanner("error", formatSentence(side.error)),
		side.response && renderTextBlock(`${label} text`, side.response),
		assertions.length > 0 && h("ul", "assertion-results", assertions.map(renderAssertion)),
	);
}

/** @param {CaseResult} result @param {SideLabels} labels @param {string} [task] */
export function openResultDialog(result, { beforeLabel, afterLabel }, task) {
	const { before, after, note, causes } = result;
	const origin = [result.harness, result.model, `defined by ${result.defined_by}`].filter(Boolean).join(" · ");
	const content = h(
		"div",
		"stack eval-result",
		h("div", "row", renderStatusBadge(result.status), h("small", "muted", origin)),
		note && renderBanner("info", formatSentence(note)),
		causes.length > 0 && renderBanner("error", `Caused by ${causes.join(", ")}.`),
		result.status === "pending" && h("p", "muted", "An eval would have to call a model for this case."),
		task && [h("h3", {}, "Task"), renderTextBlock("Task", task)],
		h(
			"div",
			"eval-sides",
			before && renderSide(beforeLabel, before),
			after && renderSide(before ? afterLabel : "Response", after),
		),
	);
	const dialog = openDialog(`${result.case} on ${result.profile}`, content, [], "Close");
	dialog.scrollTop = 0; // The focus is on the Close button, at the end.
	return dialog;
}
