"""Parses a policy (the rules that an agent's runs must satisfy), and distinguishes misspelled rules from metadata."""

from difflib import get_close_matches

from directory.errors import InvalidInputError
from directory.models.validation import format_field_path, validate_model
from directory.policy import schema
from directory.profile.restriction_keys import infer_restriction_polarity
from directory.text.similarity import is_one_edit_apart

_SECTION_LOCATIONS: dict[type[schema.PolicySection], str] = {
    schema.Policy: "at the top of the policy",
    schema.BudgetRules: "under `budgets`",
    schema.GroundingRules: "under `grounding`",
    schema.SequenceRules: "under `sequence`",
    schema.ErrorHandlingRules: "under `error_handling`",
    schema.CompletionRules: "under `completion`",
    schema.AllowedTool: "under a tool of `allowed_tools`",
    schema.ArgumentConstraints: "under an argument of `required_arguments` or `optional_arguments`",
}
# These keys are accepted as metadata, although they resemble a rule's key or name a rule in another section.
_METADATA_KEYS = {"$schema", "version", "type", "id"}


def parse_policy(document: object) -> tuple[schema.Policy, list[str]]:
    """Return the policy in `document`, and a warning for each unknown key.

    Raise `InvalidInputError` for an invalid value, and for an unknown key that was probably meant as a rule.
    """
    policy = validate_model(schema.Policy, document)
    errors = []
    warnings = []
    for path, section in schema.iter_sections(policy):
        for key in section.model_extra or ():
            field_path = format_field_path((*path, key))
            suggestion = _suggest_correction(key, type(section))
            if suggestion:
                errors.append(f"{field_path}: unknown key; {suggestion}")
            elif key != "$schema":
                warnings.append(f"{field_path}: unknown key, which has no effect")
    if errors:
        raise InvalidInputError("; ".join(errors))
    return policy, warnings


def _suggest_correction(key: str, section_class: type[schema.PolicySection]) -> str | None:
    """Return a suggestion if `key`, unknown in `section_class`, is misspelled, abbreviated or in the wrong section."""
    if key in _METADATA_KEYS:
        return None
    normalized_key = key.lower().replace("-", "_")
    for other_class, location in _SECTION_LOCATIONS.items():
        if other_class is not section_class and normalized_key in other_class.model_fields:
            return f"it belongs {location}"
    candidates = list(section_class.model_fields)
    # If `key` denies something, never suggest a key that allows it: `blocked_tools` is spelled much like
    # `allowed_tools`, but means the opposite.
    if infer_restriction_polarity(key) == "denies":
        candidates = [name for name in candidates if infer_restriction_polarity(name) != "allows"]
    similar_key = _find_similar_key(normalized_key, candidates)
    if similar_key:
        return f"did you mean `{similar_key}`?"
    for other_class, location in _SECTION_LOCATIONS.items():
        matches = get_close_matches(normalized_key, list(other_class.model_fields), cutoff=0.85)
        if matches:
            return f"did you mean `{matches[0]}`, {location}?"
    # `infer_restriction_polarity` returns None unless the words of `key` suggest that it restricts tool calls.
    if infer_restriction_polarity(key):
        return "it looks like a restriction; write it under `sequence.forbidden_tools` or `allowed_tools`"
    return None


def _find_similar_key(key: str, candidates: list[str]) -> str | None:
    for candidate in candidates:
        # `minimum` and `maximum` are JSON Schema's names for `min` and `max`.
        if is_one_edit_apart(key, candidate) or key == f"{candidate}imum":
            return candidate
    matches = get_close_matches(key, candidates, cutoff=0.75)
    if matches:
        return matches[0]
    key_words = set(key.split("_"))
    for candidate in candidates:
        if key_words.issubset(candidate.split("_")):
            return candidate
    return None
