// How a release and a step's changes are shown.

import { h } from "../core/dom.js";
import { renderInBatches } from "../widgets/long-list.js";

const DIGEST_PREFIX_LENGTH = 7;

/** @param {string} digest */
export const renderDigest = (digest) => h("code", { title: digest }, digest.slice(0, DIGEST_PREFIX_LENGTH));

/** Render the stable digest of `release`, then its canary's share and digest. @param {Release | null} release */
function renderRelease(release) {
	if (!release) return "not released";
	const { stable, canary, percent } = release;
	return [renderDigest(stable.digest), canary && [` with ${percent}% on `, renderDigest(canary.digest)]];
}

/** @param {ReleaseChange} change */
function renderChange({ id, before, after }) {
	return h("li", {}, h("strong", {}, id), " ", h("span", "muted", renderRelease(before), " → ", renderRelease(after)));
}

/** @param {ReleaseChange[]} changes @param {number} [batchSize] */
export function renderChanges(changes, batchSize = 8) {
	return h("div", "release-changes", renderInBatches(h("ul"), changes, renderChange, batchSize));
}

/** Render a bar for the share of keys that gets the canary. @param {number} percent */
export function renderCanaryShare(percent) {
	const bar = h("progress", { max: 100, value: percent, "aria-hidden": "true" });
	return h("span", "row canary-share", bar, h("small", {}, `Canary ${percent}%`));
}
