"""policies/pages.yaml: the tools that a chat is narrowed to, for each page of a frontend."""

from collections.abc import Collection, Iterator, Mapping

from doorward.gateway.policy.files.folder import AGENTS
from doorward.gateway.policy.files.yaml_reader import Fault, Strict, parse_yaml, unknown_names

Pages = Mapping[str, frozenset[str]]


class _PagesFile(Strict):
    pages: dict[str, frozenset[str]]
    """The tools of each page. A chat that names its `page` is offered no others."""


def parse_pages(name: str, text: str, tools: Collection[str], in_agents_file: Pages) -> Pages:
    document = parse_yaml(name, text, _PagesFile)
    pages = document.value.pages
    faults = list(page_faults(pages, tools))
    for page in pages.keys() & in_agents_file.keys():
        faults.append((("pages", page), f"{AGENTS} has this page too: remove it there"))
    document.refuse(faults)
    return pages


def page_faults(pages: Pages, tools: Collection[str]) -> Iterator[Fault]:
    for page, names in pages.items():
        yield from unknown_names(("pages", page), "tool", sorted(names), tools)
