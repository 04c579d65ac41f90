"""Tests the benchmark's statistics, workers and suites, and that its targets do equal work. No test asserts a time."""

import contextlib
import importlib.util
import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import ale_py
import cv2
import numpy as np
import pytest
from PIL import Image

import vecatari
from bench import chart, interface_calls
from bench.cli import main
from bench.jobs import compare_jobs
from bench.suites import preprocessing, presets, scaling
from vecatari.benchmark import throughput, timing
from vecatari.benchmark.random_play import generate_random_actions
from vecatari.benchmark.results import BenchmarkResults, summarize_table
from vecatari.benchmark.runner import resolve_settings
from vecatari.benchmark.standalone.probes import measure_startup_seconds
from vecatari.benchmark.standalone.targets import BenchmarkTarget, create_envs
from vecatari.benchmark.suite import Settings
from vecatari.benchmark.timing import Comparison, Ratio, Schedule
from vecatari.benchmark.workers import Worker, WorkerError, call_in_new_worker
from vecatari.games import GAMES, STANDARD_57
from vecatari.games.roms import get_rom_path
from vecatari.hardware.palette import get_palette

SHORT_SCHEDULE_ARGUMENTS = ["--seconds", "0.01", "--warmup", "0", "--rounds", "2", "--warm-steps", "2"]


@pytest.fixture
def run_bench(tmp_path):
    """A function that runs bench/run.py, checks the exit status, and returns the tables in the JSON output."""

    def run_command(*argv, exit_status=0):
        json_path = tmp_path / "my results é.json"
        assert main([*SHORT_SCHEDULE_ARGUMENTS, "--json", str(json_path), *map(str, argv)]) == exit_status
        return json.loads(json_path.read_text())["tables"] if json_path.exists() else None

    return run_command


def open_envs(*arguments, preset=None, **fields):
    target = BenchmarkTarget(*arguments, **fields)
    return contextlib.closing(create_envs(presets.select_preset(target, preset) if preset else target))


def test_jobs_run_for_equal_durations_in_alternating_order(monkeypatch):
    now, calls = [0.0], []
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])

    def create_job(name, duration):
        def run_job():
            now[0] += duration
            calls.append(name)
            return 8

        return run_job

    result = compare_jobs(
        {"a": create_job("a", 1), "b": create_job("b", 4)}, ["a"], Schedule(seconds=48, warmup=8, rounds=3)
    )
    assert result.samples == {"a": [8, 8, 8], "b": [2, 2, 2]}
    assert result.notes["warmup_units"] == {"a": 32, "b": 8}
    a, b = "a" * 9, "b" * 3  # Each timed run begins with a call that is not timed.
    assert "".join(calls) == "a" * 5 + "b" * 2 + a + b + b + a + a + b


def test_ratios_are_computed_per_round_against_the_best_baseline():
    samples = {"subject": [40, 90, 20], "other subject": [99, 99, 99], "slow": [1, 50, 2], "fast": [10, 30, 4]}
    assert Comparison(samples, ["subject", "other subject"]).compute_ratios()["subject"] == Ratio("fast", 4, 3, 5)
    costs = Comparison({"subject": [2], "slow": [30], "fast": [10]}, ["subject"], "s", lower_is_better=True)
    assert costs.compute_ratios() == {"subject": Ratio("fast", 5, 5, 5)}
    assert Comparison({"subject": [1]}, ["subject"]).compute_ratios() == {}


def create_all_games_table():
    return {
        game: Comparison({"subject": [4 if game in STANDARD_57 else 2], "peer": [1]}, ["subject"]) for game in GAMES
    }


def test_standard_games_get_a_separate_summary():
    overall, standard = summarize_table(create_all_games_table()).values()
    assert (overall.rows, overall.minimum, overall.minimum_at) == (len(GAMES), 2, "adventure")
    assert overall.geometric_mean == pytest.approx(2 ** ((57 + len(GAMES)) / len(GAMES)))
    assert (standard.rows, standard.geometric_mean, standard.minimum) == (57, pytest.approx(4), 4)


