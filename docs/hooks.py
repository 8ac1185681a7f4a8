"""MkDocs hooks that give the site the repository's layout, and generate the reference.

The generated pages exist only in memory. They cover every name in the `__all__` of a top-level
module of ovig, and every command of the parser, so there is no list to keep up to date.
"""

import argparse
import html
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from griffe import Alias, Object
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import ovig
from ovig.cli.main import COMMANDS, build_parser

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = "docs/reference"
# A class whose docstring has this sentence shows only the methods that the docstring names.
ONLY_NAMED = "Members that are not named here are internal."
SECTIONS = "Estimators", "Functions", "Results", "Errors and warnings"


class Entry(NamedTuple):
    """One generated page of the reference."""

    section: str
    title: str
    path: str
    """Where the page is, relative to the reference's folder."""
    summary: str
    markdown: str


_entries: list[Entry] = []
_identifiers: dict[str, str] = {}
"""The full name of each public class and function, by each way in which a docstring may name it."""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Return the theme's files, the manual's files and the generated pages."""
    site = Files(file for file in files if file.src_dir != config.docs_dir)
    for path in _manual_files():
        site.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False))
    site.append(File.generated(config, config.extra["polyfills"][0], content=_search_shim(files)))

    _entries[:] = [*_python_entries(config), *_command_entries()]
    navigation = next(item["Reference"] for item in config.nav if "Reference" in item)
    for section, entries in _by_section().items():
        navigation.append({section: [{e.title: f"{REFERENCE}/{e.path}"} for e in entries]})
    for entry in _entries:
        site.append(File.generated(config, f"{REFERENCE}/{entry.path}", content=entry.markdown))
    return site


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Add tables of the generated pages to the reference's index."""
    if page.file.src_uri == f"{REFERENCE}/index.md":
        for section, entries in _by_section().items():
            markdown += f"\n\n## {section}\n\n| Name | Summary |\n|---|---|\n"
            markdown += "\n".join(f"| [`{e.title}`]({e.path}) | {e.summary} |" for e in entries)
    return markdown


def on_page_content(content: str, page: Page, **_: object) -> str:
    """In the Python reference, tidy the types, and link each public name in backticks."""

    def linked(match: re.Match[str]) -> str:
        name = _identifiers.get(match[1])
        return f'<autoref identifier="{name}">{match[0]}</autoref>' if name else match[0]

    if not page.file.src_uri.startswith((f"{REFERENCE}/class/", f"{REFERENCE}/function/")):
        return content
    # Griffe reads a docstring's types as Python, and so prints a subtraction, a tuple or a dict.
    content = content.replace("array - like", "array-like")
    content = re.sub(r"\(<code>\((.*)\)</code>", r"(<code>\1</code>", content)
    content = re.sub(r", default:\s*<code>\{\}</code>\s*", "", content)
    return re.sub(r"<code>([\w.]+)</code>", linked, content)


def _manual_files() -> list[Path]:
    """Return the README, what docs/ holds, and the repository's other files that those link to."""
    folder = ROOT / "docs"
    own = (path for path in folder.rglob("*") if path.suffix not in (".py", ".pyc"))
    found = {ROOT / "README.md", ROOT / "CHANGELOG.md", *own}
    for page in [path for path in found if path.suffix == ".md"]:
        links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
        found |= {(page.parent / link).resolve() for link in links}
    return sorted(path for path in found if path.is_relative_to(ROOT) and path.is_file())


def _search_shim(files: Files) -> str:
    """Return a script that lets the search work on a site that is opened from disk.

    A browser will not start a worker from a file: address, but it will start one from a string.
    """
    worker = next(file for file in files if re.search(r"workers/search.*\.js$", file.src_uri))
    return f"""if (location.protocol === "file:") window.Worker = class extends Worker {{
  constructor() {{ super(URL.createObjectURL(new Blob([{json.dumps(worker.content_string)}]))); }}
}};"""


def _by_section() -> dict[str, list[Entry]]:
    """Return the generated pages by section, starting with the sections of `ovig` itself."""
    sections: dict[str, list[Entry]] = {name: [] for name in SECTIONS}
    for entry in _entries:
        sections.setdefault(entry.section, []).append(entry)
    return sections


