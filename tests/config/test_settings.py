"""Tests options, ids and seeds in the forms that configuration files, command lines and array libraries supply."""

import copy
import dataclasses
import json
import pickle
import re

import gymnasium
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import vecatari
from vecatari.adapters import rllib
from vecatari.cli import record
from vecatari.cli.main import main
from vecatari.config.batch_spec import build_batch_spec
from vecatari.config.foreign_options import FOREIGN_OPTIONS
from vecatari.config.options import Options
from vecatari.config.presets import PRESETS
from vecatari.games import ATARI_5, ATARI_100K, GAMES, STANDARD_57
from vecatari.wrappers import Preprocess

OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]


def resolve_options(game="pong", preset="gymnasium", **options):
    return build_batch_spec(game, 2, preset, options).options


def get_advice(name):
    with pytest.raises(TypeError, match=f"unknown option {name!r}: ") as error:
        resolve_options(**{name: 1})
    return str(error.value).partition(": ")[2]


@pytest.fixture(params=["numpy", "torch", "jax.numpy"])
def as_array(request):
    return pytest.importorskip(request.param).asarray


@pytest.mark.parametrize("preset", PRESETS)
def test_only_ale_py_ids_override_the_presets_sticky_probability(preset):
    default = resolve_options("pong", preset)
    for game, expected in {"ALE/Pong-v5": 0.25, "PongNoFrameskip-v0": 0.25, "PongNoFrameskip-v4": 0}.items():
        options = resolve_options(game, preset)
        assert options.repeat_action_probability == expected
        assert preset == "raw" or options.frameskip == default.frameskip
        assert resolve_options(game, preset, repeat_action_probability=0.5).repeat_action_probability == 0.5
    assert resolve_options("vecatari/Pong-v5", preset) == default
    assert resolve_options(gymnasium.spec("vecatari/Pong-v5").kwargs["game"], preset) == default


@pytest.mark.parametrize("preset", PRESETS)
def test_a_ram_id_keeps_its_versions_settings(preset):
    for ram_id in ("Pong-ram-v4", "Pong-ramNoFrameskip-v0", "ALE/Pong-ram-v5"):
        expected = resolve_options(ram_id.replace("-ram", ""), preset, obs_type="ram")
        assert resolve_options(ram_id, preset) == resolve_options(ram_id, preset, grayscale=False) == expected


def test_ram_ids_mix_with_other_games_only_under_an_explicit_obs_type():
    with pytest.raises(ValueError, match="pass one obs_type"):
        resolve_options(["Pong-ram-v4", "Pong-v4"])
    assert resolve_options(["Pong-ram-v4", "Pong-v4"], obs_type="rgb").obs_type == "rgb"


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        ("standard", STANDARD_57),
        ("Atari-57", STANDARD_57),
        ("ALL", GAMES),
        ("Atari 100k", ATARI_100K),
        ("atari_5", ATARI_5),
        (["et", "standard"], ["et", *STANDARD_57]),
    ],
)
def test_a_group_expands_to_its_games_and_implies_no_option(game, expected):
    batch_spec = build_batch_spec(game, len(expected), "gymnasium", {})
    assert [entry.name for entry in batch_spec.games] == list(expected)
    assert batch_spec == build_batch_spec(list(expected), len(expected), "gymnasium", {})
    with pytest.raises(ValueError, match=f"pass num_envs={len(expected)} or more"):
        vecatari.make(game)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("frame_stack", "did you mean 'stack_num'?"),
        ("stack_size", "did you mean 'stack_num'?"),
        ("framestack", "did you mean 'stack_num'?"),
        ("stack_szie", "did you mean 'stack_num'?"),
        ("max_frames", "did you mean 'max_num_frames_per_episode'?"),
        ("use_inter_area_resize", 'pass interpolation: "area" for True, "bilinear" for False'),
        ("env_type", "omit it: only vecatari.adapters.envpool has other interfaces than Gymnasium's"),
        ("framskip", "did you mean 'frameskip'?"),
        ("MaxPool", "did you mean 'maxpool'?"),
        ("greyscale", "did you mean 'grayscale'?"),
        ("corp", "did you mean 'crop'?"),
    ],
)
def test_an_unknown_option_gets_the_option_with_the_same_meaning(name, expected):
    assert get_advice(name) == expected


