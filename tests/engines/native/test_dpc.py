"""Seeded programs access the DPC's registers on both engines. Each read is stored in RAM, which is compared."""

import itertools

import pytest

from tests.support.assembler import ITERATION_COUNTER, ORIGIN, Assembler
from vecatari.hardware.cartridges import DPC_READS_END, DPC_WRITES_END, Cartridge
from vecatari.hardware.tia_registers import WSYNC

pytestmark = pytest.mark.usefixtures("cpu")

RESULTS = range(0x90, 0xF0)
RANDOM, LEVEL, GRAPHICS, MASKED_GRAPHICS, FLAG = 0x00, 0x04, 0x08, 0x10, 0x38
TOP, BOTTOM, LOW_BYTE, HIGH_BITS = 0x40, 0x48, 0x50, 0x58
MUSIC_MODE = 0x10
HOTSPOTS = (0xFF8, 0xFF9)
GRAPHICS_SIZE = 2048
BLOCK_RESERVE = 200  # An upper bound on the bytes of one generated block and the end of the program.


class DpcAssembler(Assembler):
    """Generates an image with the same program in both banks, placed above the registers, and random graphics."""

    def __init__(self, seed):
        super().__init__(seed)
        self.code[:0] = bytes(DPC_WRITES_END)
        self._nop_sled_end += DPC_WRITES_END
        self.break_handler += DPC_WRITES_END
        self._result_addresses = itertools.cycle(RESULTS)
        self.mark_entry_point()

    def emit_read(self, offset):
        address = next(self._result_addresses)
        self("LDA a", ORIGIN + offset)
        self("STA z", address)
        if address == RESULTS[-1]:
            self.emit_frame_end()  # RAM is compared before the next read overwrites a result.

    def emit_write(self, offset, value, varying_bits=0):
        """The `varying_bits` of `value` are XORed with the iteration count, so that iterations differ."""
        self("LDA z", ITERATION_COUNTER)
        self("AND #", varying_bits)
        self("EOR #", value)
        self("STA a", ORIGIN + offset)

    def emit_random_delay(self):
        """From two cycles, a fraction of an oscillator tick, to more ticks than the longest period."""
        if self.sample_bool(0.7):
            self.emit_delay(self.rng.randrange(2, 90))
            return
        self("LDX #", self.rng.choice((1, 2, 3, 7, 20, 130)))
        loop_start = self.current_address
        self("STA z", WSYNC)
        self("DEX")
        self.emit_backward_branch("BNE", loop_start)

    def build_dpc_image(self):
        self.emit_frame_end()
        return self.build_image() * 2 + self.rng.randbytes(GRAPHICS_SIZE)


def build_register_program(seed):
    """Accesses every register in a random order, with reads of the write ports and writes to the read ports."""
    asm = DpcAssembler(seed)
    accesses = [(offset, offset >= DPC_READS_END) for offset in range(DPC_WRITES_END)]
    accesses += [(offset, False) for offset in range(DPC_READS_END)] * 2
    accesses += [(offset, offset < DPC_READS_END) for offset in asm.rng.sample(range(DPC_WRITES_END), 16)]
    accesses += itertools.product((DPC_WRITES_END, 0x800, 0xFBF, 0xFC0, *HOTSPOTS), (False, True))
    asm.rng.shuffle(accesses)
    for offset, is_write in accesses:
        if is_write:
            asm.emit_write(offset, asm.sample_byte(), asm.rng.choice((0, 0x17, 0xFF)))
        else:
            asm.emit_read(offset)
        if asm.sample_bool(0.15):
            asm.emit_random_delay()
    return asm.build_dpc_image()


def build_window_program(seed):
    """Counts each fetcher through its top and bottom, which may be equal, and through borrows from the high bits."""
    asm = DpcAssembler(seed)
    for fetcher in itertools.cycle(range(8)):
        if asm.free_bytes < BLOCK_RESERVE:
            break
        base = asm.rng.choice((0, 0, asm.sample_byte() & 0xF8))
        for register in asm.rng.sample((TOP, BOTTOM, LOW_BYTE), 3):
            asm.emit_write(register + fetcher, base + asm.rng.randrange(8), asm.rng.choice((1, 3, 7)))
        asm.emit_write(HIGH_BITS + fetcher, asm.sample_byte(), 0x17)
        for _ in range(12):
            asm.emit_read(asm.rng.choice((RANDOM, GRAPHICS, MASKED_GRAPHICS, FLAG, FLAG)) + fetcher)
    return asm.build_dpc_image()


def build_music_program(seed):
    """Reads the level and the voices' counters and flags after varied delays, while writes reconfigure the voices."""
    asm = DpcAssembler(seed)
    while asm.free_bytes >= BLOCK_RESERVE:
        fetcher = asm.rng.randrange(4, 8)
        if asm.sample_bool(0.3):
            asm.emit_write(HIGH_BITS + fetcher, asm.sample_byte() | MUSIC_MODE * asm.sample_bool(0.8), 7)
        for register in asm.rng.sample((TOP, BOTTOM, LOW_BYTE), asm.rng.randrange(3)):
            asm.emit_write(
                register + fetcher, asm.rng.choice((0, 1, 4, 9, asm.sample_byte())), asm.rng.choice((0, 3, 7))
            )
        for _ in range(3):
            asm.emit_random_delay()
            asm.emit_read(LEVEL + asm.rng.randrange(4))
            asm.emit_read(asm.rng.choice((GRAPHICS, FLAG)) + asm.rng.randrange(5, 8))
    return asm.build_dpc_image()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("build_program", [build_register_program, build_window_program, build_music_program])
def test_reads_match_ale(make_engine_pair, build_program, seed):
    pair = make_engine_pair(build_program(seed), Cartridge.DPC)
    iteration_counts = set()
    for _ in range(2):
        for _ in range(150):
            pair.act(0)
            iteration_counts.add(pair.ram[ITERATION_COUNTER - 0x80])
        pair.reset()
    assert len(iteration_counts) > 16
