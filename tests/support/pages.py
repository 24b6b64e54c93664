"""Reads a report as a browser would."""

import json
from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts, self.tables = [], [], {}
        self._heading = self._open = None
        self.source = Path(path).read_text()
        # The scripts at the end are megabytes long. The first holds the explorer's data.
        markup, _, scripts = self.source.partition('<script type="application/json" id="data">')
        self.script = scripts.partition("</script>")[0]
        self.markup, self.data = markup, json.loads(self.script)
        self.feed(markup)
        self.tags = [tag for tag, _ in self.elements]
        self.attributes = {name for _, attributes in self.elements for name in attributes}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tr":
            self.tables.setdefault(self._heading, []).append([])
        elif tag in ("td", "th"):
            self.tables[self._heading][-1].append([])
        self._open = tag if tag in ("h2", "td", "th") else self._open

    def handle_endtag(self, tag):
        self._open = None if tag == self._open else self._open

    def handle_data(self, text):
        self.texts.append(text)
        if self._open == "h2":
            self._heading = text
        elif self._open and text.strip(" ·"):
            self.tables[self._heading][-1][-1].append(text.strip())

    def column(self, heading, head):
        """The texts in each cell of a table's column."""
        heads, *rows = self.tables[heading]
        return [row[heads.index([head])] for row in rows]

    def figure(self, name):
        return self.texts[self.texts.index(name) + 1]
