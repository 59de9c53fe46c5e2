"""OpenMP threads that each make a list of C calls.

LIBXSMM starts no threads: each of the caller's threads must call it. The loop that they run is
machine code, because no supported way fits. Python threads and ctypes callbacks would queue for the
GIL inside the timed call. A C extension needs a compiler, which a measuring node may lack. libgomp
passes a thread one argument, so it cannot call LIBXSMM's functions directly.
"""

import ctypes
import mmap
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from layermark.core.errors import Unavailable, Unsupported
from layermark.core.tensors import Array
from layermark.devices.native import load

# A call is a row of nine words: a function, seven arguments, and the place for its result.
_WORDS = 9

# Its argument is an array: omp_get_thread_num, then each thread's first row. A null function
# ends a thread's rows. The tests assemble the text, and compare.
LOOP = (
    ("f30f1efa", "endbr64"),
    ("53", "push rbx"),
    ("4889fb", "mov rbx, rdi"),
    ("ff13", "call [rbx]"),
    ("4898", "cdqe"),
    ("488b5cc308", "mov rbx, [rbx + 8 * rax + 8]"),
    ("48833b00", "next: cmp qword ptr [rbx], 0"),
    ("742e", "je done"),
    ("488b7b08", "mov rdi, [rbx + 8]"),
    ("488b7310", "mov rsi, [rbx + 16]"),
    ("488b5318", "mov rdx, [rbx + 24]"),
    ("488b4b20", "mov rcx, [rbx + 32]"),
    ("4c8b4328", "mov r8, [rbx + 40]"),
    ("4c8b4b30", "mov r9, [rbx + 48]"),
    ("ff7338", "push [rbx + 56]"),  # twice, to keep the stack aligned
    ("ff7338", "push [rbx + 56]"),
    ("ff13", "call [rbx]"),
    ("4883c410", "add rsp, 16"),
    ("48894340", "mov [rbx + 64], rax"),
    ("4883c348", "add rbx, 72"),
    ("ebcc", "jmp next"),
    ("5b", "done: pop rbx"),
    ("c3", "ret"),
)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def calls(function: int, *arguments: int | Array) -> Array:
    """Rows. Arguments that are arrays are broadcast, and give one call for each element."""
    columns = np.broadcast_arrays(function, *arguments)
    rows = np.zeros((columns[0].size, _WORDS), np.int64)
    for place, column in enumerate(columns):
        rows[:, place] = column.ravel()
    return rows


def _start_of(page: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(page))


def _executable(code: bytes) -> mmap.mmap:
    """A page that holds `code`. It stops being writable as it becomes executable."""
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    page.write(code)
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    if protect(_start_of(page), len(page), mmap.PROT_READ | mmap.PROT_EXEC):
        raise Unavailable(f"this system forbids generated code: {os.strerror(ctypes.get_errno())}")
    return page


class Team:
    def __init__(self, home: str) -> None:
        handle = load("gomp", "libgomp.so.1", "Install GNU OpenMP", [home])
        self.parallel = handle.GOMP_parallel
        self.parallel.restype = None
        self.thread_number = address_of(handle.omp_get_thread_num)
        self._size = address_of(handle.omp_get_num_threads)
        self.barrier = calls(address_of(handle.GOMP_barrier))
        self._code = _executable(bytes.fromhex("".join(code for code, _ in LOOP)))
        self.loop = ctypes.c_void_p(_start_of(self._code))

    def check_size(self, threads: int) -> None:
        """With one thread missing, the library's barriers would spin for ever."""
        region = Region(self, [calls(self._size)], threads)
        region.run()
        if (granted := region.result(0).value) != threads:
            raise Unsupported(f"OpenMP grants {granted} of {threads} threads; see OMP_THREAD_LIMIT")


class Region:
    """Steps with barriers between them. The threads share out the calls of each step, in order."""

    def __init__(self, team: Team, steps: Sequence[Array], threads: int) -> None:
        shares = [np.array_split(step, threads) for step in steps]
        self._lengths = [list(map(len, each)) for each in shares]
        self._lists = [
            np.concatenate([*(part for s in own for part in (team.barrier, s)), calls(0)])[1:]
            for own in zip(*shares, strict=True)
        ]
        firsts = (team.thread_number, *(rows.ctypes.data for rows in self._lists))
        argument = (ctypes.c_void_p * len(firsts))(*firsts)
        self.run = partial(team.parallel, team.loop, argument, threads, 0)

    def result(self, step: int, thread: int = 0) -> ctypes.c_uint:
        """A view of what the thread's first call of that step returned last."""
        row = sum(lengths[thread] + 1 for lengths in self._lengths[:step])
        return ctypes.c_uint.from_buffer(self._lists[thread][row, -1:].data)
