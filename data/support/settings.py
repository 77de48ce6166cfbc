"""Reading YAML settings into typed structs, refusing what is misspelt or ill-typed."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from data import limits
from data.errors import PipelineError, UsageError, nearest_hint

T = TypeVar("T")

_MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-3 for text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+0123456789."
)


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        # Aliases can expand a small file into billions of values.
        pending, budget = [node] if node else [], _MOST_VALUES
        while pending and (budget := budget - 1):
            if not isinstance(item := pending.pop(), yaml.ScalarNode):
                pairs = isinstance(item, yaml.MappingNode)
                pending += [n for pair in item.value for n in pair] if pairs else item.value
        if pending:
            raise UsageError(f"{where} holds more than {_MOST_VALUES:,} values. Shorten it.")
        return loader.construct_document(node) if node else None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{where} is not plain YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise PipelineError(f"{path}: no such file.")
    if path.stat().st_size > limits.CONFIG_BYTES:
        raise PipelineError(
            f"{path} is past the limit of {limits.CONFIG_BYTES >> 20} MiB for YAML."
        )
    content = parse_yaml(path.read_bytes(), str(path)) or {}
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold lines of the form 'name: value'.")
    return content


def convert(values: Any, schema: type[T], where: str) -> T:
    """Build a struct declared with `forbid_unknown_fields`, or say what is wrong."""
    try:
        return msgspec.convert(values, schema, strict=False)
    except msgspec.ValidationError as error:
        message, hint = str(error).replace("$.", "").replace("`", "'"), ""
        if unknown := re.search(r"unknown field '(.*?)'", message):
            hint = " " + nearest_hint(unknown[1], _names(msgspec.inspect.type_info(schema)))
        elif re.search("Invalid (enum )?value", message):
            field = message.rpartition(" at ")[2].strip("'").rpartition(".")[2].partition("[")[0]
            choices = _choices(msgspec.inspect.type_info(schema), field)
            hint = f" Choose from {', '.join(map(str, choices))}." if choices else ""
        raise UsageError(f"{where}: {message}.{hint}") from None


def _nested(info: Any) -> list[Any]:
    """A type's description, and those of all the types inside it."""
    inner = [field.type for field in getattr(info, "fields", ())] + list(getattr(info, "types", ()))
    inner += [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]
    return [info, *(found for part in inner for found in _nested(part))]


def _fields(info: Any) -> list[Any]:
    return [field for part in _nested(info) for field in getattr(part, "fields", ())]


def _names(info: Any) -> list[str]:
    return [field.encode_name for field in _fields(info)]


def _choices(info: Any, name: str) -> list[object]:
    parts = [part for f in _fields(info) if f.encode_name == name for part in _nested(f.type)]
    return list(dict.fromkeys(value for part in parts for value in getattr(part, "values", ())))
