"""Reading a report's page and its figures."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pieces = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def images(self):
        links = (link for link in self.links if link.startswith("data:image"))
        return [base64.b64decode(link.partition(",")[2]) for link in links]


def svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]
