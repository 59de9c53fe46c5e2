"""Whether some nodes of a graph compute a formula, in whichever order they add and multiply."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache
from typing import NamedTuple

import onnx

from layermark.workloads.readers.onnx_nodes.node import OnnxNode
from layermark.workloads.readers.onnx_shapes import MEASURES, Tensors

_ROUNDING = 4e-3  # of a constant that is kept in bf16
_OUTSIDE = -1  # the reader of the graph's outputs


class Match(NamedTuple):
    names: Mapping[str, str]  # the tensor behind each variable of the formula
    nodes: frozenset[int]  # positions in the graph

    def with_nodes(self, *positions: int) -> "Match":
        return self._replace(nodes=self.nodes.union(positions))


class Fused(NamedTuple):
    nodes: Set[int]
    proto: onnx.NodeProto  # which takes their place, and has no outputs yet


class _Factor(NamedTuple):
    tensor: str
    is_divisor: bool = False


class OnnxGraph:
    def __init__(self, protos: Sequence[onnx.NodeProto], tensors: Tensors) -> None:
        self.nodes = [OnnxNode(node, tensors) for node in protos]
        self._tensors, self.number = tensors, cache(self._number)
        self.writers: dict[str, int] = {}
        self.readers: dict[str, set[int]] = defaultdict(set)
        self._originals: dict[str, str] = {}  # of casts to the type that a tensor has already
        for at, node in enumerate(self.nodes):
            inputs, outputs = self.inputs(at), node.proto.output
            types = set(map(tensors.element_type, (*inputs, *outputs)))
            if node.operator == "Cast" and len(inputs) == len(outputs) == len(types) == 1:
                self._originals[outputs[0]] = inputs[0]
                continue
            for name in inputs if node.operator not in MEASURES else ():
                self.readers[name].add(at)
            self.writers |= dict.fromkeys(outputs[:1], at)
        for output in tensors.outputs:
            self.readers[self._originals.get(output, output)].add(_OUTSIDE)

    def matches(self, formula: str, last: int) -> Iterator[Match]:
        """Those that end in this node."""
        for result in self.nodes[last].proto.output[:1]:
            yield from self._match(_parsed(formula), _Factor(result), Match({}, frozenset()))

    def is_closed(self, nodes: Set[int], last: int) -> bool:
        """Whether other nodes read only the result of the last of these."""
        inner = (self.nodes[at].proto.output for at in nodes - {last})
        return all(self.readers[name] <= nodes for each in inner for name in each)

    def _number(self, name: str) -> float | None:
        value = self._tensors.value(name)
        is_number = value is not None and value.size == 1 and value.dtype.kind in "fiV"
        return float(value.item()) if is_number else None

    def untransposed(self, tensor: str) -> tuple[str, set[int]]:
        """What a product reads, if it takes over the swap of this operand's last two axes."""
        at = self.writers.get(tensor)
        if at is not None and self.nodes[at].operator == "Transpose":
            axes = list(range(len(self.nodes[at].shape(0))))
            is_swap = self.nodes[at].get("perm", axes[::-1]) == axes[:-2] + axes[:-3:-1]
            if is_swap and len(self.readers[tensor]) == 1 and tensor in self._tensors.computed:
                return self.inputs(at)[0], {at}
        return tensor, set()

    def inputs(self, at: int) -> list[str]:
        return [self._originals.get(name, name) for name in self.nodes[at].proto.input]

    def _match(self, term: ast.expr, factor: _Factor, match: Match) -> Iterator[Match]:
        tensor, is_divisor = factor
        at = self.writers.get(tensor)
        operator, inputs = ("", []) if at is None else (self.nodes[at].operator, self.inputs(at))
        match term:
            case ast.Constant(int() | float() as wanted):
                found = self.number(tensor) or math.nan
                if math.isclose(1 / found if is_divisor else found, wanted, rel_tol=_ROUNDING):
                    yield match
            case ast.Call(ast.Name("Inverse"), [divisor]) if is_divisor:
                yield from self._match(divisor, _Factor(tensor), match)
            case _ if is_divisor:
                return
            case ast.Name(variable):
                if match.names.get(variable, tensor) == tensor:
                    yield match._replace(names={**match.names, variable: tensor})
            case ast.Call(ast.Name(name), arguments) if name == operator and at is not None:
                factors = list(map(_Factor, inputs[: len(arguments)]))
                yield from self._match_all(arguments, factors, match.with_nodes(at))
            case ast.BinOp(left, ast.Add(), right) if operator == "Add" and at is not None:
                addends = list(map(_Factor, inputs[:2]))
                yield from self._match_any_order([left, right], addends, match.with_nodes(at))
            case ast.BinOp(_, ast.Mult(), _):
                # A variable matches anything, so the other terms rule out most orders first.
                terms = sorted(_terms(term), key=lambda each: isinstance(each, ast.Name))
                for factors, nodes in self._factorings(factor, len(terms)):
                    yield from self._match_any_order(terms, factors, match.with_nodes(*nodes))

    def _match_any_order(
        self, terms: Sequence[ast.expr], factors: Sequence[_Factor], match: Match
    ) -> Iterator[Match]:
        if not terms:
            yield match
        for at, factor in enumerate(factors if terms else ()):
            for found in self._match(terms[0], factor, match):
                rest = [*factors[:at], *factors[at + 1 :]]
                yield from self._match_any_order(terms[1:], rest, found)

    def _match_all(
        self, terms: Sequence[ast.expr], factors: Sequence[_Factor], match: Match
    ) -> Iterator[Match]:
        if terms and factors:
            for found in self._match(terms[0], factors[0], match):
                yield from self._match_all(terms[1:], factors[1:], found)
        elif not terms:
            yield match

    def _factorings(self, whole: _Factor, count: int) -> Iterator[tuple[list[_Factor], list[int]]]:
        """Each way to see it as a product of so many factors, with the nodes that multiply them."""
        if count == 1:
            yield [whole], []
        if whole.is_divisor or (at := self.writers.get(whole.tensor)) is None:
            return
        operator, inputs = self.nodes[at].operator, self.inputs(at)
        if (operator, len(inputs), count) == ("Reciprocal", 1, 1):
            yield [_Factor(inputs[0], True)], [at]
        if operator in ("Mul", "Div") and len(inputs) == 2:
            left, right = _Factor(inputs[0]), _Factor(inputs[1], operator == "Div")
            if operator == "Div" and count == 1 == self.number(left.tensor):
                yield [right], [at]
            for share in range(1, count):
                for first, some in self._factorings(left, share):
                    for second, others in self._factorings(right, count - share):
                        yield first + second, [at, *some, *others]


@cache
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


def _terms(product: ast.expr) -> list[ast.expr]:
    if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult):
        return _terms(product.left) + _terms(product.right)
    return [product]
