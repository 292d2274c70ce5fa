// A skill's files. A file's content is only ever shown as text or saved as a download, never rendered.

import { getJson } from "../core/api.js";
import { createButton, h, loadStylesheet, renderIfChanged, setChildren } from "../core/dom.js";
import { formatCount, formatSize } from "../core/format.js";
import { watchDependencies } from "../core/freshness.js";
import { renderBadge, renderErrorBanner } from "../widgets/components.js";
import { createSmallButton, runWithErrorToast } from "../widgets/dialogs.js";
import { renderIcon } from "../widgets/icons.js";

const PAGE_SIZE = 100;
const MAX_SHOWN_BYTES = 256 * 1024;
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

loadStylesheet("ui/css/skills.css");

/** @param {string} id @param {AbortSignal} abortSignal @returns {View} */
export function createSkillFilesView(id, abortSignal) {
	const element = h("div", "skill-files");
	/** The row of each version of a file, which is reused so that it stays expanded. @type {Map<string, HTMLElement>} */
	const rows = new Map();
	let limit = PAGE_SIZE;

	/** @param {SkillFile} file */
	function getRow(file) {
		const key = JSON.stringify(file);
		if (!rows.has(key)) rows.set(key, createFileRow(id, file));
		return rows.get(key);
	}

	function showNextPage() {
		limit += PAGE_SIZE;
		reload();
	}

	async function loadFiles() {
		/** @type {{files: SkillFile[], next?: string}} */
		const { files, next } = await getJson(["skill-files", id], { limit });
		renderIfChanged(element, [files, next], () => [
			h("small", "muted", next ? `The first ${files.length} files` : formatCount(files.length, "file")),
			h("ul", {}, files.map(getRow)),
			next && createButton("Show more", showNextPage, { class: "button small" }),
		]);
	}

	/** @param {unknown} error */
	const onError = (error) => renderErrorBanner(element, error);
	const reload = watchDependencies(["files", "token"], loadFiles, { abortSignal, element, onError });
	reload();
	return { element, update() {} };
}

/** @param {string} id @param {SkillFile} file */
function createFileRow(id, { path, size, executable }) {
	const content = h("div", "stack");
	/** @returns {Promise<SkillFileContent>} */
	const fetchFile = () => getJson(["skill-downloads", id], { path });

	async function showContent() {
		if (content.hasChildNodes()) return;
		const file = size <= MAX_SHOWN_BYTES ? await fetchFile() : null;
		const downloadButton = createSmallButton("Download", async () => downloadFile(await fetchFile()));
		const isText = file?.encoding === "utf-8";
		setChildren(
			content,
			isText && h("pre", { class: "text-block", tabindex: 0 }, file.content),
			h("div", "row", downloadButton, !isText && h("small", "muted", file ? "A binary file" : "Too large to show")),
		);
	}

	const summary = h(
		"summary",
		"row",
		renderIcon("right"),
		h("span", "grow", path),
		executable && renderBadge("Executable", "warning"),
		h("small", "muted", formatSize(size)),
	);
	return h("li", {}, h("details", { ontoggle: () => runWithErrorToast(showContent) }, summary, content));
}

/** @param {SkillFileContent} file */
function downloadFile({ path, encoding, content }) {
	const data = encoding === "base64" ? Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0)) : content;
	const url = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
	h("a", { href: url, download: path.split("/").at(-1) }).click();
	setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_URL_LIFETIME_MS);
}