def test_chart_labels_every_game_without_overlap(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(chart.Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    chart.save_chart(BenchmarkResults(tables={"speed": create_all_games_table()}), tmp_path / "chart.png")
    figures[0].draw_without_rendering()
    labels = [label for axes in figures[0].axes for label in axes.get_yticklabels()]
    assert Counter(label.get_text() for label in labels) == Counter(list(GAMES))
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_command_line_overrides_suite_defaults():
    settings = resolve_settings(scaling.DEFAULTS, {"envs": None, "rounds": 2, "peers": [], "warm_steps": 0})
    assert (settings.envs, settings.peers, settings.warm_steps) == ((64, 1024, 10_240), [], 0)
    assert (settings.schedule.rounds, settings.schedule.seconds) == (2, 6)


@pytest.mark.parametrize("library", ["vecatari", "envpool", "ale-py", "gymnasium-sync"])
def test_targets_use_equal_episode_and_reward_settings(library):
    if library == "envpool":
        pytest.importorskip("envpool")
    with open_envs(library, "breakout", 1, 1, seed=0) as envs:
        steps = [envs.step(np.zeros(1, np.int32)) for _ in range(60)]
    assert steps[-1][0].shape == (1, 4, 84, 84)
    assert steps[-1][4]["lives"][0] == 5, "FIRE at the reset would have served the ball"

    with open_envs(library, "space_invaders", 1, 1, seed=0) as envs:
        actions, steps = generate_random_actions(1, envs.single_action_space.n), []
        while not (steps and steps[-1][2][0]):
            steps.append(envs.step(next(actions)))
    assert max(step[1][0] for step in steps) >= 5, "rewards are not clipped"
    assert steps[-1][4]["lives"][0] == 0, "a lost life does not end the episode"


@pytest.mark.parametrize("preset", ["gymnasium", "raw", "sb3", "cleanrl", "skimage", "ray", "universe", "a3c"])
def test_reference_stack_observations_match_the_preset(preset):
    if preset in ("sb3", "cleanrl"):
        pytest.importorskip("stable_baselines3")
    # ale-py's own env has no no-op starts, and the last four presets add them.
    options = {} if preset in ("gymnasium", "sb3", "cleanrl") else {"noop_max": 0}
    with (
        open_envs("vecatari", "seaquest", 1, 1, options, preset=preset, seed=3) as actual_envs,
        open_envs("gymnasium-sync", "seaquest", 1, 1, preset=preset, seed=3) as reference_envs,
    ):
        actions = generate_random_actions(1, 18)
        for action in (next(actions) for _ in range(20)):
            actual, expected = actual_envs.step(action)[0], reference_envs.step(action)[0]
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            tolerance = {"skimage": 1, "ray": 1 / 128, "universe": 1 / 255, "a3c": 1 / 255}.get(preset, 0)
            assert np.abs(actual.astype(float) - expected).max() <= tolerance * 1.001


def test_timed_pipeline_matches_opencv():
    pipeline, expected = preprocessing.Pipeline("seaquest"), []
    for frames in preprocessing.record_steps("seaquest", 30, 12):
        pipeline.load_frames(frames)
        pipeline.update_observation()
        pooled = get_palette(False)[:, 3][frames[-2:]].max(axis=0)
        expected.append(cv2.resize(pooled, (84, 84), interpolation=cv2.INTER_AREA))
    assert not np.array_equal(expected[-1], expected[-2])
    np.testing.assert_array_equal(pipeline.observation, expected[-4:])


def test_resume_keeps_saved_rows_and_rejects_changed_settings(run_bench, tmp_path, capsys):
    argv = ["--suite", "speed", "--envs", 1, "--engines", "ale", "--peers", "ale-py"]
    first_row = run_bench("Pong", *argv)["speed: 1 env, 1 thread"]["rows"]["pong"]
    assert {name: len(rates) for name, rates in first_row["samples"].items()} == {"vecatari-ale": 2, "ale-py": 2}
    assert first_row["notes"]["engines"] == {"vecatari-ale": "ale"}
    assert f"{first_row['ratios']['vecatari-ale']['median']:.2f}x" in capsys.readouterr().out

    table = run_bench("Pong", "Boxing", *argv, "--resume", "--chart", tmp_path / "chart.png")["speed: 1 env, 1 thread"]
    assert table["rows"]["pong"] == first_row
    assert table["summary"]["vecatari-ale"]["rows"] == 2
    assert Image.open(tmp_path / "chart.png").width > 1000

    for extra_arguments, expected_message in (([], "pass --resume"), (["--resume", "--rounds", 3], "was run with")):
        assert run_bench("Pong", *argv, *extra_arguments, exit_status=1) == {"speed: 1 env, 1 thread": table}
        assert expected_message in capsys.readouterr().err


def test_baseline_that_fails_to_start_is_reported_and_omitted():
    targets = {
        "subject": BenchmarkTarget("ale-py", "pong", 1, 1),
        "broken": BenchmarkTarget("ale-py", "no_such_rom", 1, 1),
    }
    try:
        result = throughput.run_comparison(targets, ["subject"], Settings(schedule=Schedule(0.01, 0, 1)))
    finally:
        throughput.close_workers()
    assert list(result.samples) == ["subject"]
    assert result.notes["absent"][0].startswith("broken failed: ")
    assert "no_such_rom" in result.notes["absent"][0]


def test_worker_crash_raises_an_error_with_the_exit_status():
    with pytest.raises(WorkerError, match="peer failed: its process ended with status 7"):
        call_in_new_worker("peer", os._exit, 7)


def test_worker_output_does_not_corrupt_responses(closing):
    worker = closing(Worker("peer"))
    assert worker.call_function(os.write, 1, b"banner\n") == 7
    assert worker.call_function(divmod, 7, 2) == (3, 1)


def test_peer_startup_does_not_import_vecatari(closing):
    worker = closing(Worker("peer"))
    worker.call_function(measure_startup_seconds, vars(BenchmarkTarget("ale-py", "pong", 1, 1)))
    module_names = worker.call_function(eval, "set(__import__('sys').modules)")
    assert {"ale_py", "vecatari"} & module_names == {"ale_py"}


def test_startup_and_memory_suites_report_their_measurements(run_bench):
    tables = run_bench("--suite", "startup", "memory", "--envs", 4, "--rounds", 1, "--engines", "ale", "--peers")
    seconds, memory = (table["rows"]["breakout"] for table in tables.values())
    assert (seconds["unit"], seconds["lower_is_better"]) == ("s", True)
    assert 4 * 84 * 84 / 1024 < memory["medians"]["vecatari-ale"] < 10_000


def test_each_cold_start_uses_a_new_cache_directory(run_bench, monkeypatch):
    calls, directories = [], []

    def record_call(name, function, target_fields, environment):
        directories.append(environment["VECATARI_CACHE_DIR"])
        calls.append((name, target_fields["game"], environment.get("VECATARI_TRANSLATE"), os.listdir(directories[-1])))
        os.mkdir(os.path.join(directories[-1], target_fields["game"]))
        return 1.0

    monkeypatch.setattr("bench.suites.cold.call_in_new_worker", record_call)
    first_start, game_set = run_bench("--suite", "cold", "--rounds", 1, "--peers", "ale-py").values()
    assert calls == [
        ("vecatari", "breakout", None, []),
        ("ale-py", "breakout", None, []),
        ("vecatari", "pong", "0", []),
        ("vecatari", "standard", None, ["pong"]),
    ]
    assert len(set(directories)) == 3
    assert set(first_start["rows"]["breakout"]["medians"]) == {"vecatari", "ale-py"}
    assert list(game_set["rows"]) == ["57 games"]


@pytest.mark.parametrize(
    ("suite", "columns"),
    [
        ("scaling", [{"2 envs": 2, "4 envs": 4}, {"1 thread": 2, "n threads": 2}]),
        ("presets", [{"vecatari": size, "reference-sync": size, "reference-async": size} for size in (2, 4)]),
    ],
)
def test_suites_create_the_expected_targets(run_bench, monkeypatch, suite, columns):
    recorded_targets = []

    def record_targets(targets, subjects, settings):
        recorded_targets.append(targets)
        return Comparison(dict.fromkeys(targets, (1,)), subjects)

    monkeypatch.setattr(f"bench.suites.{suite}.run_comparison", record_targets)
    run_bench("--suite", suite, "--envs", 2, 4, "--threads", 2, "--presets", "ray", *["--peers"] * (suite == "scaling"))
    assert [{name: target.num_envs for name, target in targets.items()} for targets in recorded_targets] == columns
    for name, target in (pair for targets in recorded_targets for pair in targets.items()):
        assert target.num_threads == (1 if name == "1 thread" else 2)
        preset = (target.factory.keywords if target.factory else target.options).get("preset")
        assert preset == ("ray" if suite == "presets" else None)
        assert target.options.get("copy", True) != name.endswith("envs")


@pytest.mark.parametrize(("suite", "baseline"), [("preprocessing", "cv2.resize"), ("snapshots", "ALE")])
def test_in_process_suites_use_the_expected_baseline(run_bench, suite, baseline):
    [table] = run_bench("--suite", suite, "--envs", 2).values()
    assert {ratio["rival"] for ratio in table["rows"]["breakout"]["ratios"].values()} == {baseline}


def test_options_suite_compares_each_row_with_the_defaults(run_bench, monkeypatch):
    batches, make = [], vecatari.make

    def record_batch(game, num_envs, *, num_threads, engine, **options):
        batches.append((game, options))
        return make(game, num_envs, num_threads=num_threads, engine=engine, **options)

    monkeypatch.setattr("bench.suites.options.make", record_batch)
    monkeypatch.setattr("bench.suites.options.STANDARD_57", ("pong", "breakout", "boxing"))
    game_table, mixed_table = run_bench("--suite", "options", "--envs", 2, "--presets", "ray").values()
    assert {row["ratios"]["options"]["rival"] for row in game_table["rows"].values()} == {"default"}
    assert mixed_table["rows"]["2 games in 2 envs"]["ratios"]["mixed"]["rival"] == "separate"
    assert [game for game, _ in batches[-3:]] == ["pong", "breakout", ["pong", "breakout"]]
    assert [options for _, options in batches[-7:-3]] == [{}, {"preset": "ray"}, {}, {"batch_size": 1}]


def test_resets_suite_reports_the_cost_in_steps_and_the_seeded_time(run_bench, monkeypatch):
    monkeypatch.setattr("bench.suites.resets._WARM_RESET_COUNT", 2)
    cost_table, seeded_table = run_bench("--suite", "resets", "--envs", 2, 4).values()
    for table, unit in [(cost_table, "steps per reset"), (seeded_table, "ms")]:
        row = table["rows"]["breakout"]
        assert (row["unit"], row["lower_is_better"], list(row["samples"])) == (unit, True, ["vecatari"])


@pytest.mark.extended_by_extras
def test_contention_suite_compares_thread_counts_with_one_thread(run_bench, monkeypatch):
    monkeypatch.setattr("bench.suites.contention._PROCESSES_PER_CPU", 1)
    monkeypatch.setattr("bench.suites.contention._PAUSED_STEP_COUNT", 2)
    expected_subjects = {"CPU time with 10 ms pauses": ["2 threads", "32 threads"], "2 processes": ["2 threads"]}
    if importlib.util.find_spec("torch"):
        expected_subjects["beside a torch forward pass"] = ["2 threads"]
        monkeypatch.setattr("torch.set_num_threads", lambda thread_count: None)  # It would affect later tests.
    tables = run_bench("--suite", "contention", "--envs", 2, "--threads", 2)
    rows = {title.removeprefix("contention: "): table["rows"]["breakout, 2 envs"] for title, table in tables.items()}
    assert {title: row["subjects"] for title, row in rows.items()} == expected_subjects
    for title, row in rows.items():
        assert {ratio["rival"] for ratio in row["ratios"].values()} == {"1 thread"}
        assert {len(samples) for samples in row["samples"].values()} == {2}
        assert row["lower_is_better"] == title.startswith("CPU time")


def test_rollout_suite_phases_add_up_to_the_rate(run_bench, torch):
    tables = run_bench("--suite", "rollout", "--envs", 2, "--threads", 1, "--peers", "ale-py")
    rates = tables.pop("rollout: 2 envs, 1 thread")["rows"]["breakout"]["samples"]
    assert [title.split()[1] for title in tables] == ["policy", "step"]
    assert list(rates) == ["vecatari", "ale-py"]
    for name, samples in rates.items():
        microseconds = np.array([table["rows"]["breakout"]["samples"][name] for table in tables.values()])
        assert (microseconds > 0).all()
        np.testing.assert_allclose(samples, 2e6 / microseconds.sum(axis=0))


def test_playthrough_replay_must_match_the_recorded_rewards(run_bench, tmp_path, capsys):
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(get_rom_path("breakout"))
    ale.reset_game()
    ale.setRAM(77, 0x50)  # The score: a replay must start from the recording's RAM.
    actions, ram = np.random.default_rng(1).integers(4, size=600), ale.getRAM()
    rewards = np.array([ale.act(ale.getMinimalActionSet()[action]) for action in actions])
    argv = ["--suite", "playthroughs", "--envs", 2, "--playthroughs", tmp_path, "--force"]

    np.savez(tmp_path / "breakout.npz", actions=actions, rewards=rewards, ram=[ram], ram_frame=[0])
    [table] = run_bench(*argv).values()
    assert table["rows"]["breakout"]["notes"]["score"] == rewards.sum() >= 50

    rewards[400] += 1
    np.savez(tmp_path / "breakout.npz", actions=actions, rewards=rewards, ram=[ram], ram_frame=[0])
    run_bench(*argv, exit_status=1)
    assert "differ from the recording's at frame 400" in capsys.readouterr().err

    (tmp_path / "breakout.npz").write_text("no arrays")
    run_bench(*argv, exit_status=1)
    assert "is not a recording" in capsys.readouterr().err


def test_the_scaling_suite_doubles_the_thread_count_beside_the_peers(run_bench, monkeypatch):
    thread_counts = []

    def record_thread_counts(targets, subjects, settings):
        thread_counts.append({name: target.num_threads for name, target in targets.items()})
        return Comparison(dict.fromkeys(targets, (1,)), subjects)

    monkeypatch.setattr("bench.suites.scaling.run_comparison", record_thread_counts)
    run_bench("--suite", "scaling", "--envs", 8, "--threads", 6, "--peers", "ale-py")
    assert thread_counts[:3] == [{"1 thread": 1, "n threads": count} for count in (2, 4, 6)]
    assert thread_counts[3:] == [{"vecatari": count, "ale-py": count} for count in (1, 2, 4, 6)]


def test_the_overhead_suite_compares_subset_calls_with_a_small_batch(run_bench, monkeypatch):
    monkeypatch.setattr("bench.suites.overhead._SUBSET_BATCH_SIZES", (2, 4))
    [subset_table] = run_bench("--suite", "overhead").values()
    assert [list(row["ratios"]) for row in subset_table["rows"].values()] == [["4 envs"]] * 2


def test_the_xla_suite_compares_a_scan_with_step_and_with_ale_py(run_bench, monkeypatch):
    pytest.importorskip("chex")
    monkeypatch.setattr("bench.suites.xla._SCAN_LENGTH", 2)
    tables = run_bench("--suite", "xla", "--envs", 2, "--peers", "ale-py").values()
    assert [table["rows"]["breakout"]["ratios"]["vecatari"]["rival"] for table in tables] == ["step", "ale-py"]


def test_the_dropin_suite_compares_each_adapter_with_its_library_and_with_make(run_bench):
    tables = run_bench("--suite", "dropin", "--envs", 1, "--peers", "ale-py")
    baselines = [table["rows"]["breakout"]["ratios"]["vecatari"]["rival"] for table in tables.values()]
    assert baselines == ["vecatari.make", "ale-py", "vecatari.make"]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("--chart a.txt", "must end in .png"),
        ("--resume", "needs --json"),
        ("--suite playthroughs", "needs --playthroughs"),
        ("--suite playthroughs --playthroughs nowhere", "there is no GAME.npz"),
        ("--suite interfaces --against nowhere", "must be a checkout"),
        ("--suite scaling --envs 8 --threads 1", "nothing to compare"),
    ],
)
def test_invalid_suite_settings_are_reported(command, expected_message, capsys):
    assert main(command.split()) == 1
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize(("suite", "extra"), [("xla", "jax"), ("rollout", "torch")])
def test_a_suite_without_its_library_names_the_extra(suite, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, extra, None)
    assert main(["--suite", suite]) == 1
    assert f"pip install 'vecatari[{extra}]'" in capsys.readouterr().err


