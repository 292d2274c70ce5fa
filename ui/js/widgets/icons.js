/** SVG path data by icon name, for a 20 by 20 view box. @type {Record<string, string>} */
const ICON_PATHS = {
	plus: "M10 4v12M4 10h12",
	close: "m5.5 5.5 9 9m0-9-9 9",
	check: "m4 10.5 4 4 8-9",
	right: "m8 5.5 4.5 4.5L8 14.5",
	back: "m12.5 4-6 6 6 6",
	undo: "M7 4 3.5 7.5 7 11M4 7.5h8a4 4 0 0 1 0 8H9",
	copy: "M7 7h10v10H7zM13 7V3H3v10h4",
	trash: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5 6 17h8l1-11.5",
	pencil: "m3.5 16.5 1-4 9-9 3 3-9 9zM11.5 5.5l3 3",
	branch: "M5 3v7a3 3 0 0 0 3 3h8m-3.5-3.5L16 13l-3.5 3.5",
	tree: "M7.5 2.5h5v4h-5zM2.5 13.5h5v4h-5zM12.5 13.5h5v4h-5zM10 6.5V10m-5 3.5V10h10v3.5",
	clock: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm0 3.5V10l2.5 1.5",
	info: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm0 6.5v4m0-7v.1",
	alert: "M10 3 2.5 16.5h15zm0 5.5v3.5m0 2.2v.1",
	play: "M6 4v12l10-6z",
	plug: "M7.5 2.5V6m5-3.5V6M5 6h10v3a5 5 0 0 1-10 0zm5 8v3.5",
	theme: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z",
	key: "M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5",
	tag: "M3 3h6.5l7.5 7.5-6.5 6.5L3 9.5zm3.5 3.5v.1",
	text: "M4 5h12M4 10h12M4 15h7",
	agent: "M4 7h12v9H4zm6 0V3.5M7.5 11v1m5-1v1",
	code: "m7 6-4 4 4 4m6-8 4 4-4 4",
	search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zm4 9.5 4 4",
	terminal: "m4 6 4 4-4 4m6.5 .5H16",
	database: "M4 5c0-3 12-3 12 0S4 8 4 5v10c0 3 12 3 12 0V5M4 10c0 3 12 3 12 0",
	test: "M7 3h6M8 3v5l-4.5 9h13L12 8V3M6 12.5h8",
	review: "M2 10c4-7 12-7 16 0-4 7-12 7-16 0zm8-2a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
	docs: "M5 2.5h6.5L15 6v11.5H5zM8 10h4m-4 3.5h4",
	design: "M3 3h8v8H3zm10 6a4 4 0 1 1-4 4",
};
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** @param {string} name */
export const hasIcon = (name) => Object.hasOwn(ICON_PATHS, name);

/** @param {string} name */
export function renderIcon(name) {
	const svg = document.createElementNS(SVG_NAMESPACE, "svg");
	svg.setAttribute("viewBox", "0 0 20 20");
	svg.setAttribute("aria-hidden", "true");
	svg.appendChild(document.createElementNS(SVG_NAMESPACE, "path")).setAttribute("d", ICON_PATHS[name]);
	return svg;
}
