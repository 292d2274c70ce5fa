export const KIND_NOUNS = { agents: "profile", "system-prompts": "system prompt", skills: "skill" };
export const LAYER_LABELS = {
	builtin: "Built-in",
	bundle: "Bundle",
	source: "Source",
	user: "Personal",
	project: "Project",
};

const relativeTimeFormat = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/** Format `count` followed by `noun` in the singular or plural. @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} byteCount */
export function formatSize(byteCount) {
	if (byteCount < 1000) return formatCount(byteCount, "byte");
	return `${(byteCount / 1000).toFixed(1)} KB`;
}

/** @param {number} milliseconds */
export function formatDuration(milliseconds) {
	const seconds = Math.round(milliseconds / 1000);
	if (milliseconds < 1000) return "under 1 s";
	if (seconds < 60) return `${seconds} s`;
	if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
	return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** Format dollars with two significant digits below $0.10, so that no cost is rounded to zero. @param {number} usd */
export function formatCost(usd) {
	const digits = usd < 0.1 ? { maximumSignificantDigits: 2 } : {};
	return usd.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** Format `timestamp` relative to now, or as a date if it is over a day old. @param {string | number} timestamp */
export function formatRelativeTime(timestamp) {
	const minutes = Math.round((new Date(timestamp).getTime() - Date.now()) / 60_000);
	if (minutes > -1) return "just now";
	if (minutes > -60) return relativeTimeFormat.format(minutes, "minute");
	if (minutes > -24 * 60) return relativeTimeFormat.format(Math.round(minutes / 60), "hour");
	return new Date(timestamp).toLocaleDateString("en", { dateStyle: "medium" });
}

/** Capitalize `text` if it starts with a plain word, and end it with a full stop. @param {string} text */
export function formatSentence(text) {
	const capitalized = text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
	return /[.?!]$/.test(capitalized) ? capitalized : `${capitalized}.`;
}

/** @param {unknown} error */
export const formatError = (error) => formatSentence(error instanceof Error ? error.message : String(error));

/** Return `path` relative to the directory `root` if it is inside it. @param {string} path @param {string} root */
export function formatPath(path, root) {
	const isInside = path.startsWith(`${root}/`) || path.startsWith(`${root}\\`);
	return isInside ? path.slice(root.length + 1) : path;
}

/** Return the minutes since the epoch. As an input of `renderIfChanged`, it keeps relative times up to date. */
export const getCurrentMinute = () => Math.floor(Date.now() / 60_000);

/** Return the first characters of a commit hash or a revision, for display. @param {string} hash */
export const abbreviateHash = (hash) => hash.slice(0, 7);