def _python_entries(config: MkDocsConfig) -> Iterator[Entry]:
    """Yield a page for each public name. The source is only parsed, so no extra is needed."""
    handler = config.plugins["mkdocstrings"].get_handler("python")
    package = handler.collect("ovig", handler.get_options({}))
    in_order = (module for _, module in sorted(package.modules.items()))
    modules = [module for module in in_order if module.exports and not module.is_init_module]
    # `ovig.__all__` is computed, so it has to be imported.
    names = [(module, name) for module in modules for name in map(str, module.exports)]
    elsewhere = {module[name].canonical_path for module, name in names}
    names += [(package, n) for n in ovig.__all__ if package[n].canonical_path not in elsewhere]
    for module, name in names:
        thing, path = module[name], f"{module.path}.{name}"
        _identifiers[path] = path
        markdown = f"::: {path}\n"
        if thing.is_class:
            _identifiers[name] = path
            thing.docstring.value = _with_shared_parameters(thing.docstring.value, package)
            # Users never construct a result, so its constructor is not shown.
            is_constructed = "\nParameters\n" in thing.docstring.value
            options = dict.fromkeys(("members", "inherited_members"), _members(thing))
            options["merge_init_into_class"] = is_constructed
            markdown += f"    options: {json.dumps(options)}\n"
        section = _section(thing) if module is package else module.path
        title = name if thing.is_class else path
        # Many file systems ignore case, so `Drift` and `drift` need folders of their own.
        yield Entry(section, title, f"{thing.kind.value}/{path}.md", _summary(thing), markdown)


def _with_shared_parameters(text: str, package: Object) -> str:
    """Return a docstring in which parameters that say "See `SomeClass`." are written out."""

    def written_out(match: re.Match[str]) -> str:
        source = _with_shared_parameters(package[match[2]].docstring.value, package)
        entries = (rf"^{name} : .*(\n    .*)+" for name in match[1].split(", "))
        return "\n".join(re.search(entry, source, re.MULTILINE)[0] for entry in entries)

    return re.sub(r"^([\w, ]+)\n    See `(\w+)`\.$", written_out, text, flags=re.MULTILINE)


def _section(thing: Object | Alias) -> str:
    """Return the one of the `SECTIONS` in which a name of `ovig` itself belongs."""
    estimators, functions, results, errors = SECTIONS
    if thing.canonical_path.startswith("ovig.errors."):
        return errors
    return functions if thing.is_function else estimators if "fit" in thing.all_members else results


def _summary(thing: Object | Alias) -> str:
    return thing.docstring.value.partition("\n")[0]


def _members(cls: Object | Alias) -> list[str]:
    """Return the methods and properties of a class, inherited ones too, that users may rely on."""
    text, shown = " ".join(cls.docstring.value.split()), []
    for name, member in sorted(cls.all_members.items()):
        if name.startswith("_") or member.canonical_path.startswith("ovig.errors.Problem."):
            continue
        if member.is_function:
            if ONLY_NAMED not in text or f"`{name}`" in text:
                shown.append(name)
        elif "property" in member.labels and "Attributes ---" not in text:
            shown.append(name)
    return shown


def _command_entries() -> Iterator[Entry]:
    """Yield a page for each command, with the text of its `--help`."""
    commands = next(it for it in build_parser()._actions if it.nargs == argparse.PARSER)
    for name, parser in commands.choices.items():
        parts = [f"# {parser.prog}"]
        for paragraph in parser.description.strip().split("\n\n"):
            if paragraph.startswith(" "):
                parts.append(f"```sh\n{re.sub('(?m)^ +', '', paragraph)}\n```")
            else:
                parts.append(_as_markdown(paragraph))
        parts.append(f"## Usage\n\n`{' '.join(parser.format_usage().split()[1:])}`")
        formatter = parser._get_formatter()
        for group in (group for group in parser._action_groups if group._group_actions):
            parts += [f"## {group.title.capitalize()}", _as_markdown(group.description or "")]
            for action in group._group_actions:
                about = _as_markdown(formatter._expand_help(action))
                parts.append(f"`{formatter._format_action_invocation(action)}`\n:   {about}")
        summary, markdown = COMMANDS[name], "\n\n".join(parts)
        yield Entry("Commands", parser.prog, f"command/{name}.md", summary, markdown)


def _as_markdown(text: str) -> str:
    """Return help text with its flags as code, and with no other character read as markup."""
    pieces = re.split(r"(`[^`]*`|(?<![\w-])--?[a-z][\w-]*)", " ".join(text.split()))
    pieces[::2] = [re.sub(r"([*_\[\]])", r"\\\1", html.escape(it, False)) for it in pieces[::2]]
    pieces[1::2] = [f"`{piece.strip('`')}`" for piece in pieces[1::2]]
    return "".join(pieces)
