"""A policy with its patterns and tool names compiled, for reuse across traces (recorded runs)."""

from collections.abc import Hashable
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from directory.policy.safe_regex import PatternSet, compile_pattern
from directory.policy.schema import AllowedTool, ArgumentConstraints, Policy
from directory.policy.tool_matcher import ToolMatcher, is_cross_vendor_specifier

if TYPE_CHECKING:
    from regex import Pattern

ARGUMENT_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "bool": (bool,),
    "list": (list,),
    "dict": (dict,),
    "int": (int,),
    "float": (int, float),
    "any": (str, bool, list, dict, int, float, type(None)),
}
# The comparison keys of true, false and NaN. In Python, `True == 1`, and NaN is unequal to itself.
_TRUE_KEY = object()
_FALSE_KEY = object()
_NAN_KEY = object()


def make_comparison_key(value: Any) -> Hashable:
    """Return a hashable key for the JSON `value`, for comparing it with other values.

    10 and 10.0 have the same key, true and 1 do not, and the order of an object's properties is ignored.
    """
    value_type = type(value)
    if value_type is dict:
        return frozenset(
            [(key, item if type(item) is str else make_comparison_key(item)) for key, item in value.items()]
        )
    if value_type is list:
        return tuple(map(make_comparison_key, value))
    if value_type is bool:
        return _TRUE_KEY if value else _FALSE_KEY
    return value if value == value else _NAN_KEY


class CompiledArgument:
    """The compiled constraints of one argument. `types` is None if the policy names an unknown type."""

    def __init__(self, constraints: ArgumentConstraints) -> None:
        self.constraints = constraints
        self.types = ARGUMENT_TYPES.get(constraints.type)
        self.enum_keys = None if constraints.enum is None else frozenset(map(make_comparison_key, constraints.enum))
        self.pattern: Pattern[str] | None = None
        if constraints.pattern is not None:
            self.pattern = compile_pattern(constraints.pattern)
        self.has_bounds = constraints.min is not None or constraints.max is not None
        self.minimum = -inf if constraints.min is None else constraints.min
        self.maximum = inf if constraints.max is None else constraints.max


class CompiledTool:
    """A compiled entry of `allowed_tools`."""

    def __init__(self, name: str, tool: AllowedTool) -> None:
        self.name = name
        self.required_arguments = tuple(tool.required_arguments)
        constraints_by_name = tool.required_arguments | tool.optional_arguments
        self.arguments = {key: CompiledArgument(constraints) for key, constraints in constraints_by_name.items()}


class CallLimit(NamedTuple):
    """The bounds on the number of calls to one tool."""

    tool_name: str
    min_calls: int | None
    max_calls: int | None


class PolicyMatchers(NamedTuple):
    """The matchers for a policy's three lists of tool names.

    `allowed` has the keys of `allowed_tools`. `restricted` has the tools that are forbidden or have `max_calls`.
    `counted` has those that are required, are in `call_order`, or have `min_calls` or a side effect.

    `matches_vendor_aliases` is true if any name in `allowed` also matches other vendors' names for the same tool, as
    `Bash` matches `run_shell_command`. `translates_counted_names` says the same of `counted`. If a flag is false, calls
    are looked up in its list by their exact name.
    """

    allowed: ToolMatcher
    restricted: ToolMatcher
    counted: ToolMatcher
    matches_vendor_aliases: bool
    translates_counted_names: bool


class CompiledPolicy:
    """A compiled `policy`, and the id of the `profile` that sets it, if any.

    `forbidden_by` maps a forbidden tool to the id of the profile that forbids it. The default for a tool is `profile`.
    """

    def __init__(self, policy: Policy, profile: str | None = None, forbidden_by: dict[str, str] | None = None) -> None:
        self.policy = policy
        self.profile = profile
        self.forbidden_by = forbidden_by or {}
        self.allowed_tools = {name: CompiledTool(name, tool) for name, tool in policy.allowed_tools.items()}
        self.unsafe_patterns = PatternSet(
            [compile_pattern(pattern_text, ignore_case=True) for pattern_text in policy.unsafe_patterns]
        )
        self.side_effect_tools = [name for name, tool in policy.allowed_tools.items() if tool.side_effect]
        self.call_limits: list[CallLimit] = []
        self.restricted_tools = list(policy.sequence.forbidden_tools)
        """The tools that are forbidden or have `max_calls`. A call that only possibly matches one counts against it."""
        for name, tool in sorted(policy.allowed_tools.items()):
            if tool.min_calls is not None or tool.max_calls is not None:
                self.call_limits.append(CallLimit(name, tool.min_calls, tool.max_calls))
            if tool.max_calls is not None:
                self.restricted_tools.append(name)
        self.restricts_tools = bool(self.restricted_tools) or not policy.allow_unlisted_tools
        """Whether the policy limits which tools may be called, or how often."""
        self.restricts_calls = self.restricts_tools or bool(self.allowed_tools or policy.unsafe_patterns)
        """Whether `restricts_tools` is true, or the policy has any entry in `allowed_tools` or `unsafe_patterns`."""
        self._matcher_cache: dict[bool, PolicyMatchers] = {}

    def get_matchers(self, *, from_cli: bool) -> PolicyMatchers:
        """Return the matchers for a trace. `from_cli` is True if an agent CLI produced it."""
        if from_cli not in self._matcher_cache:
            self._matcher_cache[from_cli] = self._build_matchers(from_cli=from_cli)
        return self._matcher_cache[from_cli]

    def _build_matchers(self, *, from_cli: bool) -> PolicyMatchers:
        sequence = self.policy.sequence
        counted_names = [*sequence.required_tools, *sequence.call_order, *self.side_effect_tools]
        counted_names += [limit.tool_name for limit in self.call_limits if limit.min_calls is not None]
        # In a policy that belongs to no profile, a name such as `search` is a user-defined function. `tools.registry`
        # maps `search` to the capability `grep`. Unless `from_cli` is true, match such a name only exactly.
        exact_names = set()
        if self.profile is None and not from_cli:
            exact_names = {
                name for name in (*self.allowed_tools, *counted_names) if not is_cross_vendor_specifier(name)
            }
        return PolicyMatchers(
            allowed=ToolMatcher(self.allowed_tools, exact_names, from_cli=from_cli),
            restricted=ToolMatcher(self.restricted_tools, from_cli=from_cli, is_deny_list=True),
            counted=ToolMatcher(counted_names, exact_names, from_cli=from_cli),
            matches_vendor_aliases=not exact_names.issuperset(self.allowed_tools),
            translates_counted_names=not exact_names.issuperset(counted_names),
        )
