// Each view declares its dependencies here, and is reloaded when one of them may have changed.

import { catalog } from "./catalog.js";
import { coalesceCalls } from "./coalesce.js";

const POLL_INTERVAL_MS = 2000;
/** The server sends no events for these. @type {Dependency[]} */
const POLLED_DEPENDENCIES = ["refs", "harnesses", "runs", "audit", "cases"];

const dependencyEvents = new EventTarget();
const invalidationChannel = new BroadcastChannel("agent-directory-invalidations");

/** @param {Dependency} dependency */
const notifyWatchers = (dependency) => dependencyEvents.dispatchEvent(new Event(dependency));

function pollDependencies() {
	if (!document.hidden) POLLED_DEPENDENCIES.forEach(notifyWatchers);
}

invalidationChannel.onmessage = ({ data }) => notifyWatchers(data);
catalog.addEventListener("change", () => notifyWatchers("files"));
catalog.addEventListener("token", () => notifyWatchers("token"));
document.addEventListener("visibilitychange", pollDependencies);
setInterval(pollDependencies, POLL_INTERVAL_MS);

/** Reload the views of every tab that depend on `dependency`. @param {Dependency} dependency */
export function invalidateDependency(dependency) {
	notifyWatchers(dependency);
	invalidationChannel.postMessage(dependency);
}

/**
 * Call `load` whenever one of `dependencies` may have changed, while `element` is attached and until `abortSignal` fires.
 * Return a function that calls it now. Calls never overlap, so an older response cannot replace a newer one.
 * @param {Dependency[]} dependencies
 * @param {() => unknown} load
 * @param {{abortSignal?: AbortSignal, element?: Element, onError?: (error: unknown) => void}} [options]
 */
export function watchDependencies(dependencies, load, { abortSignal, element, onError = reportError } = {}) {
	const reload = coalesceCalls(async () => {
		try {
			if (!abortSignal?.aborted) await load();
		} catch (error) {
			onError(error);
		}
	});
	function reloadIfAttached() {
		if (!element || element.isConnected) reload();
	}
	for (const dependency of dependencies) {
		dependencyEvents.addEventListener(dependency, reloadIfAttached, { signal: abortSignal });
	}
	return reload;
}
