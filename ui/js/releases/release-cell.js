// One agent's release in one label: its cell in the grid, and the dialog that the cell opens.

import { catalog } from "../core/catalog.js";
import { createButton, h } from "../core/dom.js";
import { formatRelativeTime, formatSentence } from "../core/format.js";
import { buildHref } from "../core/routes.js";
import { renderBadge, renderBanner, renderTime } from "../widgets/components.js";
import { createSmallButton, openDialog } from "../widgets/dialogs.js";
import { renderCanaryShare, renderDigest } from "./release-changes.js";
import { openPromotionDialog, openRemovalDialog, openRollbackDialog } from "./step-dialogs.js";

const STATUSES = {
	current: { label: "Current", tone: "success", description: "The working files equal the stable release." },
	canary: { label: "In canary", tone: "info", description: "The working files equal the canary." },
	changed: { label: "Unreleased changes", tone: "warning", description: "The working files have changed since." },
	broken: { label: "Broken", tone: "error", description: "The working files do not resolve." },
	deleted: { label: "Deleted", tone: "error", description: "The profile no longer exists, but is still served." },
};

/** Return the release of `agent` in `label`, if it has one. @param {AgentReleases} agent @param {string} label */
export const findRelease = ({ releases }, label) => (Object.hasOwn(releases, label) ? releases[label] : undefined);

/** @param {AgentReleases} agent @param {ReleaseRow} release @param {string} label @param {string[]} labels */
function openReleaseDialog(agent, release, label, labels) {
	const { id } = agent;
	const { stable, canary, percent, status, author, released_at } = release;
	const canRelease = catalog.access.release;

	/** Create a button that replaces this dialog with another. @param {string} text @param {() => unknown} openNext */
	const createStepButton = (text, openNext) =>
		createSmallButton(text, () => {
			dialog.close();
			return openNext();
		});
	/** @param {number} [share] */
	const promoteAgent = (share) => openPromotionDialog({ label, labels, ids: [id], percent: share });

	const properties = {
		Stable: renderDigest(stable.digest),
		Canary: canary && [renderDigest(canary.digest), ` for ${percent}% of the keys`],
		"Working files": agent.digest && renderDigest(agent.digest),
		"Last step": [renderTime(released_at), ` by ${author}`],
	};
	const definitions = Object.entries(properties).map(
		([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)],
	);
	const hasDifferences = status === "changed" || status === "canary";
	const stepButtons = [
		status === "changed" && createStepButton("Promote…", promoteAgent),
		status === "canary" && [
			createStepButton("Complete the canary…", promoteAgent),
			createStepButton("Change the share…", () => promoteAgent(percent)),
		],
		createStepButton("Roll back…", () => openRollbackDialog(label, [id])),
		createStepButton("Remove…", () => openRemovalDialog(label, id)),
	];
	const logHref = `${buildHref("releases", label)}?${new URLSearchParams({ id })}`;
	const content = [
		h("p", {}, STATUSES[status].description),
		agent.error && renderBanner("error", formatSentence(agent.error)),
		h("dl", "release-properties", definitions),
		h(
			"div",
			"row release-actions",
			canRelease ? stepButtons : hasDifferences && createStepButton("Show the diff", promoteAgent),
			h("a", { class: "button small", href: logHref }, "Log"),
		),
	];
	const dialog = openDialog(`${id}@${label}`, content, [], "Close");
}

/** @param {AgentReleases} agent @param {LabelRow} labelRow @param {string[]} labels the names of all labels */
export function renderReleaseCell(agent, { name: label, error }, labels) {
	if (error) return h("small", "muted", "Unknown");
	const release = findRelease(agent, label);
	if (!release) {
		const text = h("small", "muted", "Not released");
		if (!agent.digest) return text;
		return createButton(text, () => openPromotionDialog({ label, labels, ids: [agent.id] }), { class: "cell-button" });
	}
	const status = STATUSES[release.status];
	const content = [
		h("span", "row", renderDigest(release.stable.digest), renderBadge(status.label, status.tone)),
		release.percent ? renderCanaryShare(release.percent) : null,
		h("small", "muted", `${formatRelativeTime(release.released_at)} by ${release.author}`),
	];
	return createButton(content, () => openReleaseDialog(agent, release, label, labels), { class: "cell-button" });
}
