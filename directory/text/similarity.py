"""Word similarity, for detecting typos and suggesting corrections."""

from collections.abc import Iterable

from directory.text.diff import get_common_prefix_length

_MAX_WORD_LENGTH = 64
_MAX_SUGGESTIONS = 3
_MIN_BIGRAM_SCORE = 0.5
_ONE_EDIT_SCORE = 2.0
"""Higher than any bigram score, which is at most 1."""


def is_one_edit_apart(first: str, second: str) -> bool:
    """Return whether one insertion, deletion, substitution or adjacent transposition turns `first` into `second`."""
    if first == second or abs(len(first) - len(second)) > 1:
        return False
    prefix_length = get_common_prefix_length(first, second)
    first = first[prefix_length:]
    second = second[prefix_length:]
    is_substitution = first[1:] == second[1:]
    is_insertion_or_deletion = first[1:] == second or first == second[1:]
    is_transposition = first[:2] == second[1::-1] and first[2:] == second[2:]
    return is_substitution or is_insertion_or_deletion or is_transposition


def find_similar_words(word: str, candidates: Iterable[str]) -> list[str]:
    """Return up to three of `candidates` that `word` may be a typo or a part of, the most similar first."""
    word = word[:_MAX_WORD_LENGTH]
    bigrams = {word[index : index + 2] for index in range(len(word) - 1)} or {word}
    scored_candidates = []
    for candidate in candidates:
        shared_bigram_count = sum(bigram in candidate for bigram in bigrams)
        score = shared_bigram_count / max(len(bigrams), len(candidate) - 1)
        if is_one_edit_apart(word, candidate):
            scored_candidates.append((-_ONE_EDIT_SCORE, candidate))
        elif score >= _MIN_BIGRAM_SCORE or (len(word) > 2 and word in candidate):
            scored_candidates.append((-score, candidate))
    return [candidate for _, candidate in sorted(scored_candidates)[:_MAX_SUGGESTIONS]]
