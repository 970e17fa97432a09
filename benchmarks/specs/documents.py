"""Reads an OpenAPI or Swagger document with none of the gateway's code."""

import json

import yaml

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


def load(path):
    with path.open(encoding="utf-8-sig") as file:
        if path.suffix == ".json":
            return json.load(file)
        # JSON has only text keys and no dates, which YAML's loader would keep.
        return json.loads(json.dumps(yaml.load(file, yaml.CSafeLoader), default=str))


def operations(document):
    """The method and the path of each operation."""
    return {
        (method.upper(), path)
        for path, item in document["paths"].items()
        for method in _METHODS
        if method in item
    }


def every_nth_path(document, step):
    """The same document with fewer paths."""
    paths = list(document["paths"].items())[::step]
    return document | {"paths": dict(paths)}
