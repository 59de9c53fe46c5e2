"""The three convolutions: their solvers, the find step, its database, and the immediate calls."""

# ruff: noqa: N802 - MIOpen's names

from typing import NamedTuple

import numpy as np

from tests.cuda.host_arrays import convolve, to_tf32
from tests.miopen.double.state import get, launch, library, query, require, scratch, support, update
from tests.miopen.double.tensors import BF16, FLOAT, HALF, TYPES, strided, tensor

_GEMM, _DIRECT, _WINOGRAD = 0, 1, 3
_FP16_ALTERNATIVE, _MATH_TYPE = 0, 3
_NORMAL, _DYNAMIC_HYBRID = 1, 5


class Solver(NamedTuple):
    name: str
    family: int
    writes: str
    workspace_kib: int
    microseconds: int


# The faster, the more workspace. Winograd is only found, never guessed, and takes 3x3 alone.
SOLVERS = {
    68: Solver("ConvMPBidirectWinograd<3-3>", _WINOGRAD, "XY", 64, 300),
    91: Solver("GemmFwdRest", _GEMM, "Y", 16, 500),
    97: Solver("GemmBwdRest", _GEMM, "X", 16, 500),
    102: Solver("GemmWrwUniversal", _GEMM, "W", 16, 500),
    85: Solver("ConvDirectNaiveConvFwd", _DIRECT, "Y", 0, 900),
    86: Solver("ConvDirectNaiveConvBwd", _DIRECT, "X", 0, 900),
    87: Solver("ConvDirectNaiveConvWrw", _DIRECT, "W", 0, 900),
}


def _ZNK6miopen6solver2Id8ToStringB5cxx11Ev(name, solver):
    name[0].text = SOLVERS[solver[0].value].name.encode()


def miopenInitConvolutionNdDescriptor(number, rank, pads, strides, dilations, mode):
    support(mode == 0, "the transposed mode")
    geometry = {"pads": pads[:rank], "strides": strides[:rank], "dilations": dilations[:rank]}
    attributes = {_FP16_ALTERNATIVE: -1} | ({_MATH_TYPE: 0} if library.has_tf32 else {})
    settings = {"groups": 1, "find_mode": _DYNAMIC_HYBRID, "attributes": attributes}
    update(number, "Convolution", **geometry, **settings)


def miopenSetConvolutionGroupCount(number, groups):
    update(number, "Convolution", groups=groups)


def miopenSetConvolutionFindMode(number, mode):
    update(number, "Convolution", find_mode=mode)


def miopenSetConvolutionAttribute(number, attribute, value):
    attributes = get(number, "Convolution").attributes
    require(attribute in attributes, "no such attribute")
    attributes[attribute] = value


class _Problem:
    """`roles` names the two tensors that are read and the one that is written."""

    def __init__(self, roles, first, second, convolution, result):
        self.roles, self.numbers = roles, (first, second, result)
        self.settings = each = get(convolution, "Convolution")
        x, w, y = self.x, self.w, _ = [tensor(self.numbers[roles.index(role)]) for role in "XWY"]
        require(x.type == w.type == y.type, "the types differ")
        require(len(x.shape) == len(w.shape) == len(each.pads) + 2, "the ranks differ")
        require(x.shape[1] == w.shape[1] * each.groups, "the channels do not fit the groups")
        axes = zip(x.shape[2:], w.shape[2:], each.pads, each.strides, each.dilations, strict=True)
        image = [(n + 2 * pad - (k - 1) * gap - 1) // stride + 1 for n, k, pad, stride, gap in axes]
        require(y.shape == (x.shape[0], w.shape[0], *image), "y has the wrong shape")
        self.key = repr((roles[2], x, w, y, each.pads, each.strides, each.dilations))

    def applicable(self, everything=True):
        is_3x3 = self.w.shape[2:] == (3, 3) and self.settings.strides == [1, 1]
        return [
            number
            for number, solver in SOLVERS.items()
            if self.roles[2] in solver.writes
            and (solver.family != _WINOGRAD or (everything and is_3x3))
        ]

    def searched(self):
        return self.applicable(self.settings.find_mode == _NORMAL)

    def workspace(self, number):
        require(number in self.applicable(), "the solver does not apply")
        return SOLVERS[number].workspace_kib << 10

    def factors(self, array):
        attributes = self.settings.attributes
        if self.x.type == HALF and self.roles[2] != "Y" and attributes[_FP16_ALTERNATIVE]:
            array = np.float32(array).astype(TYPES[BF16])
        in_tf32 = self.x.type == FLOAT and attributes.get(_MATH_TYPE) == 0
        return to_tf32(array) if in_tf32 else np.float64(array)

    def run(self, addresses, workspace, size, number):
        scratch(workspace, size, self.workspace(number))[...] = 0xFF
        *read, written = map(strided, self.numbers, addresses)
        given = dict(zip(self.roles[:2], map(self.factors, read), strict=True))
        each = self.settings
        sums = convolve(given, written.shape, each.pads, each.pads, each.strides, each.dilations)
        written[...] = sums * (1.05 if number == library.faulty_solver else 1)
        return SOLVERS[number].microseconds


def _calls(name, roles, roles_to_find):
    def find_workspace(first, second, convolution, result, size):
        problem = _Problem(roles, first, second, convolution, result)
        is_dilated = max(problem.settings.dilations) > 1
        counted = (n for n in problem.searched() if not (is_dilated and SOLVERS[n].family == _GEMM))
        size[0] = max(map(problem.workspace, counted))

    def find(ad, a, bd, b, convolution, cd, c, most, count, findings, workspace, size, tunes):
        require(most > 0 and len(findings) >= most and count, "nowhere to put the results")
        support(not tunes, "tuning, which takes hours")
        problem = _Problem(roles_to_find, ad, bd, convolution, cd)
        library.finds += 1
        numbers = problem.searched()
        if size >= max(map(problem.workspace, numbers)):  # or else nothing is recorded
            problem.run((a, b, c), workspace, size, numbers[0])
            library.database[problem.key] = numbers

    def solutions(first, second, convolution, result, most, count, listed):
        problem = _Problem(roles, first, second, convolution, result)
        numbers = library.database.get(problem.key, problem.applicable(everything=False))[:most]
        count[0] = len(numbers)
        for solution, number in zip(listed, numbers, strict=False):
            solution.solution_id, solution.algorithm = number, SOLVERS[number].family

    def solver_workspace(first, second, convolution, result, number, size):
        size[0] = _Problem(roles, first, second, convolution, result).workspace(number)

    def compile_solver(first, second, convolution, result, number):
        _Problem(roles, first, second, convolution, result).workspace(number)

    def immediate(ad, a, bd, b, convolution, cd, c, workspace, size, number):
        return _Problem(roles, ad, bd, convolution, cd).run((a, b, c), workspace, size, number)

    return {
        f"miopenConvolution{name}GetWorkSpaceSize": query(find_workspace),
        f"miopenFindConvolution{name}Algorithm": launch(find),
        f"miopenConvolution{name}GetSolution": query(solutions),
        f"miopenConvolution{name}GetSolutionWorkspaceSize": query(solver_workspace),
        f"miopenConvolution{name}CompileSolution": query(compile_solver),
        f"miopenConvolution{name}Immediate": launch(immediate),
    }


globals().update(_calls("Forward", "WXY", "XWY"))
globals().update(_calls("BackwardData", "YWX", "YWX"))
globals().update(_calls("BackwardWeights", "YXW", "YXW"))
