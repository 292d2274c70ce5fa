// An eval's progress, its summary, and the problems of eval files.

import { h, renderIfChanged } from "../core/dom.js";
import { formatCount, formatSentence } from "../core/format.js";
import { renderBanner } from "../widgets/components.js";
import { createSmallButton } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";
import { renderInBatches } from "../widgets/long-list.js";
import { formatIdList } from "../widgets/resolved-diff.js";
import { cancelEval } from "./eval-job.js";

const BANNER_BATCH_SIZE = 4;

/** @typedef {{tone: string, message: Child}} Notice */

/** @param {EvalProblem} problem @returns {Notice} */
function describeProblem({ severity, message, profile, path, line }) {
	const location = path ? [path, line].filter(Boolean).join(":") : profile;
	return { tone: severity, message: [location && [h("code", {}, location), " "], formatSentence(message)] };
}

/** @param {CaseChange} change @returns {Notice} */
function describeCaseChange({ case: caseId, change, required, profiles, reason }) {
	const subject = `The ${required ? "required " : ""}case “${caseId}”`;
	const message = `${subject} is ${change} for ${formatIdList(profiles)}${reason ? `: ${reason}` : ""}`;
	return { tone: required ? "error" : "warning", message: formatSentence(message) };
}

/** @param {Notice[]} notices */
function renderNotices(notices) {
	if (!notices.length) return null;
	const sortedNotices = notices.toSorted((a, b) => Number(b.tone === "error") - Number(a.tone === "error"));
	/** @param {Notice} notice */
	const renderNotice = ({ tone, message }) => renderBanner(tone, message);
	return renderInBatches(h("div", "stack"), sortedNotices, renderNotice, BANNER_BATCH_SIZE);
}

/** @param {EvalProblem[]} problems */
export const renderEvalProblems = (problems) => renderNotices(problems.map(describeProblem));

/** @param {EvalResults} report */
function renderSummary({ exit_code, dry_run, summary }) {
	if (exit_code === 1) return renderBanner("error", summary);
	if (exit_code === 2) return renderBanner("warning", summary);
	if (dry_run) return renderBanner("info", summary);
	return h("div", "row banner success", renderIcon("check"), h("p", {}, summary));
}

/** Render the summary of an eval, then its problems, changed cases and notices. @param {EvalResults} report */
export function renderEvalReport(report) {
	const notices = [
		...report.problems.map(describeProblem),
		...report.case_changes.map(describeCaseChange),
		...report.notices.map((notice) => ({ tone: "info", message: formatSentence(notice) })),
	];
	return h("div", "stack", renderSummary(report), renderNotices(notices));
}

/** Create a view that shows a progress bar with a Cancel button while an eval runs, and its outcome afterwards. */
export function createEvalStatusView() {
	const progressBar = h("progress", { class: "grow", "aria-label": "Progress of the eval" });
	const progressText = h("small", "muted");
	const element = h("div", { class: "stack", role: "status" });

	/** @param {EvalProgress} progress */
	function renderState({ id, state, total, results, report, error }) {
		if (report) return renderEvalReport(report);
		if (state === "failed") return renderBanner("error", formatSentence(error ?? "The eval failed."));
		if (state === "canceled") {
			const count = `${results.length.toLocaleString("en")} of ${formatCount(total, "case")}`;
			return renderBanner("warning", `The eval was canceled after ${count}.`);
		}
		const cancelButton = createSmallButton("Cancel", () => cancelEval(id));
		return h("div", { class: "row eval-progress", "aria-live": "off" }, progressBar, progressText, cancelButton);
	}

	/** @param {EvalProgress | null} progress */
	function setProgress(progress) {
		renderIfChanged(element, [progress?.id, progress?.state], () => progress && renderState(progress));
		if (!progress) return;
		progressBar.max = Math.max(progress.total, 1);
		progressBar.value = progress.results.length;
		progressText.textContent = `${progress.results.length.toLocaleString("en")} of ${formatCount(progress.total, "case")}`;
	}
	return { element, setProgress };
}
