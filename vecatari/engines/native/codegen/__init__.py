"""Generates LLVM IR from the semantics of the 6507's instructions.

`ir` builds the IR text, and `registers` and `memory_access` implement a `Cpu` with symbolic registers. `operations`
describes each operation on that `Cpu` once, and `opcodes` combines the operations with the addressing modes.

With an unknown program counter, the result is the `interpreter`, which runs any ROM. With a ROM's bytes as constants,
it is the `translator`'s code for that game, whose instructions `discovery` finds. `tia_writes` specializes that code's
writes to the TIA, and `regions` assembles it into functions.
"""
