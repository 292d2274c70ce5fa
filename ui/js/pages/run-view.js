// The view of one run, which polls until the run ends.

import { runAction } from "../core/action.js";
import { getJson, isUnconfirmed, postJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h, loadStylesheet, renderIfChanged, setChildren } from "../core/dom.js";
import { formatCost, formatCount, formatDuration, formatError, formatSentence } from "../core/format.js";
import { renderBadge, renderBanner, renderProfileLink } from "../widgets/components.js";
import { createSmallButton } from "../widgets/dialogs.js";

// It does not long-poll, because each open request would occupy one of the browser's six connections to the host.
const POLL_INTERVAL_MS = 400;
const STEP_PAGE_SIZE = 200;
const MAX_EXPANDED_FINDINGS = 8;
const MAX_EXPANDED_TASK_LENGTH = 100_000;
/** @type {Record<string, string>} */
const OUTCOME_TONES = {
	running: "info",
	completed: "success",
	failed: "error",
	passed: "success",
	unverified: "warning",
};

/** @typedef {{kind: string, text: string}} RunStep */

loadStylesheet("ui/css/runs.css");

/** @param {Run} run */
export function renderOutcome({ state, verdict }) {
	return [
		renderBadge(state, OUTCOME_TONES[state]),
		verdict && renderBadge(`policy ${verdict}`, OUTCOME_TONES[verdict]),
	];
}

/**
 * @param {string} runId @param {AbortSignal} abortSignal
 * @param {() => void} [onEnd] called when the run ends or cannot be read
 * @param {Record<string, string>} [variables] the values that the run was given, which its record does not have
 */
export function createRunView(runId, abortSignal, onEnd, variables = {}) {
	const header = h("div", { class: "row", role: "status" });
	const errorArea = h("div", "stack");
	const propertyList = h("dl", "run-properties");
	const taskArea = h("div", "stack");
	const resultArea = h("div", "stack");
	const stepLog = createStepLog();
	let cursor = 0;
	/** @type {string | undefined} */
	let cachedTask;

	function stopRun() {
		async function send() {
			const run = await postJson(["runs", runId, "cancel"]);
			return run.ended_at || run.state === "failed" ? `The run has ended: ${run.state}` : "The run was asked to stop";
		}
		return runAction({
			target: ["runs", runId],
			errorPrefix: "Not stopped.",
			prepare: () => ({ send }),
			invalidates: "runs",
		});
	}

	/** Fetch and render the events after `cursor`. Return whether the run has ended. */
	async function loadProgress() {
		/** @type {{run: Run, events: RunStep[], cursor: number, done: boolean}} */
		const progress = await getJson(["runs", runId, "events"], { cursor });
		const { run, done } = progress;
		runId = run.id; // Pin the alias `last` to this run.
		cachedTask ??= await fetchRunTask(runId);
		const task = cachedTask;
		renderIfChanged(taskArea, runId, () => task.trim() !== run.title && renderTask(task));
		cursor = progress.cursor;
		// The result repeats the agent's text, so only tool calls stay in the log.
		stepLog.appendSteps(progress.events, { toolsOnly: done && Boolean(run.result) });
		async function saveAsCase() {
			await (await import("../evals/case-dialogs.js")).openRunAsCaseDialog(run, task, variables);
		}
		renderIfChanged(header, [run.state, run.verdict, done], () => [
			h("strong", "grow run-title", run.title),
			renderOutcome(run),
			!done && createSmallButton("Stop", stopRun),
			done &&
				catalog.access.propose &&
				isLocalProfile(run, run.profile.id) &&
				createSmallButton("Save as a case", saveAsCase),
		]);
		const duration = formatRunDuration(run);
		renderIfChanged(propertyList, [run, duration], () => renderProperties(run, duration));
		errorArea.replaceChildren();
		setChildren(resultArea, done && renderResult(run));
		return done;
	}

	async function pollRun() {
		let isFinished;
		try {
			isFinished = await loadProgress();
		} catch (error) {
			setChildren(errorArea, renderBanner("error", formatError(error)));
			isFinished = !isUnconfirmed(error);
		}
		if (abortSignal.aborted) return;
		if (isFinished) onEnd?.();
		else setTimeout(pollRun, POLL_INTERVAL_MS);
	}

	pollRun();
	return h("div", "run stack", header, errorArea, propertyList, taskArea, resultArea, stepLog.element);
}

/** Return the full task text of the run `runId`. @param {string} runId @returns {Promise<string>} */
export const fetchRunTask = async (runId) => (await getJson(["runs", runId, "task"])).task;

