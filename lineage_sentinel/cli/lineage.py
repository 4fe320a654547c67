"""The `lineage` command."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from lineage_sentinel.cli.options import FORMAT, Named
from lineage_sentinel.cli.output import Lines, heading, mermaid_label, one_line, table, text
from lineage_sentinel.cli.session import Session, emit, working
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.time import show_json_time, show_json_window

if TYPE_CHECKING:
    from rich.text import Text
    from rich.tree import Tree

    from lineage_sentinel.model.names import NameJson
    from lineage_sentinel.queries.lineage import EdgeJson, GraphJson, LineageJson, ReaderJson

_Node = tuple[str, str]  # a namespace and a name
_End = Literal["from", "to"]


def lineage(
    session: Session,
    named: Named,
    column: Annotated[str | None, Option(metavar="NAME", help="Follow one column.")] = None,
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="How many datasets away to go.")
    ] = None,
    format_: Annotated[Literal["text", "mermaid"], FORMAT] = "text",
) -> None:
    """Draw what a dataset is built from, and what is built from it.

    Example: lineage-sentinel lineage shop.public.payments --depth 2
    """
    from lineage_sentinel.queries import lineage as asking

    if column is not None and depth is not None:
        raise UsageError("--column follows a column all the way: leave --depth out")
    with working("Reading the store"), session.view() as view:
        found = view.dataset(*named)
        document: GraphJson
        if column is None:
            document = whole = asking.lineage(view, found, depth)
            lines, readers = _render_dataset(whole, view.zone), whole["consumers"]
        else:
            document = asking.column_lineage(view, found, column)
            lines, readers = _render_column(document), []
    if format_ == "mermaid" and not session.as_json:
        emit(_flowchart(document, readers))
    else:
        session.show(document, lines)


def _render_dataset(result: "LineageJson", zone: tzinfo) -> Lines:
    namespace, name = _node(result["dataset"])
    facts = filter(None, (namespace, result["shape"], result["tier"], result["owner"]))
    dropped = ", dropped" if result["dropped"] else ""
    yield one_line(name, "bold") + text(f"  {', '.join(facts)}{dropped}", "dim")
    for other in result["also_called"]:
        yield text(f"also called {other['name']} in {other['namespace']}", "dim")
    yield _tree("Upstream", result, "to", "from")
    yield _tree("Downstream", result, "from", "to", result["consumers"])
    if result["writes"]:
        yield heading("Latest writes")
        yield table(("When", "Window", "Mode", "Job"), _writes(result, zone))


def _writes(result: "LineageJson", zone: tzinfo) -> Iterator[tuple[str, ...]]:
    for write in result["writes"]:
        mode = write["mode"] + (" (assumed)" if write["mode_assumed"] else "")
        job = write["job"]["name"] if write["job"] else "none: implied by a test or measurement"
        window = show_json_window(write["window"], zone) if write["window"] else "unknown window"
        yield show_json_time(write["at"], zone), window, mode, job


def _render_column(result: "GraphJson") -> Lines:
    namespace, name = _node(result["dataset"])
    yield one_line(name, "bold") + text(f"  {namespace}", "dim")
    yield _tree("Upstream", result, "to", "from")
    yield _tree("Downstream", result, "from", "to")


def _flowchart(result: "GraphJson", readers: list["ReaderJson"]) -> str:
    nodes = map(_node, (result["dataset"], *result["upstream"], *result["downstream"]))
    ids = {node: f"d{index}" for index, node in enumerate(dict.fromkeys(nodes))}
    names = Namesakes(Name(*node) for node in ids)
    lines = [f"{key}[{mermaid_label(names.shown(Name(*node)))}]" for node, key in ids.items()]
    for edge in result["edges"]:
        lines.append(f"{ids[_node(edge['from'])]} --> {ids[_node(edge['to'])]}")
    consumers: dict[str, str] = {}
    for consumer in readers:
        key = consumers.setdefault(consumer["name"], f"c{len(consumers)}")
        label = mermaid_label(_reader(consumer))
        lines.append(f"{ids[_node(consumer['reads'])]} --> {key}([{label}])")
    return "\n    ".join(["flowchart LR", *lines, "style d0 stroke-width:3px"])


def _tree(
    title: str, result: "GraphJson", near: _End, far: _End, readers: Iterable["ReaderJson"] = ()
) -> "Tree":
    """Each dataset is unfolded once, where it is nearest."""
    from rich.tree import Tree

    onward: dict[_Node, list[EdgeJson]] = {}
    for edge in result["edges"]:
        onward.setdefault(_node(edge[near]), []).append(edge)
    top, root = _node(result["dataset"]), Tree(heading(title))
    branches = [(top, root)]
    shown = {top}
    for node, branch in branches:
        for edge in onward.get(node, ()):
            other = _node(edge[far])
            twig = branch.add(_line(other, edge, top, again=other in shown and other in onward))
            if other not in shown:
                shown.add(other)
                branches.append((other, twig))
        for consumer in readers:
            if _node(consumer["reads"]) == node:
                branch.add(text(f"read by {_reader(consumer)}", "cyan"))
    if not root.children:
        root.add(text("nothing known", "dim"))
    return root


def _line(node: _Node, edge: "EdgeJson", top: _Node, *, again: bool) -> "Text":
    job = writer["name"] if (writer := edge.get("job")) else None
    # Most jobs are named after their table, and saying so again would double each line.
    is_namesake = job and job.rpartition(".")[2] == edge["to"]["name"].rpartition(".")[2]
    notes = [
        f"in {node[0]}" if node[0] != top[0] else "",
        f"via {job}" if job and not is_namesake else "",
        "(unfolded elsewhere)" if again else "",
    ]
    return one_line(node[1]) + one_line(f"  {' '.join(filter(None, notes))}", "dim")


def _reader(consumer: "ReaderJson") -> str:
    return f"{consumer['name']} ({consumer['tier']})"


def _node(name: "NameJson") -> _Node:
    column = f".{name.get('column')}" if "column" in name else ""
    return name["namespace"], name["name"] + column
