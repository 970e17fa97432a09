"""What real Markdown renderers make of a text: GitHub's own, and markdown-it."""

from html.parser import HTMLParser
from urllib.parse import unquote

import cmarkgfm
from cmarkgfm.cmark import Options
from markdown_it import MarkdownIt

_RENDERERS = [
    lambda text: cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE),
    MarkdownIt("commonmark").render,
    MarkdownIt("gfm-like").render,
]


class Rendered(HTMLParser):
    """The addresses that any of the renderers would load or link, and the text that they show."""

    def __init__(self, markdown):
        super().__init__()
        self.loads, self.links, self.text = set(), set(), ""
        for render in _RENDERERS:
            self.feed(render(markdown))
            self.close()
            self.reset()

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            if (tag, name) == ("a", "href"):
                self.links.add(unquote(value or ""))
            elif name not in ("alt", "title", "class", "lang", "start", "type", "disabled"):
                self.loads.add(unquote(value or ""))

    def handle_data(self, data):
        self.text += data
