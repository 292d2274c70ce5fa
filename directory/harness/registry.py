"""The registry of harnesses: the named definitions of how to run a task.

Definitions come from four layers, and a later layer overrides (shadows) an earlier one: the built-in definitions,
bundles (installed Python packages), drop-in plugins (`.py` files in the plugin directory), and the `harnesses.yaml` of
the operator (the user who runs this program).
"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from directory import config
from directory.backends.bundles import DISABLE_BUNDLES_HINT, HARNESSES_FILE, DuplicateRegistrationError, InstalledBundle
from directory.errors import InvalidInputError, NotFoundError
from directory.models.base import SourceInfo
from directory.text.similarity import find_similar_words

# `directory export` imports this module but rarely needs a definition, so `definitions` is imported lazily.
if TYPE_CHECKING:
    from directory.harness.definitions import HarnessDefinition

logger = logging.getLogger("directory.bundles")


class Harness(NamedTuple):
    name: str
    definition: "HarnessDefinition"
    source: SourceInfo
    primary_name: str | None = None
    """For a drop-in plugin, its `plugin_id`. Both names of a plugin share the concurrency limit under this name."""

    @property
    def digest(self) -> str:
        from directory.harness.definition_digest import compute_definition_digest

        return compute_definition_digest(self.definition)


class HarnessSet(NamedTuple):
    by_name: dict[str, Harness]
    default: str | None
    """The name of the harness for a run that specifies none."""

    def get_harness(self, name: str) -> Harness:
        """Return the harness `name`, or raise a `NotFoundError` that suggests similar names."""
        if name in self.by_name:
            return self.by_name[name]
        detail = f'harness "{name}" does not exist.'
        suggestions = find_similar_words(name, self.by_name)
        if suggestions:
            detail += f" Did you mean: {', '.join(suggestions)}."
        raise NotFoundError(detail, hint="see `directory harnesses`.")


class HarnessRegistry:
    """Reads the definition files on each call, so that edits apply without a restart."""

    def __init__(
        self,
        builtin_directory: Path,
        bundles: Sequence[InstalledBundle],
        home_directory: Path,
        operator_file: Path | None = None,
    ) -> None:
        self._builtin_file = builtin_directory / HARNESSES_FILE
        self._bundles = bundles
        self._operator_file = operator_file or home_directory / HARNESSES_FILE
        self._is_operator_file_required = operator_file is not None
        self._logged_bundle_names: set[str] = set()

    def load(self, drop_ins: Mapping[str, Harness] | None = None) -> HarnessSet:
        """Merge all layers, with `drop_ins` as the layer of drop-in plugins."""
        builtin_harnesses = _read_harnesses(SourceInfo(kind="builtin", path=str(self._builtin_file))).by_name
        layers = [builtin_harnesses, self._load_bundle_layer(builtin_harnesses), drop_ins or {}]
        default_name = config.get_default_harness()
        if self._has_operator_file():
            operator_harnesses = _read_harnesses(SourceInfo(kind="user", path=str(self._operator_file)))
            layers.append(operator_harnesses.by_name)
            default_name = default_name or operator_harnesses.default
        harnesses: dict[str, Harness] = {}
        for layer in layers:
            for name, harness in layer.items():
                shadowed_kind = harnesses[name].source.kind if name in harnesses else None
                source = harness.source.model_copy(update={"shadows": shadowed_kind})
                harnesses[name] = harness._replace(source=source)
        return HarnessSet(dict(sorted(harnesses.items())), default_name)

    def has_custom_definitions(self) -> bool:
        """Return whether the operator or a bundle has a definition file."""
        return self._has_operator_file() or any((bundle.root / HARNESSES_FILE).exists() for bundle in self._bundles)

    def _has_operator_file(self) -> bool:
        return self._is_operator_file_required or os.path.lexists(self._operator_file)

    def load_bundle_harnesses(self, bundle: InstalledBundle) -> dict[str, Harness]:
        """Return the harnesses that `bundle` defines, by name."""
        path = bundle.root / HARNESSES_FILE
        if not path.exists():
            return {}
        source = SourceInfo(kind="bundle", path=str(path), distribution=bundle.distribution, version=bundle.version)
        try:
            return _read_harnesses(source).by_name
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{error.detail} It is part of {bundle.distribution} {bundle.version}.",
                hint=f"correct or uninstall that bundle, {DISABLE_BUNDLES_HINT}.",
            ) from None

    def _load_bundle_layer(self, builtin_harnesses: Mapping[str, Harness]) -> dict[str, Harness]:
        layer: dict[str, Harness] = {}
        for bundle in self._bundles:
            harnesses = self.load_bundle_harnesses(bundle)
            duplicate_names = sorted(harnesses.keys() & layer.keys())
            if duplicate_names:
                first_source = layer[duplicate_names[0]].source
                raise DuplicateRegistrationError(
                    f"{first_source.distribution} {first_source.version} and {bundle.distribution} {bundle.version} "
                    f'both define the harness "{duplicate_names[0]}".',
                    hint=f"uninstall one of them, {DISABLE_BUNDLES_HINT}.",
                )
            layer |= harnesses
            if harnesses and bundle.name not in self._logged_bundle_names:
                self._logged_bundle_names.add(bundle.name)
                _log_bundle_harnesses(bundle, harnesses, builtin_harnesses)
        return layer


def _log_bundle_harnesses(
    bundle: InstalledBundle, harnesses: Mapping[str, Harness], builtin_harnesses: Mapping[str, Harness]
) -> None:
    logger.info("%s %s supplies the harnesses %s", bundle.distribution, bundle.version, ", ".join(harnesses))
    shadowed_names = ", ".join(sorted(harnesses.keys() & builtin_harnesses.keys()))
    if shadowed_names:
        logger.warning("%s %s shadows built-in harnesses: %s", bundle.distribution, bundle.version, shadowed_names)


def _read_harnesses(source: SourceInfo) -> HarnessSet:
    from directory.harness.definitions import parse_definitions

    path = Path(source.path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}.", hint="check the path.") from None
    definitions = parse_definitions(data, path)
    harnesses = {name: Harness(name, definition, source) for name, definition in definitions.harnesses.items()}
    return HarnessSet(harnesses, definitions.default)
