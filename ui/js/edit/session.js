import { ApiError, getJson, postJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { coalesceCalls } from "../core/coalesce.js";
import { acquireDraft, stashDraft, storeDraft } from "../core/drafts.js";
import { buildHref, isNewFileKey } from "../core/routes.js";
import { includeFragment } from "./include-edits.js";

const REVIEW_DEBOUNCE_MS = 250;

/** The most recently opened session. @type {EditSession} */
let latestSession;

/**
 * The state of one file in the editor: its base version, the edits, and the server's response for those edits.
 * It emits `change`, and `invalid` when an error in the draft blocks a save.
 * `edits` is replaced and never mutated, so comparing it by reference shows whether a response is stale.
 */
export class EditSession extends EventTarget {
	/** @type {BaseVersion} */
	base = { content: null, revision: null };
	/** @type {DraftEdits} */
	edits = {};
	/** Uncommitted combobox text, by field key. @type {Record<string, string>} */
	pending = {};
	/** Commit `pending`, and return an error message or null. The page sets this. @type {() => Promise<string | null>} */
	commitPending = async () => null;
	/** The last create request, which may have succeeded without a response. @type {CreateRequest | undefined} */
	lastCreate;
	/** The error of the last save, until the next edit or save. @type {unknown} */
	saveError = null;
	/** The last response to a draft request. @type {DraftResponse | null} */
	draft = null;
	/**
	 * The last review that the server sent, with the edits that it describes.
	 * @type {(DraftReview & {edits: DraftEdits}) | null}
	 */
	review = null;
	/** The error of the last draft request. @type {ApiError | null} */
	fetchError = null;
	previewOptions = { mode: "", html: false };
	/** The timestamp of the stored draft if it was recovered, or else 0. */
	recoveredDraftTime = 0;
	/** False if the last write of the draft to localStorage failed. */
	isPersisted = true;
	isSaving = false;
	/** Whether a file changed while `isSaving` was true, so that the save's review may be stale. The page sets this. */
	hasFileChangeDuringSave = false;
	hasAttemptedSave = false;
	#isPreparingSave = false;
	/** The catalog's cursor when editing began. A file that existed before it cannot be this file, renamed. */
	#cursor = catalog.cursor;
	#needsReview = true;
	#reviewTimer = 0;

	/**
	 * @param {Kind} kind
	 * @param {string} key an id, or the key of an unsaved file
	 * @param {AbortSignal} abortSignal fires when the user leaves the page
	 */
	constructor(kind, key, abortSignal) {
		super();
		this.abortSignal = abortSignal;
		this.kind = kind;
		this.key = key;
		this.isNew = isNewFileKey(key);
		latestSession = this;
	}

	/**
	 * Load the stored draft, or initialize a new file from `query`, then fetch a review.
	 * @param {URLSearchParams} query
	 */
	async open(query) {
		const storedDraft = await acquireDraft(this.kind, this.key);
		if (storedDraft) {
			this.#loadState(storedDraft);
			this.recoveredDraftTime = storedDraft.isRecovered ? storedDraft.at : 0;
		} else if (this.isNew) {
			await this.#initializeNewFile(query).catch((error) => this.#setFetchError(error));
			if (this.fetchError) return;
		}
		await this.refreshReview();
		const fragmentId = query.get("include");
		if (!fragmentId || !this.form || this.abortSignal.aborted) return;
		includeFragment(this, fragmentId);
		history.replaceState(history.state, "", buildHref(this.kind, this.key));
	}

	/** @param {URLSearchParams} query */
	async #initializeNewFile(query) {
		this.edits = { id: query.get("id") ?? undefined, set: { extends: query.get("extends") ?? undefined } };
		const originalId = query.get("copy");
		if (!originalId) return;
		const { content } = await getJson([this.kind, originalId, "source"]);
		this.base = { content, revision: null };
		const original = catalog.entries[this.kind].get(originalId);
		/** @type {DraftEdits} */
		const edits = { set: { name: `${original?.name ?? originalId} copy` } };
		// A copy of a profile that extends its own id becomes that profile's child, and so inherits the body.
		if (original?.extends === originalId) edits.body = "";
		this.edits = edits;
	}

	/** @param {Omit<DraftState, "name">} state */
	#loadState(state) {
		this.base = state.base;
		this.edits = state.edits;
		this.pending = state.pending ?? {};
		this.lastCreate = state.lastCreate;
		this.#cursor = state.cursor ?? this.#cursor;
	}

	/** The part of the session that is stored as a draft. @returns {DraftState} */
	get state() {
		const { name, base, edits, pending, lastCreate } = this;
		return { name, base, edits, pending, lastCreate, cursor: this.#cursor };
	}

	get #hasEdits() {
		return this.isNew || Object.keys(this.edits).length > 0;
	}

	get isDirty() {
		return this.#hasEdits || Object.keys(this.pending).length > 0;
	}

	/** Whether another writer has saved or deleted the file since the edits began. */
	get isOutdated() {
		return !this.isSaving && this.#hasEdits && this.draft !== null && this.draft.revision !== this.base.revision;
	}

	get isReviewCurrent() {
		return this.review?.edits === this.edits;
	}

	/** The values before the form's edits. Null if the file is invalid, and undefined until `edits.text` is parsed. */
	get form() {
		if (!this.review || this.review.edits.text !== this.edits.text) return undefined;
		return this.review.form;
	}

	/** The text of the whole file. Undefined while some edit of the form is not applied to it. */
	get text() {
		const { text, set, yaml, rows, body } = this.edits;
		const hasFormEdits = set || yaml || rows || body !== undefined;
		if (text !== undefined && !hasFormEdits) return text;
		if (!this.isReviewCurrent || this.review?.left_out) return undefined;
		return this.review?.text;
	}

	get name() {
		const name = this.getValue("name");
		if (typeof name === "string" && name) return name;
		return this.isNew ? "" : this.key;
	}

	/** Return the file's value for `key`, with edits and without inheritance, or null. @param {string} key */
	getValue(key) {
		const editedValues = this.edits.set ?? {};
		const value = key in editedValues ? editedValues[key] : this.review?.form?.values[key];
		return value ?? null;
	}

	/** @param {string} key @param {unknown} value null removes the key */
	setValue(key, value) {
		this.updateEdits({ set: { ...this.edits.set, [key]: value } });
	}

	/** Merge `changes` into the edits. @param {DraftEdits} changes */
	updateEdits(changes) {
		this.replaceEdits({ ...this.edits, ...changes });
	}

	/**
	 * Store `edits`, fetch a preview now, and fetch a review when typing pauses.
	 * @param {DraftEdits} edits
	 * @param {BaseVersion} base
	 */
	replaceEdits(edits, base = this.base) {
		this.edits = edits;
		this.base = base;
		this.saveError = null;
		this.persistDraft();
		this.#emitChange();
		this.#fetchDraft();
		clearTimeout(this.#reviewTimer);
		this.#reviewTimer = setTimeout(() => this.refreshReview(), REVIEW_DEBOUNCE_MS);
	}

	/** @param {string} key @param {string} text an empty string removes the entry */
	setPendingText(key, text) {
		if ((this.pending[key] ?? "") === text) return;
		this.pending = { ...this.pending, [key]: text };
		if (!text) delete this.pending[key];
		this.saveError = null;
		this.persistDraft();
		this.#emitChange();
	}

	/** @param {CreateRequest | undefined} request */
	setLastCreate(request) {
		this.lastCreate = request;
		this.persistDraft();
	}

	/** @param {unknown} error */
	setSaveError(error) {
		this.saveError = error;
		this.#emitChange();
	}

	/** Stash the current draft, and edit `state` instead. @param {Omit<DraftState, "name">} state */
	switchDraft(state) {
		const isBlank = this.isNew && !this.draft?.changed;
		if (this.isDirty && !isBlank) stashDraft(this.kind, this.key, this.state);
		this.recoveredDraftTime = 0;
		this.#resumeDraft(state);
	}

	/** @param {Omit<DraftState, "name">} state */
	#resumeDraft(state) {
		this.#loadState(state);
		this.review = null; // It describes another base version.
		this.replaceEdits(state.edits);
		this.refreshReview();
	}

	persistDraft() {
		this.isPersisted = storeDraft(this.kind, this.key, this.isDirty ? this.state : null);
	}

	/** Fetch the draft with its review. Return whether the review describes the current edits. */
	async refreshReview() {
		this.#needsReview = true;
		await this.#fetchDraft();
		return this.isReviewCurrent && !this.fetchError;
	}

	/** Return the draft and review for the current edits. Retry while they are stale, and throw if the request fails. */
	async requireReview() {
		while (true) {
			const isCurrent = await this.refreshReview();
			if (isCurrent && this.draft && this.review) return { draft: this.draft, review: this.review };
			if (this.fetchError) throw this.fetchError;
			if (this.abortSignal.aborted && !this.#isPreparingSave) throw new Error("The page was closed.");
		}
	}

	/**
	 * Run `prepare`, the first step of a save. Responses are applied meanwhile even if the user leaves the page.
	 * @template T
	 * @param {() => Promise<T>} prepare
	 */
	async runSavePreparation(prepare) {
		this.#isPreparingSave = true;
		try {
			return await prepare();
		} finally {
			this.#isPreparingSave = false;
		}
	}

	/**
	 * Run `write`, a delete or a rename, without treating its events as an external change.
	 * @template T
	 * @param {() => Promise<T>} write
	 */
	async runLocalWrite(write) {
		this.isSaving = true;
		try {
			return await write();
		} finally {
			await catalog.refresh();
			this.isSaving = false;
		}
	}

	/** Discard the edits, and return a function that restores them. */
	discardEdits() {
		const { state } = this;
		this.pending = {};
		this.#clearEdits();
		this.#emitChange();
		if (!this.isNew) this.refreshReview();
		return () => {
			// The user may have left and reopened the file, which creates a new session.
			const isSameFile = latestSession.kind === this.kind && latestSession.key === this.key;
			const session = isSameFile ? latestSession : this;
			session.#resumeDraft(state);
		};
	}

	#clearEdits() {
		this.edits = {};
		this.recoveredDraftTime = 0;
		this.hasAttemptedSave = false;
		this.saveError = null;
		storeDraft(this.kind, this.key, Object.keys(this.pending).length ? this.state : null);
	}

	/**
	 * Call `send`, and make the content that it wrote the new base version.
	 * @param {{id: string, content: string}} write
	 * @param {DraftEdits} savedEdits the edits that `write.content` contains
	 * @param {() => Promise<WriteResponse>} send
	 */
	async commitSave({ id, content }, savedEdits, send) {
		this.isSaving = true;
		this.hasFileChangeDuringSave = false;
		this.#emitChange();
		try {
			const response = await send();
			this.base = { content, revision: response.revision };
			if (this.draft) this.draft = { ...this.draft, revision: response.revision };
			await this.#rebaseEdits(savedEdits, id);
			return response;
		} finally {
			this.isSaving = false;
			this.#emitChange();
			if (this.hasFileChangeDuringSave && !this.isNew) this.refreshReview();
		}
	}

	/**
	 * Keep edits made during the save request as a draft of the saved file `id`.
	 * @param {DraftEdits} savedEdits
	 * @param {string} id
	 */
	async #rebaseEdits(savedEdits, id) {
		if (this.isNew) {
			await catalog.refresh();
			const { id: _, ...edits } = this.edits;
			if (this.edits !== savedEdits) storeDraft(this.kind, id, { ...this.state, edits, lastCreate: undefined });
			storeDraft(this.kind, this.key, null);
			return;
		}
		await Promise.all([catalog.refresh(), this.refreshReview()]);
		if (this.isDirty) this.persistDraft();
	}

	#fetchDraft = coalesceCalls(async () => {
		const { edits, base } = this;
		const hasEdits = this.#hasEdits;
		const needsReview = this.#needsReview || !hasEdits;
		this.#needsReview = false;
		const request = {
			...edits,
			...(this.isNew ? { new: true } : { id: this.key }),
			content: hasEdits ? base.content : null,
			review: needsReview,
			html: this.previewOptions.html,
			mode: this.previewOptions.mode || null,
		};
		try {
			const summary = catalog.entries[this.kind].get(this.key);
			if (!hasEdits && !summary) throw new ApiError("D410", `"${this.key}" does not exist.`);
			if (summary?.claimants) throw new ApiError("D417", `Several files have the id "${this.key}".`);
			const draft = await postJson(["editor", this.kind, "draft"], request);
			this.fetchError = null;
			if (this.abortSignal.aborted && !this.isSaving && !this.#isPreparingSave) return;
			if (base === this.base) this.#applyDraft(draft, edits, hasEdits);
			else if (needsReview) this.refreshReview();
		} catch (error) {
			this.#setFetchError(error);
		}
		this.#emitChange();
	});

	/** @param {DraftResponse} draft @param {DraftEdits} requestEdits the edits that `draft` describes @param {boolean} hadEdits */
	#applyDraft(draft, requestEdits, hadEdits) {
		const { review, revision, changed } = draft;
		const isCurrent = requestEdits === this.edits;
		const hasNewRevision = revision !== this.base.revision;
		if (!hadEdits && !isCurrent && hasNewRevision) return; // The user began to edit the older revision.
		this.draft = draft;
		if (review) this.review = { ...review, edits: requestEdits };
		if (!review || !isCurrent || this.isNew) return;
		if (!hadEdits) {
			this.base = { content: review.content, revision };
		} else if (!changed) {
			this.#clearEdits();
			this.review = { ...review, edits: this.edits };
			if (hasNewRevision) this.refreshReview();
		} else if (hasNewRevision && revision && !review.diff && !draft.error) {
			this.base = { content: review.content, revision }; // Another writer saved identical content.
			this.refreshReview();
		}
	}

	/** @param {unknown} error */
	#setFetchError(error) {
		if (!(error instanceof ApiError)) throw error;
		this.fetchError = error;
	}

	#emitChange() {
		this.dispatchEvent(new Event("change"));
	}
}
