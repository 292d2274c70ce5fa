// The entry point: the router, the page layout and the global keyboard shortcuts.

import { cancelRepeatedClick } from "./core/action.js";
import { watchToken } from "./core/api.js";
import { catalog } from "./core/catalog.js";
import { h, renderIfChanged } from "./core/dom.js";
import { KIND_NOUNS } from "./core/format.js";
import { watchDependencies } from "./core/freshness.js";
import { getCurrentRoute, isNewFileKey } from "./core/routes.js";
import { readStorage, writeStorage } from "./core/storage.js";
import { createEditorPage } from "./edit/page.js";
import { moveRenamedDrafts } from "./edit/renames.js";
import {
	applyUrlToken,
	createLockedPage,
	extractUrlToken,
	isSignedInByProxy,
	openTokenDialog,
	renderAccessBanner,
	renderAuditUnavailable,
	renderIdentity,
	renderRunsUnavailable,
} from "./pages/auth.js";
import { createGraphPage } from "./pages/inheritance-graph.js";
import { createSidebar } from "./pages/sidebar.js";
import { createIconButton, renderEmptyState, renderPage } from "./widgets/components.js";
import { renderIcon } from "./widgets/icons.js";

const RETRY_INTERVAL_MS = 2000;

/** @param {string} id */
const requireElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const mainElement = requireElement("main");
const navigationLinks = h("nav", { "aria-label": "Pages" });
const connectionStatus = h("span");
const accessNotice = requireElement("alerts").appendChild(h("div"));
const forgeNotice = h("div");
const identityElement = h("div");
const tokenButton = createIconButton("key", "Access token", openTokenDialog);

/** `key` identifies what the page was built for. @type {{key: string, page?: Page, controller: AbortController}} */
let currentNavigation = { key: "", controller: new AbortController() };
let catalogSignature = "";

const isCatalogLoaded = () => catalog.access.read && Boolean(catalog.cursor);

/**
 * @param {Route} route
 * @param {AbortSignal} abortSignal fires when the user leaves the page
 * @returns {Promise<Page>}
 */
async function loadPage(route, abortSignal) {
	const { section, id } = route;
	if (!isCatalogLoaded()) return createLockedPage();
	if (Object.hasOwn(KIND_NOUNS, section) && id) return createEditorPage(route, abortSignal);
	if (section === "releases")
		return (await import("./releases/releases-page.js")).createReleasesPage(route, abortSignal);
	if (section === "proposals") return (await import("./proposals/page.js")).createProposalsPage(route, abortSignal);
	if (section === "trash") return (await import("./pages/trash.js")).createTrashPage(route, abortSignal);
	if ((section === "runs" || section === "harnesses") && !catalog.access.run) {
		const title = section === "runs" ? "Runs" : "Harnesses";
		return { element: renderPage(title, null, renderRunsUnavailable()) };
	}
	if (section === "runs") return (await import("./pages/runs.js")).createRunsPage(route, abortSignal);
	if (section === "harnesses") return (await import("./pages/harnesses.js")).createHarnessesPage(abortSignal);
	if (section === "audit" && !catalog.access.audit)
		return { element: renderPage("Audit log", null, renderAuditUnavailable()) };
	if (section === "audit") return (await import("./pages/audit.js")).createAuditPage(abortSignal);
	return createGraphPage(abortSignal);
}

/** Return a string that changes whenever the page for `route` must be rebuilt. @param {Route} route */
function computePageKey({ section, id }) {
	const { run, audit, role } = catalog.access;
	const pageAccess = ["runs", "harnesses", "audit"].includes(section) ? [run, audit, role] : null;
	return JSON.stringify([section, id, isCatalogLoaded(), pageAccess, catalog.project]);
}

/** Return which panes a narrow screen shows. @param {Route} route */
function getLayoutName(route) {
	if (!isCatalogLoaded()) return "locked";
	return route.section ? "page" : "list";
}

async function navigate() {
	const route = getCurrentRoute();
	const key = computePageKey(route);
	document.body.dataset.view = getLayoutName(route);
	sidebar.syncWithRoute();
	updateLayout();
	if (key === currentNavigation.key) {
		currentNavigation.page?.show?.(route);
		return;
	}
	currentNavigation.controller.abort();
	const navigation = { key, controller: new AbortController() };
	currentNavigation = navigation;
	mainElement.inert = true; // The previous page must not accept input while the next one loads.
	if (isNewFileKey(route.id)) mainElement.replaceChildren();
	/** @type {Page} */
	const page = await loadPage(route, navigation.controller.signal).catch(() => ({
		element: renderEmptyState(
			"plug",
			"This page did not load",
			"Reload when the server is back. Your drafts are kept.",
		),
	}));
	if (currentNavigation !== navigation) return;
	currentNavigation.page = page;
	mainElement.inert = false;
	mainElement.replaceChildren(page.element);
	document.title = [page.element.querySelector("h1")?.textContent, "Agent Directory"].filter(Boolean).join(" · ");
	page.show?.(getCurrentRoute());
	if (!document.activeElement?.checkVisibility() || document.activeElement === document.body) mainElement.focus();
}

