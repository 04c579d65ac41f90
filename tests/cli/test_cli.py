"""Tests the `vecatari` command: error handling, and the games, record and play subcommands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image, ImageSequence

import vecatari
from bench import ale_instance
from tests.support.ctrl_c import POPEN_OPTIONS, send_ctrl_c
from vecatari.cli import play, record
from vecatari.cli.main import main
from vecatari.games import GAMES
from vecatari.rendering.tiling import tile


@pytest.fixture(autouse=True)
def _temporary_home(tmp_path, monkeypatch):
    monkeypatch.setenv("VECATARI_CACHE_DIR", str(vecatari.jit.cache.get_cache_directory()))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.chdir(tmp_path)


def run_cli(*argv):
    try:
        return main(list(map(str, argv)))
    except SystemExit as error:
        return error.code


def test_games_json_matches_ale(capsys):
    """test_catalog.py compares every game with ALE; this compares a sample of the command's output."""
    assert run_cli("games", "--json") == 0
    entries = json.loads(capsys.readouterr().out)
    assert [entry["rom"] for entry in entries] == list(GAMES)
    for entry in entries[::26]:
        ale = ale_instance.create_ale(entry["rom"])
        ale.reset_game()
        ale.act(0)
        assert entry["lives"] == ale.lives(), entry["rom"]
        assert entry["actions"] == [action.name for action in ale.getMinimalActionSet()]
        assert (entry["modes"], entry["difficulties"]) == (ale.getAvailableModes(), ale.getAvailableDifficulties())


def test_games_prints_a_table(capsys):
    assert run_cli("games", "standard", "ALE/Pong-v5") == 0
    rows = {line.split()[0]: line.split()[2:] for line in capsys.readouterr().out.splitlines()[1:]}
    assert len(rows) == 57
    assert rows["Asteroids"] == ["4", "14", "0,3", "0-31,128"]
    assert run_cli("games", "pong") == 0
    assert capsys.readouterr().out.split()[6:13] == [
        "Pong",
        vecatari.make("pong").engine,
        "-",
        *["NOOP", "FIRE", "RIGHT", "LEFT"],
    ]


@pytest.mark.parametrize(
    ("line", "exit_status", "expected_message"),
    [
        ("", 2, "COMMAND"),
        ("gmes", 2, "invalid choice"),
        ("games brakout", 1, "did you mean Breakout?"),
        ("play pong --mode 9", 1, "mode of Pong must be one of [0, 1]"),
        ("record pong", 2, "--output"),
        ("record pong -o a.avi", 1, "must end in .gif"),
        ("record pong -o missing/a.gif", 1, "does not exist"),
        ("record pong -o a.gif --steps 0", 2, "from 1 to"),
        ("record pong -o a.gif --option stack=2", 1, "did you mean 'stack_num'?"),
        ("record pong -o a.gif --option layout=hwc", 2, "does not apply"),
        ("record pong boxing -o a.gif --envs 1", 1, "lists 2 games"),
        ("record pong -o a.gif --envs 1 --zoom 16 --steps 1000000", 1, "GiB of memory"),
        ("record pong -o a.mp4 --envs 1 --zoom 16 --columns 9", 1, "pixels per side"),
        ("bench --seconds nan", 2, "expected a number"),
        ("bench --chart a.png", 1, "pass the same arguments to python bench/run.py"),
        ("bench --json a.json --resume", 1, "pass the same arguments to python bench/run.py"),
        ("bench --json .", 1, "is a directory"),
        ("bench --suite presets --presets ray", 2, "from a source checkout: python bench/run.py --suite presets"),
    ],
)
def test_invalid_arguments_print_one_error_line_and_write_no_files(line, exit_status, expected_message, capsys):
    """The exit status is 2 for what the parser rejects, and 1 for what a command rejects."""
    assert run_cli(*line.split()) == exit_status
    [message] = capsys.readouterr().err.splitlines()
    assert expected_message in message
    assert not os.listdir()


def test_import_error_names_the_missing_extra(monkeypatch, capsys):
    for module in ("PIL.Image", "pygame"):
        monkeypatch.setitem(sys.modules, module, None)
    for line, extra in (("record pong --envs 1 -o a.gif", "record"), ("play pong", "watch")):
        assert run_cli(*line.split()) == 1
        assert f"{line.split()[0]} needs the extra '{extra}'" in capsys.readouterr().err