@pytest.mark.parametrize(
    "name",
    ["model", "patch_size", "noop_mean", "reward_scaling", "min_num_frames_per_episode", "num_frames", "obs_size"],
)
def test_a_similar_name_with_another_meaning_gets_no_suggestion(name):
    assert get_advice(name).startswith("the options are ")


def test_advice_names_only_options_that_exist():
    assert not FOREIGN_OPTIONS.keys() & set(OPTION_NAMES)
    mentioned = set(re.findall(r"`(\w+)[`=]", " ".join(FOREIGN_OPTIONS.values())))
    assert mentioned - set(OPTION_NAMES) == {
        "num_envs",
        "n_envs",
        "num_envs_per_env_runner",
        "monitor_dir",
        "episodes_per_game",
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("max_num_frames_per_episode: 108e3", 108_000),
        ("max_num_frames_per_episode: 1.08e+5", 108_000),
        ("max_num_frames_per_episode: '108_000'", 108_000),
        ("repeat_action_probability: 1e-2", 0.01),
        ("repeat_action_probability: 1", 1.0),
        ("maxpool: 'false'", False),
        ("maxpool: off", False),
        ("scale: None", None),
        ("img_height: none", None),
        ("frameskip: [2, 5]", (2, 5)),
        ("frameskip: (2, 5)", (2, 5)),
        ("frameskip: 2,5", (2, 5)),
        ("mode: [1, None]", (1, None)),
        ("resize_via: [8e1, 80.0]", (80, 80)),
        ("crop: [[34, 194], [0, 160]]", np.s_[34:194, 0:160]),
        ("crop: [[25, -25], null]", np.s_[25:-25, :]),
        ("crop: [[null, null, 2], [8, null]]", np.s_[::2, 8:]),
        ("crop: {rows: [34, 194]}", np.s_[34:194, :]),
        ("crop: '34:194, :'", np.s_[34:194, :]),
        ("crop: '[34:194, ::2]'", np.s_[34:194, ::2]),
        ("crop: 'np.s_[34:194, :]'", np.s_[34:194, :]),
    ],
)
def test_values_from_yaml(line, expected):
    for config in (yaml.safe_load(line), OmegaConf.create(line)):
        actual = getattr(resolve_options(**config), line.partition(":")[0])
        assert actual == expected and isinstance(actual, type(expected))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("noop_max", value) for value in (2.5, "2.5", "1e-1", np.inf, np.nan, "1e999", "true", "", "4 4")],
        *[("crop", value) for value in ([34, 194], [[34], [0, 160]], [[0.5, 9], None], {"top": 34}, "34:194")],
        ("max_num_frames_per_episode", "108,000"),
        ("repeat_action_probability", "0,25"),
        ("repeat_action_probability", "25%"),
        ("frameskip", "2-5"),
        ("frameskip", {2, 5}),
        ("maxpool", "2"),
        ("maxpool", "None"),
        ("scale", np.float32),
    ],
    ids=str,
)
def test_ambiguous_and_non_integral_values_are_rejected(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
        resolve_options(**{name: value})


@given(st.sampled_from(OPTION_NAMES), st.text("0123456789eE.,:-_ []{}'", max_size=12))
def test_any_text_is_accepted_or_rejected_with_the_options_name(name, text):
    try:
        options = Options(**vars(resolve_options(**{name: text})))
    except (TypeError, ValueError) as error:
        assert name in str(error)
    else:
        json.dumps(dataclasses.asdict(options))


@pytest.mark.parametrize("preset", PRESETS)
def test_resolved_options_round_trip(preset):
    options = resolve_options(preset=preset, mode=np.array([1, 0]))
    assert resolve_options(**json.loads(json.dumps(dataclasses.asdict(options)))) == options
    assert resolve_options(**OmegaConf.create(dataclasses.asdict(options))) == options
    for duplicate in (pickle.loads(pickle.dumps(options)), copy.deepcopy(options), dataclasses.replace(options)):
        assert dataclasses.asdict(duplicate) == dataclasses.asdict(options)


def test_states_and_pickles_store_a_crop_in_their_released_formats():
    with vecatari.make("pong", crop=[[34, 194], None]) as envs:
        envs.reset(seed=0)
        assert b'"crop":[[34,194,null],[null,null,null]],' in envs.clone_state()[0].to_bytes()
        stored = envs._export_data()["options"]["crop"]
        assert type(stored) is tuple and stored == np.s_[34:194, :]


def test_array_scalars_and_arrays_as_option_values(as_array):
    values = {"frameskip": [2, 5], "noop_max": 3, "maxpool": False, "repeat_action_probability": 0.5, "mode": [1, 0]}
    values["crop"] = [[34, 194], [0, 160]]
    batch_spec = build_batch_spec(
        "pong", as_array(2), "gymnasium", {name: as_array(value) for name, value in values.items()}
    )
    assert json.dumps(dataclasses.asdict(batch_spec.options)) == json.dumps(
        dataclasses.asdict(resolve_options(**values))
    )


def check_seeds_and_indices(envs, convert):
    for seed in (3, [4, 3]):
        expected = envs.reset(seed=seed)[1]["episode_frame_number"].tolist()
        envs.reset(seed=9)
        assert envs.reset(seed=convert(seed))[1]["episode_frame_number"].tolist() == expected
    envs.reset(options={"reset_mask": convert([True, False])})


def test_array_scalars_and_arrays_as_seeds_and_indices(as_array):
    with vecatari.make("pong", 2) as envs:
        check_seeds_and_indices(envs, as_array)
        envs.set_ram(as_array(1), as_array(5), as_array(77))
        assert envs.get_ram()[1, 5] == 77
        for indices in (as_array(1), as_array([1]), [as_array(1)]):
            assert envs.clone_state(indices)[0].to_bytes() == envs.clone_state(1)[0].to_bytes()
        for seed in (1.5, True):
            with pytest.raises(TypeError, match="seed must be an integer"):
                envs.reset(seed=as_array(seed))
    with rllib.make_runner_env("pong", as_array(2)) as runner:
        check_seeds_and_indices(runner, as_array)


def test_omegaconf_containers_as_games_seeds_and_reset_options():
    config = OmegaConf.create({"game": ["pong", "pong"], "num_envs": 2, "reset": {"reset_mask": [False, True]}})
    with vecatari.make(config.game, config.num_envs) as envs:
        check_seeds_and_indices(envs, lambda value: OmegaConf.create({"value": value}).value)
        assert envs.reset(options=config.reset)[1]["_lives"].tolist() == [False, True]
        assert len(envs.get_screens(OmegaConf.create([1]))) == 1


def test_preprocess_takes_the_same_values_and_gives_its_own_advice(as_array):
    inner = gymnasium.make_vec("ale_py:ALE/Pong-v5", 1, "sync", {"autoreset_mode": "Disabled"}, frameskip=1)
    for name, message in [("stack_size", "did you mean 'stack_num'"), ("clip_reward", "an option of vecatari.make")]:
        with pytest.raises(TypeError, match=message):
            Preprocess(inner, **{name: 1})
    envs = Preprocess(inner, **OmegaConf.create({"crop": [[34, 194], [0, 80]], "img_width": "None", "stack_num": 2.0}))
    assert envs.reset(seed=as_array(3))[0].shape == (1, 2, 84, 80)
    envs.close()


def test_record_takes_an_ids_settings_and_typed_values(monkeypatch, tmp_path):
    created = []

    def make_and_record_envs(*arguments, **options):
        created.append(vecatari.make(*arguments, **options))
        return created[-1]

    monkeypatch.setattr(record, "make", make_and_record_envs)
    values = ["maxpool=false", "episodic-life=no", "max_num_frames_per_episode=108e3", "crop=[[34, 194], [0, 160]]"]
    argv = ["record", "Pong-ram-v0", "--preset", "sb3", "--steps", "1e0", "-o", str(tmp_path / "frame.png")]
    assert main([*argv, *(f"--option={value}" for value in values)]) == 0
    expected = {"maxpool": False, "episodic_life": False, "crop": np.s_[34:194, 0:160], "obs_type": "ram"}
    assert created[0].options == resolve_options(preset="sb3", repeat_action_probability=0.25, **expected)
