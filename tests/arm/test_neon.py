"""Tests the machine code of the SIMD operations and the queues for Apple silicon, without running it."""

import pytest

from tests.arm.assembly import LANE_INSERTION, TABLE_LOOKUP, count_matches, list_external_branches, read_functions
from tests.arm.cross_compile import MACH_O_ARM64_HEADER, cross_compile


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("apple-m1")
    cross_compile("apple-m1", directory, "test-simd", "workers", "batch")
    return directory


def test_the_simd_operations_use_table_instructions_and_are_not_scalarized(output_directory):
    assert (output_directory / "test-simd.o").read_bytes().startswith(MACH_O_ARM64_HEADER)
    functions = read_functions(output_directory / "test-simd.s")
    assert count_matches(TABLE_LOOKUP, functions["vecatari_look_up_in_place"]) == 4
    assert count_matches(TABLE_LOOKUP, functions["vecatari_gather_in_place"]) == 4
    assert [name for name, instructions in functions.items() if count_matches(LANE_INSERTION, instructions)] == []


def test_a_call_of_memcpy_is_not_limited_in_range(output_directory):
    assert "_memcpy" in (output_directory / "test-simd.s").read_text()
    assert list_external_branches(output_directory / "test-simd.s") == []


def test_the_work_queue_pauses_and_reads_the_virtual_counter(output_directory):
    functions = read_functions(output_directory / "workers.s")
    (wait,) = (instructions for name, instructions in functions.items() if name.endswith("._wait_for_one_slice"))
    assert "isb" in wait
    assert "mrs x0, CNTVCT_EL0" in functions["vecatari_get_ticks"]


def test_the_result_queue_stores_with_release_and_loads_with_acquire_ordering(output_directory):
    functions = read_functions(output_directory / "batch.s")
    assert any(instruction.startswith(("stlr ", "stlur ")) for instruction in functions["vecatari_run_queued_step"])
    assert any(instruction.startswith("ldar ") for instruction in functions["vecatari_wait_for_rows"])
