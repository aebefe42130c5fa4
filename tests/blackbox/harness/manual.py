"""The code blocks of README.md and docs/, and a place in which they can run as printed."""

import json
import re
import shutil
from dataclasses import dataclass

from harness.issuer import SigningKey
from harness.nginx import write_config
from harness.service import make_certificate
from harness.system import ROOT, free_port

PAGES = [*ROOT.glob("README.md"), *ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"(?<![\w/.])/(?:etc|run|var)/[\w./-]+|(?<=: )\w+\.(?:pem|key)\b")


@dataclass
class Block:
    place: str
    language: str
    text: str
    section: str  # all that stands under the same heading
    output: str | None  # a `text` block that follows with no prose between


def output_after(fence):
    following = FENCE.match(fence.string, fence.end() + len("\n\n"))
    return following[3] if following and following[2] == "text" else None


def blocks_of(page):
    text = page.read_text()
    prose = FENCE.sub(lambda fence: " " * len(fence[0]), text)
    starts = [0, *(found.start() for found in re.finditer("^#", prose, re.MULTILINE)), len(text)]
    return [Block(f"{page.name}:{text.count(chr(10), 0, fence.start()) + 1}", fence[2],
                  re.sub(f"(?m)^{fence[1]}", "", fence[3]), text[start:end], output_after(fence))
            for start, end in zip(starts, starts[1:]) for fence in FENCE.finditer(text, start, end)]


def blocks_in(*languages):
    return [block for page in PAGES for block in blocks_of(page) if block.language in languages]


class StandIns:
    """Free ports, and files in `folder`, for those that a block names."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {}

    def port(self, printed):
        if printed not in self.ports:
            self.ports[printed] = free_port()
        return self.ports[printed]

    def with_ports(self, text):
        text = re.sub(r"\blisten (\d+)(?=[ ;])", r"listen 127.0.0.1:\1", text)
        return re.sub(r"\b(127\.0\.0\.1|localhost):(\d+)",
                      lambda found: f"{found[1]}:{self.port(int(found[2]))}", text)

    def file(self, printed):
        path = self.folder / printed.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".pem", ".crt", ".key"):
            if not (self.folder / "key.pem").exists():
                make_certificate(self.folder, "localhost")
            is_key = "key" in path.name
            shutil.copy(self.folder / ("key.pem" if is_key else "certificate.pem"), path)
        elif "jwks" in printed:
            path.write_text(json.dumps({"keys": [SigningKey("ES256", "stand-in").jwk]}))
        elif "secret" in printed or "token" in printed:
            path.write_text(f"stand-in-for-{path.name}\n")
        elif path.suffix:
            path.touch()
        return str(path)

    def with_files(self, text):
        return FILE.sub(lambda found: self.file(found[0]), text)

    def nginx_command(self, text):
        """Completes a whole config, a part of `http`, or one with parts of a server in it."""
        text = self.with_files(self.with_ports(text))
        text = re.sub(r"load_module \S+headgate_module.so;|events \{\s*\}", "", text)
        text = re.sub(r"(?ms)^http \{(.*)^\}", r"\1", text)
        in_server = re.compile(r"(?m)^location [^\n]*\}$|^location (?s:.*?)^\}|^headgate_limit .*")
        server = "\n".join(in_server.findall(text))
        http = in_server.sub("", text)
        for name in set(re.findall(r"proxy_pass http://([a-z][\w-]*)[;/]", text)):
            if f"upstream {name}" not in text:
                http += f"upstream {name} {{ server 127.0.0.1:{self.port(3000)}; }}\n"
        http += f"server {{ listen 127.0.0.1:{free_port()}; {server} }}"
        return write_config(self.folder, free_port(), http)