/** Create a list that shows the newest steps, and earlier ones on request. */
function createStepLog() {
	const heading = h("div", "row");
	const list = h("ol", { class: "log text-block", tabindex: 0, "aria-label": "Steps" });
	const element = h("div", { class: "stack", hidden: true }, heading, list);
	/** @type {RunStep[]} */
	let steps = [];
	let maxVisible = STEP_PAGE_SIZE;

	function showEarlierSteps() {
		maxVisible += 4 * STEP_PAGE_SIZE;
		updateLog();
		list.scrollTop = 0;
		list.focus();
	}

	function updateLog() {
		const isScrolledToEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
		const earlierCount = steps.length - maxVisible;
		element.hidden = !steps.length;
		renderIfChanged(heading, [steps.length, maxVisible], () => [
			h("h2", "eyebrow grow", formatCount(steps.length, "step")),
			earlierCount > 0 &&
				createSmallButton(`Show earlier steps (${earlierCount.toLocaleString("en")})`, showEarlierSteps),
		]);
		renderIfChanged(list, [steps.length, maxVisible], () =>
			steps.slice(-maxVisible).map(({ kind, text }) => h("li", kind, text)),
		);
		if (isScrolledToEnd) list.scrollTop = list.scrollHeight;
	}

	/** @param {RunStep[]} newSteps @param {{toolsOnly: boolean}} options */
	function appendSteps(newSteps, { toolsOnly }) {
		const visibleKinds = toolsOnly ? ["tool"] : ["tool", "text"];
		steps = steps.concat(newSteps).filter(({ kind }) => visibleKinds.includes(kind));
		updateLog();
	}
	return { element, appendSteps };
}

/** @param {string} task */
function renderTask(task) {
	const attributes = { class: "text-block run-task", tabindex: 0, role: "group", "aria-label": "Full task" };
	const textBlock = h("div", attributes, task.slice(0, MAX_EXPANDED_TASK_LENGTH));
	const expandButton = createSmallButton(`Show all ${formatCount(task.length, "character")}`, () => {
		textBlock.textContent = task;
		expandButton.remove();
	});
	return [h("h2", "eyebrow", "Task"), textBlock, task.length > MAX_EXPANDED_TASK_LENGTH && expandButton];
}

/** @param {Run} run */
function formatRunDuration({ state, started_at, ended_at }) {
	if (!started_at) return null;
	if (ended_at) return formatDuration(Date.parse(ended_at) - Date.parse(started_at));
	return state === "running" ? formatDuration(Date.now() - Date.parse(started_at)) : null;
}

/**
 * Return whether `id` exists and `run` belongs to this project. In another project the id denotes another file.
 * @param {Run} run @param {string} id
 */
const isLocalProfile = (run, id) => run.project === catalog.project && catalog.entries.agents.has(id);

/** @param {Run} run @param {string} id */
function renderRunProfile(run, id) {
	return isLocalProfile(run, id) ? renderProfileLink(id) : h("code", {}, id);
}

/** @param {Run} run @param {string | null} duration */
function renderProperties(run, duration) {
	const { input_tokens, output_tokens, cost_usd } = run.usage;
	const tokenCount = (input_tokens ?? 0) + (output_tokens ?? 0);
	const timestamp = run.started_at ?? run.created_at;
	const timeLabel = run.started_at ? "Started" : "Submitted";
	const properties = {
		Profile: renderRunProfile(run, run.profile.id),
		Project: run.project !== catalog.project && h("code", {}, run.project ?? run.work_dir),
		Harness: run.harness.id,
		Model: run.model,
		[timeLabel]: h("time", { datetime: timestamp }, new Date(timestamp).toLocaleString()),
		Duration: duration,
		Tokens: tokenCount > 0 && tokenCount.toLocaleString("en"),
		Cost: cost_usd !== null && formatCost(cost_usd),
		Approval: run.approve && "Writes and commands allowed",
	};
	return Object.entries(properties).map(
		([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value)),
	);
}

/** Render the error, findings, result and notices of a run that has ended. @param {Run} run */
function renderResult(run) {
	const { result, error, notices } = run;
	const findings = run.findings.toSorted((a, b) => Number(b.severity === "error") - Number(a.severity === "error"));
	const banners = findings.map(({ rule, severity, message, profile }) =>
		renderBanner(severity === "error" ? "error" : "warning", [
			formatSentence(message),
			" ",
			h("code", {}, rule),
			profile && [", from ", renderRunProfile(run, profile)],
		]),
	);
	const collapsedBanners = banners.slice(MAX_EXPANDED_FINDINGS);
	const summary = h("summary", "link", formatCount(collapsedBanners.length, "more finding"));
	return [
		error && renderBanner("error", formatSentence(error.message)),
		banners.slice(0, MAX_EXPANDED_FINDINGS),
		collapsedBanners.length > 0 && h("details", {}, summary, h("div", "stack", collapsedBanners)),
		result && [h("h2", "eyebrow", "Result"), h("pre", "text-block", result)],
		notices.map((notice) => renderBanner("info", formatSentence(notice))),
	];
}