def test_closed_stdout_exits_141_without_an_error_message():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run([sys.executable, "-m", "vecatari", "games"], stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (141, b"")


def test_bench_writes_json_and_does_not_replace_it(capsys):
    argv = ["bench", "--suite=speed", "--envs=1", "--engines=ale", "--seconds=0.01", "--warmup=0", "--json=a.json"]
    assert run_cli(*argv, "--peers") == 0
    content = json.loads(Path("a.json").read_text())
    assert content["settings"]["speed"]["schedule"] == {"seconds": 0.01, "warmup": 0, "rounds": 5}
    assert len(content["tables"]["speed: 1 env, 1 thread"]["rows"]["breakout"]["samples"]["vecatari-ale"]) == 5
    assert run_cli(*argv) == 1
    assert "a.json exists: pass --force" in capsys.readouterr().err


def test_sigint_exits_130_stops_workers_and_keeps_completed_rows():
    script = Path(__file__).parents[2] / "bench" / "run.py"
    argv = ["all", "--suite=speed", "--envs=1", "--engines=ale", "--peers=ale-py", "--seconds=0.1", "--warmup=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, script, *argv, "--json=a.json"], **pipes, **POPEN_OPTIONS) as process:
        next(line for line in process.stdout if line.startswith("adventure"))
        # From Python 3.14, tqdm's lock also starts multiprocessing's tracker, which exits asynchronously.
        workers = [child for child in process.children() if "standalone.server" in child.cmdline()]
        send_ctrl_c(process)
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 130)
    assert [worker.is_running() for worker in workers] == [False, False]
    assert "adventure" in json.loads(Path("a.json").read_text())["tables"]["speed: 1 env, 1 thread"]["rows"]
    assert os.listdir() == ["a.json"]


def collect_random_play(games, num_envs, step_count, **options):
    """Returns (observations, screens) for each step of seeded random play."""
    envs = vecatari.make(games, num_envs, **options)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    step_outputs = [(envs.step(envs.action_space.sample())[0], envs.get_screens()) for _ in range(step_count)]
    envs.close()
    return step_outputs


def test_gif_contains_the_screens_at_the_real_time_frame_rate(tmp_path):
    assert run_cli("record", "boxing", "Seaquest", "--start", 5, "--steps", 6, "-o", "~/-my gämes.GIF") == 0
    expected = [
        tile(screens) for _, screens in collect_random_play(["boxing", "seaquest"], 2, 11, full_action_space=True)[5:]
    ]
    with Image.open(tmp_path / "-my gämes.GIF") as gif:
        frames = [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
    np.testing.assert_array_equal([frame for frame, _ in frames], expected)
    assert sum(duration for _, duration in frames) == 1000 * 6 / 15


def test_agent_view_png_frames_equal_the_observations():
    argv = ["record", "seaquest", "--envs", 2, "--steps", 3, "--view", "agent", "--preset", "a3c", "--zoom", 2]
    assert run_cli(*argv, "-o", "frames") == run_cli(*argv, "-o", "last.png") == 0
    assert sorted(os.listdir("frames")) == ["000000.png", "000001.png", "000002.png"]
    observations = collect_random_play("seaquest", 2, 3, preset="a3c")[-1][0][:, -1]
    expected = np.kron(np.rint(255 * np.hstack(observations)), np.ones((2, 2)))
    for file in ("frames/000002.png", "last.png"):
        np.testing.assert_array_equal(np.array(Image.open(file).convert("L")), expected)


def test_mp4_pads_odd_frame_sizes():
    argv = ["--view", "agent", "--option", "img_height=41", "--option", "obs_type=rgb", "--envs", 1, "--steps", 5]
    assert run_cli("record", "seaquest", *argv, "-o", "file:a b.mp4") == 0
    header, *frames = imageio_ffmpeg.read_frames(str(Path("file:a b.mp4").absolute()))
    assert (header["size"], header["fps"], len(frames)) == ((84, 42), 15, 5)
    expected = collect_random_play("seaquest", 1, 5, img_height=41, obs_type="rgb")[-1][0][0, -1]
    decoded = np.frombuffer(frames[-1], np.uint8).reshape(42, 84, 3)[:41]
    assert np.abs(decoded.astype(int) - expected).mean() < 12  # The codec is lossy.


def test_record_overwrites_only_with_force_and_atomically(monkeypatch, capsys):
    Path("a.png").write_text("original")
    argv = ["record", "pong", "--envs", 1, "--steps", 2, "-o"]
    assert run_cli(*argv, "a.png") == run_cli(*argv, Path.cwd(), "--force") == 1
    assert "pass --force" in capsys.readouterr().err

    def write_partially_and_interrupt(displayed_frames, file, fps):
        file.write_text("partial")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(record.WRITERS, ".png", write_partially_and_interrupt)
        assert run_cli(*argv, "a.png", "--force") == 130
    assert (os.listdir(), Path("a.png").read_text()) == (["a.png"], "original")
    assert run_cli(*argv, "a.png", "--force") == 0
    assert Image.open("a.png").size == (160, 210)


@pytest.mark.parametrize(
    ("game", "keys", "action"),
    [
        ("boxing", "w left space", "UPLEFTFIRE"),
        ("boxing", "left d down", "DOWN"),
        ("boxing", "x", "NOOP"),
        ("skiing", "right space", "RIGHT"),
    ],
)
def test_keys_map_to_actions(game, keys, action):
    meanings = [legal.name for legal in GAMES[game].legal_actions]
    assert meanings[play.map_keys_to_action(keys.split(), meanings)] == action


def run_play_command(monkeypatch, game, script):
    """Returns the displayed frames. `script` maps frame indices to key events: "+up" presses and "-up" releases."""
    import pygame

    displayed_frames, show = [], play.KeyboardWindow.show_frame

    def show_with_key_events(window, frame):
        for key_event in script.get(len(displayed_frames), "").split():
            event_type = pygame.KEYDOWN if key_event[0] == "+" else pygame.KEYUP
            pygame.event.post(pygame.event.Event(event_type, key=pygame.key.key_code(key_event[1:])))
        displayed_frames.append(frame[:, ::2])
        assert len(displayed_frames) <= max(script) + 1, "the last key did not quit"
        show(window, frame)

    monkeypatch.setattr(play.KeyboardWindow, "show_frame", show_with_key_events)
    assert run_cli("play", game, "--seed", 1, "--fps", 1000) == 0
    return displayed_frames


def test_play_applies_key_events(monkeypatch):
    script = {2: "+right +down", 12: "-down", 16: "-right +space -space", 20: "+p", 25: "+p", 30: "+r", 31: "+escape"}
    displayed_frames = run_play_command(monkeypatch, "boxing", script)

    envs = vecatari.make("boxing", preset="raw", frameskip=1, repeat_action_probability=0)
    expected = [envs.reset(seed=1)[0][0]]
    for name in ["NOOP"] * 2 + ["DOWNRIGHT"] * 10 + ["RIGHT"] * 4 + ["FIRE"] + ["NOOP"] * 3 + [None] * 5 + ["NOOP"] * 5:
        expected.append(envs.step([envs.get_action_meanings().index(name)])[0][0] if name else expected[-1])
    np.testing.assert_array_equal(displayed_frames, [*expected, envs.reset()[0][0]])


def test_play_pauses_at_game_over(monkeypatch, capsys):
    def make_with_final_score(*arguments, **options):
        envs = vecatari.make(*arguments, **options)
        step = envs.step
        envs.step = lambda actions: (envs.set_ram(0, 13, 21), step(actions))[1]  # The opponent's score.
        return envs

    def close_and_record_title(window):
        titles.extend([window._window.title] if window._window else [])
        close(window)

    titles, close = [], play.KeyboardWindow.close
    monkeypatch.setattr(play, "make", make_with_final_score)
    monkeypatch.setattr(play.KeyboardWindow, "close", close_and_record_title)
    run_play_command(monkeypatch, "pong", {10: "+q"})
    assert capsys.readouterr().out.splitlines()[-2:] == ["game over, score -21", "score -21"]
    assert titles == ["Pong: score -21 (game over, P plays again)"]