@pytest.mark.parametrize("label", interface_calls.INTERFACES)
def test_each_interface_call_can_be_repeated(label):
    interface = interface_calls.INTERFACES[label]
    pytest.importorskip(interface.required_module)
    interface_calls.start_session(label, False, "breakout", "auto", 1)
    try:
        assert interface_calls.time_calls(3) > 0
    finally:
        interface_calls.end_session()


def test_the_interfaces_suite_imports_the_other_checkout_and_installs_a_handler(run_bench, tmp_path, monkeypatch):
    # The other checkout's set_ram records whether a handler is installed.
    package_directory = shutil.copytree(Path(vecatari.__file__).parent, tmp_path / "vecatari")
    with open(package_directory / "__init__.py", "a") as file:
        file.write(
            "import pathlib, signal, vecatari\n"
            "vecatari.AtariVectorEnv.set_ram = lambda *_: "
            "pathlib.Path(__file__).with_name(f'{callable(signal.getsignal(signal.SIGTERM))}.log').touch()\n"
        )
    monkeypatch.setattr("bench.suites.interfaces.INTERFACES", {"set_ram": interface_calls.INTERFACES["set_ram"]})
    tables = run_bench("--suite", "interfaces", "--against", tmp_path)
    assert [list(table["rows"]["set_ram"]["samples"]) for table in tables.values()] == [
        ["vecatari", "other checkout"]
    ] * 2
    assert {path.stem for path in package_directory.glob("*.log")} == {"False", "True"}