/** @param {string} label @param {string} iconName */
function renderNavigationLink(label, iconName) {
	return h("a", { class: "row", href: `#/${label.toLowerCase()}` }, renderIcon(iconName), label);
}

/** Update the parts that every page shares: the navigation links, the connection status and the top banner. */
function updateLayout() {
	const { access, refreshError } = catalog;
	renderIfChanged(identityElement, access, renderIdentity);
	renderIfChanged(navigationLinks, access, () => [
		renderNavigationLink("Map", "tree"),
		renderNavigationLink("Releases", "tag"),
		access.run && [renderNavigationLink("Runs", "play"), renderNavigationLink("Harnesses", "plug")],
		(access.shared || access.forge) && renderNavigationLink("Proposals", "review"),
		renderNavigationLink("Trash", "trash"),
		access.audit && access.shared && renderNavigationLink("Audit", "clock"),
	]);
	const currentHash = `#/${getCurrentRoute().section || "map"}`;
	for (const link of navigationLinks.querySelectorAll("a")) {
		link.ariaCurrent = link.hash === currentHash ? "page" : null;
	}
	tokenButton.hidden = isSignedInByProxy();
	connectionStatus.className = refreshError ? "status grow offline" : "status grow";
	connectionStatus.textContent = refreshError ? "Reconnecting…" : "Live";
	renderIfChanged(accessNotice, [access, refreshError?.message], renderAccessBanner);
	if (access.forge && !forgeNotice.isConnected) {
		accessNotice.after(forgeNotice);
		import("./proposals/forge-status.js").then(({ watchForgeStatus }) => watchForgeStatus(forgeNotice));
	}
}

function toggleTheme() {
	const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
	const currentTheme = document.documentElement.dataset.theme || systemTheme;
	const nextTheme = currentTheme === "dark" ? "light" : "dark";
	const override = nextTheme === systemTheme ? null : nextTheme;
	document.documentElement.dataset.theme = override ?? "";
	writeStorage("theme", override);
}

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
	const isDialogOpen = Boolean(document.querySelector("dialog[open]"));
	const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
	if ((event.metaKey || event.ctrlKey) && event.key.toLowerCase() === "s") {
		event.preventDefault();
		if (!isDialogOpen) currentNavigation.page?.save?.();
	} else if (event.key === "/" && !isDialogOpen && !isTyping) {
		event.preventDefault();
		sidebar.searchInput.select();
	}
}

function handleCatalogChange() {
	const signature = JSON.stringify([catalog.access, Boolean(catalog.cursor), catalog.project]);
	if (signature === catalogSignature) {
		updateLayout();
		return;
	}
	catalogSignature = signature;
	navigate();
}

async function handleHashChange() {
	const token = extractUrlToken();
	if (token) await applyUrlToken(token);
	navigate();
}

document.documentElement.dataset.theme = readStorage("theme") ?? "";
const urlToken = extractUrlToken();
watchToken(() => catalog.reconnect());
if (urlToken) await applyUrlToken(urlToken);
else await catalog.refresh();

const settingsRow = h(
	"div",
	"row",
	connectionStatus,
	tokenButton,
	createIconButton("theme", "Switch between light and dark", toggleTheme),
);
const sidebar = createSidebar(
	requireElement("sidebar"),
	h("div", "sidebar-footer", navigationLinks, identityElement, settingsRow),
);

catalog.addEventListener("change", handleCatalogChange);
addEventListener("hashchange", handleHashChange);
addEventListener("click", cancelRepeatedClick, { capture: true });
addEventListener("keydown", handleShortcut);
requireElement("skip").addEventListener("click", () => mainElement.focus());
// The event stream triggers refreshes. This covers a start with no server, and a failed refresh while the stream is open.
setInterval(() => {
	if (catalog.refreshError) catalog.refresh();
}, RETRY_INTERVAL_MS);
handleCatalogChange();
const syncRenamedDrafts = watchDependencies(["files"], moveRenamedDrafts);
syncRenamedDrafts();
