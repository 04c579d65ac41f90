"""Compares the EnvPool adapter with the EnvPool of another interpreter, in short cases and through whole games.

Run it with `VECATARI_TRANSLATE=0 python -m tests.adapters.envpool_releases.sweep PYTHON`. EnvPool 1.2.5 and later run
without their assets if `ENVPOOL_ASSETS_PATH` is a directory whose `atari/roms` links to ale-py's ROMs.
"""

import argparse
import json
import subprocess
import sys

from tests.adapters.envpool_releases import cases, recorder


def describe_difference(actual, expected):
    """Returns the first difference between two recordings, or None."""
    for index, (actual_row, expected_row) in enumerate(zip(actual["rows"], expected["rows"], strict=False)):
        for key in sorted(actual_row.keys() | expected_row.keys()):
            if actual_row.get(key) != expected_row.get(key):
                return f"row {index}, {key}: expected {expected_row.get(key)}, found {actual_row.get(key)}"
    return None if actual == expected else f"expected {expected['events']}, found {actual['events']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter in which EnvPool is installed")
    parser.add_argument("--games", nargs="*", default=cases.SWEEP_GAMES, help="the default includes all tall games")
    parser.add_argument("--variants", nargs="+", choices=cases.VARIANTS, default=list(cases.VARIANTS))
    parser.add_argument("--steps", type=int, default=5000, help="the limit on the steps of a whole game")
    parser.add_argument("--write-digests", action="store_true", help="store EnvPool's results in the short cases")
    arguments = parser.parse_args()
    command = [arguments.python, "-I", recorder.__file__]
    version = subprocess.check_output([*command, "--version"], text=True).strip()
    quick_cases = cases.list_quick_cases(version)
    all_cases = quick_cases | cases.list_whole_game_cases(version, arguments.games, arguments.variants, arguments.steps)
    digests, failure_count = {}, 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        with process.stdin:
            json.dump(list(all_cases.values()), process.stdin)
        for (name, case), line in zip(all_cases.items(), process.stdout, strict=True):
            expected = json.loads(line)
            digests[name] = cases.compute_digest(expected)
            difference = describe_difference(cases.record_adapter(version, case), expected)
            failure_count += difference is not None
            print(f"{version}, {name}:", f"DIFFERENT: {difference}" if difference else expected["events"], flush=True)
    if arguments.write_digests:
        stored = json.loads(cases.DIGESTS_PATH.read_text()) | {version: {name: digests[name] for name in quick_cases}}
        cases.DIGESTS_PATH.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
    print(f"{failure_count} of {len(all_cases)} comparisons failed")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
