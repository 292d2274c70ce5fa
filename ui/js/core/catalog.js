import { ApiError, buildAuthHeaders, getJson, hasErrorCode } from "./api.js";
import { coalesceCalls } from "./coalesce.js";

const collator = new Intl.Collator("en", { numeric: true });

/** @param {ResourceSummary[]} summaries */
const indexById = (summaries) => new Map(summaries.map((summary) => [summary.id, summary]));

/**
 * A live copy of the server's list of profiles, system prompts and skills.
 * It emits `change`, and also `token` after the token or its permissions have changed.
 */
class Catalog extends EventTarget {
	/** @type {Record<Kind, Map<string, ResourceSummary>>} */
	entries = { agents: new Map(), "system-prompts": new Map(), skills: new Map() };
	/** @type {ProjectOutline["problems"]} */
	problems = [];
	/** @type {Access} */
	access = {
		read: false,
		propose: false,
		write: false,
		release: false,
		run: false,
		private: false,
		audit: false,
		role: "guest",
		principal: null,
		read_only: false,
		shared: false,
		forge: false,
	};
	/** The error of the last refresh, if it failed. @type {ApiError | null} */
	refreshError = null;
	project = "";
	cursor = "";
	/** @type {Promise<Record<string, FieldChoice[]>> | null} */
	#cachedChoices = null;
	/** @type {Worker | MessagePort | undefined} */
	#eventWorker;
	#isAccessFresh = false;
	/** The token and permissions with which `entries` was read. They determine which entries are visible. */
	#authKey = "";

	/** Fetch the changes since `cursor`. A failed request sets `refreshError` and does not throw. */
	refresh = coalesceCalls(async () => {
		const previousSignature = this.#computeSignature();
		const previousAuthKey = this.#authKey;
		try {
			if (!this.#isAccessFresh) await this.#fetchAccess();
			const authKey = JSON.stringify([buildAuthHeaders(), this.access]);
			const since = authKey === this.#authKey ? this.cursor : "";
			if (this.access.read) this.#applyOutline(await getJson(["editor", "outline"], { since }), since);
			this.#authKey = authKey;
			this.refreshError = null;
		} catch (error) {
			if (!(error instanceof ApiError)) throw error;
			this.#isAccessFresh = false;
			this.refreshError = error;
			if (hasErrorCode(error, "D401")) setTimeout(this.refresh);
		}
		if (this.#computeSignature() === previousSignature) return;
		this.#cachedChoices = null;
		this.dispatchEvent(new Event("change"));
		if (this.#authKey !== previousAuthKey) this.dispatchEvent(new Event("token"));
	});

	/** Refresh the permissions and the entries, after the token or the server may have changed. */
	reconnect() {
		this.#isAccessFresh = false;
		return this.refresh();
	}

	/** Return the values to suggest for the frontmatter key `key`. @param {string} key */
	async getChoices(key) {
		this.#cachedChoices ??= getJson(["editor", "choices"]);
		return (await this.#cachedChoices)[key] ?? [];
	}

	/** Return the display name of the profile `id`, or `id` if it is unknown. @param {string} id */
	getProfileName(id) {
		return this.entries.agents.get(id)?.name ?? id;
	}

	#computeSignature() {
		return JSON.stringify([this.cursor, this.access, this.#authKey, this.refreshError?.message, this.problems]);
	}

	async #fetchAccess() {
		this.#isAccessFresh = true; // Set first, so that a `reconnect` during the request is not lost.
		this.access = await getJson(["access"]);
		if (this.access.read) this.#eventWorker ??= this.#startEventWorker();
		this.#eventWorker?.postMessage(this.access.read ? buildAuthHeaders() : null);
	}

	#startEventWorker() {
		new BroadcastChannel("agent-directory").onmessage = ({ data }) => {
			if (data === "disconnected") this.#isAccessFresh = false;
			this.refresh();
		};
		const scriptUrl = new URL("event-worker.js", import.meta.url);
		return "SharedWorker" in globalThis ? new SharedWorker(scriptUrl).port : new Worker(scriptUrl);
	}

	/** Merge `outline` into `entries`. It is a delta if it has `gone`. @param {ProjectOutline} outline @param {string} since */
	#applyOutline({ agents, gone, prompts, skills, problems, project, cursor }, since) {
		this.problems = problems;
		if (cursor === since) return;
		let profiles = agents;
		if (gone) {
			const staleIds = new Set([...gone, ...agents.map(({ id }) => id)]);
			const unchanged = [...this.entries.agents.values()].filter(({ id }) => !staleIds.has(id));
			profiles = [...unchanged, ...agents];
		}
		profiles.sort((a, b) => collator.compare(a.name, b.name));
		this.entries = { agents: indexById(profiles), "system-prompts": indexById(prompts), skills: indexById(skills) };
		this.project = project;
		this.cursor = cursor;
	}
}

export const catalog = new Catalog();
