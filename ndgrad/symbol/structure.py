"""What a symbol is made of: its outputs, variables and attributes, and its file."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, Self

from ndgrad.core.disk import Path, replacing
from ndgrad.core.errors import InvalidIndexError, InvalidValueError, naming
from ndgrad.graph import Edge, Graph, Node, from_json, to_json
from ndgrad.graph.attributes import PLAIN_ANNOTATIONS, annotation_key
from ndgrad.graph.writing import written_attributes


def _listed_attributes(node: Node) -> dict[str, str]:
    texts = written_attributes(node)
    return texts | {key: texts[f"__{key}__"] for key in PLAIN_ANNOTATIONS if f"__{key}__" in texts}


class Structure:
    def __init__(self, outputs: Iterable[Edge]) -> None:
        self._outputs = tuple(outputs)

    @functools.cached_property
    def _graph(self) -> Graph:
        return Graph(self._outputs)

    @property
    def _node(self) -> Node | None:
        """The node that all outputs come from, if there is one."""
        nodes = {edge.node for edge in self._outputs}
        return nodes.pop() if len(nodes) == 1 else None

    @property
    def name(self) -> str | None:
        """The name of the variable or operator that gives the outputs; None for a group."""
        return None if (node := self._node) is None else node.name

    def __repr__(self) -> str:
        names = ", ".join(edge.node.name for edge in self._outputs)
        return f"<{type(self).__name__} {f'group [{names}]' if self.name is None else self.name}>"

    def __len__(self) -> int:
        return len(self._outputs)

    def __iter__(self) -> Iterator[Self]:
        return (type(self)([edge]) for edge in self._outputs)

    def _select(self, index: int | str | slice) -> Self:
        if isinstance(index, str):
            found = [edge for edge in self._outputs if edge.name == index]
            if len(found) != 1:
                names = [edge.name for edge in self._outputs]
                near = [] if found else difflib.get_close_matches(index, names)
                hint = f"; the closest are {', '.join(map(repr, near))}" if near else ""
                raise InvalidValueError(
                    f"the symbol has {len(found)} outputs named {index!r}{hint}"
                )
            return type(self)(found)
        try:
            chosen = self._outputs[index] if isinstance(index, slice) else [self._outputs[index]]
            chosen[0]
        except IndexError:
            raise InvalidIndexError(f"the symbol has {len(self)} outputs, not {index}") from None
        return type(self)(chosen)

    def list_outputs(self) -> list[str]:
        """The names of the outputs: a variable's own name, or one such as `fc1_output`."""
        return [edge.name for edge in self._outputs]

    def list_inputs(self) -> list[str]:
        """The names of all variables, in the order of their first use."""
        return list(self._graph.variables)

    def list_arguments(self) -> list[str]:
        """The names of the inputs and parameters: all variables but the auxiliary states.

        They come in the order of first use, which lists of shapes and arrays also follow.
        """
        return list(self._graph.arguments)

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update, such as BatchNorm's statistics."""
        return list(self._graph.auxiliary)

    def get_internals(self) -> Self:
        """A group of every variable and intermediate result. Index it by name to cut a network.

        Examples:
            >>> hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, name="fc1")
            >>> net = mx.sym.FullyConnected(hidden.relu(), num_hidden=2, name="fc2")
            >>> net.get_internals()["fc1_output"].list_arguments()
            ['data', 'fc1_weight', 'fc1_bias']
        """
        graph = self._graph
        nodes = (node for node in graph.nodes if node.op or graph.variables[node.name] is node)
        return type(self)(edge for node in nodes for edge in node.outputs)

    def get_children(self) -> Self | None:
        """A group of the inputs of the operators that give the outputs; None for a variable."""
        nodes = dict.fromkeys(edge.node for edge in self._outputs)
        inputs = [edge for node in nodes for edge in node.inputs]
        return type(self)(inputs) if inputs else None

    def attr(self, key: str) -> str | None:
        """One attribute of this variable or operator, as a string. It is None if there is none.

        Args:
            key: The attribute's name, such as "num_hidden" or "lr_mult". "op_name" gives the name
                of the operator. A group of several nodes has no attributes.
        """
        node = self._node
        return {"op_name": node.op_name, **_listed_attributes(node)}.get(key) if node else None

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes of this variable or operator, as a dict of strings.

        Args:
            recursive: Must be false. `attr_dict` lists those of the whole graph.
        """
        if recursive:
            raise DeprecationWarning("list_attr: use attr_dict in place of recursive=True")
        return _listed_attributes(self._outputs[0].node)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """A dict of attributes, as strings, under the name of each node that has any."""
        return {
            node.name: texts for node in self._graph.nodes if (texts := _listed_attributes(node))
        }

    def _set_attr(self, **kwargs: str) -> None:
        """Change annotations, or the name, in place. MXNet's programs use this."""
        if (node := self._node) is None or not all(isinstance(x, str) for x in kwargs.values()):
            raise InvalidValueError("_set_attr: needs a symbol that is no group, and strings")
        node.name = kwargs.pop("name", node.name)
        node.annotations.update({annotation_key(key): text for key, text in kwargs.items()})
        vars(self).pop("_graph", None)

    def debug_str(self) -> str:
        """A listing of the variables and operators, with their inputs and attributes."""
        lines = ["Symbol Outputs:"]
        lines += [f"\toutput[{i}]={n.name}({at})" for i, (n, at) in enumerate(self._outputs)]
        for node in self._graph.nodes:
            if node.op is None:
                lines.append(f"Variable:{node.name}")
                continue
            lines += ["-" * 20, f"Op:{node.op_name}, Name={node.name}", "Inputs:"]
            lines += [f"\targ[{i}]={n.name}({at})" for i, (n, at) in enumerate(node.inputs)]
            if texts := sorted(written_attributes(node).items()):
                lines += ["Attrs:", *(f"\t{key}={text}" for key, text in texts)]
        return "\n".join(lines) + "\n"

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph as the JSON text of a symbol file, which `sym.load_json` reads.

        Args:
            remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
        """

        def uncast(original: Node, node: Node) -> tuple[Edge, ...] | None:
            return node.inputs if node.op_name in ("amp_cast", "amp_multicast") else None

        graph = self._graph
        if remove_amp_cast and any(uncast(node, node) for node in graph.nodes):
            graph = graph.rewritten(uncast)
        with naming("tojson"):
            return to_json(graph)

    def save(self, fname: Path, remove_amp_cast: bool = True) -> None:
        """Write the graph to a JSON file, whole or not at all. `sym.load` reads it.

        The file holds no values. `model.save_checkpoint` writes both.

        Args:
            fname: The path, which by custom ends in `-symbol.json`.
            remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
        """
        text = self.tojson(remove_amp_cast)
        with replacing("save", fname) as stream:
            stream.write(text.encode())

    def __copy__(self) -> Self:
        return type(self)(self._graph.rewritten(lambda _, node: node.replace().outputs).outputs)

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": self.tojson(remove_amp_cast=False)}  # as MXNet pickles it

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._outputs = from_json(state["handle"]).outputs
