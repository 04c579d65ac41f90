"""The episodes that `evaluate` plays, and what it passes to the policy."""

import numpy as np
import pytest

import vecatari
from vecatari.backends.cpu.batch import CpuBatch
from vecatari.games import ATARI_5, GAMES

OPTIONS = {"obs_type": "ram", "stack_num": 1, "frameskip": 8}


def hash_observations(observations):
    return observations.reshape(len(observations), -1).sum(axis=1, dtype=np.int64) % 4


def play_episode(envs, seed):
    observations, score, step_count, has_ended = envs.reset(seed=seed)[0], 0, 0, False
    while not has_ended:
        observations, reward, terminated, truncated, _ = envs.step(hash_observations(observations))
        score, step_count, has_ended = score + reward[0], step_count + 1, terminated[0] or truncated[0]
    return score, step_count


@pytest.mark.parametrize("num_envs", [1, 3, 64])
def test_scores_equal_those_of_one_env_for_any_num_envs(num_envs, closing):
    training_options = {"episodic_life": True, "reward_clipping": True, "autoreset_mode": "SameStep"}
    result = vecatari.evaluate(hash_observations, "SpaceInvaders", 5, 7, num_envs, **OPTIONS, **training_options)
    envs = closing(vecatari.make("SpaceInvaders", **OPTIONS))
    expected = [play_episode(envs, seed) for seed in result.seeds]
    assert list(zip(result.scores["space_invaders"], result.lengths["space_invaders"], strict=True)) == expected
    assert len(set(expected)) > 2


def test_the_seed_of_an_episode_depends_only_on_seed_and_its_index():
    first, longer, other = (
        vecatari.evaluate(hash_observations, "pong", count, seed, max_episode_steps=1).seeds
        for count, seed in [(3, 0), (6, 0), (6, 1)]
    )
    assert longer[:3] == first
    assert len({*longer, *other}) == 12


def test_results_are_indexed_by_any_name_of_a_game():
    result = vecatari.evaluate(hash_observations, "Pong", 1, max_episode_steps=1)
    for arrays in (result.scores, result.lengths, result.normalized_scores):
        assert list(arrays) == ["pong"]
        assert arrays["Pong"] is arrays["ALE/Pong-v5"] is arrays["pong"]
        for key in ("Breakout", "unknown", 0):
            with pytest.raises(KeyError):
                arrays[key]


def test_every_emulated_step_is_counted(monkeypatch, engine):
    emulated_frames, step = [], CpuBatch.step

    def count_frames(batch, *arguments):
        frames_before = batch.engine.abis["frame_number"].sum()
        result = step(batch, *arguments)
        emulated_frames.append(batch.engine.abis["frame_number"].sum() - frames_before)
        return result

    monkeypatch.setattr(CpuBatch, "step", count_frames)
    result = vecatari.evaluate(
        hash_observations, "breakout", 4, num_envs=3, engine=engine, **OPTIONS | {"frameskip": 1}, max_episode_steps=700
    )
    assert sum(emulated_frames) == result.lengths["breakout"].sum()
    assert len(set(result.lengths["breakout"])) > 1


def test_a_recurrent_policy_can_follow_its_episodes():
    current_episodes, episodes = {}, []

    def record_steps(observations, episode_starts, env_ids, *, game, action_count):
        assert (game, action_count) == ("breakout", 4)
        for env_index, is_start in zip(env_ids, episode_starts, strict=True):
            if is_start:
                episodes.append([])
                current_episodes[env_index] = episodes[-1]
            current_episodes[env_index].append(env_index)
        return np.ones(len(observations), int)

    result = vecatari.evaluate({"Breakout": record_steps}, ["ALE/Breakout-v5"], 5, num_envs=2, **OPTIONS)
    assert list(map(len, episodes)) == result.lengths["breakout"].tolist()


@pytest.mark.usefixtures("interpreted")
def test_each_game_of_a_group_has_its_minimal_action_set(capsys):
    action_counts = []

    def record_action_count(observations, action_count):
        action_counts.append(action_count)
        return [0]

    for policy in (record_action_count, dict.fromkeys(ATARI_5, record_action_count)):
        assert tuple(vecatari.evaluate(policy, "atari_5", 1, progress=True, max_episode_steps=1).scores) == ATARI_5
    assert action_counts == [len(GAMES[game].actions) for game in ATARI_5] * 2
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"policy": None}, TypeError, "policy must be a function"),
        ({"policy": {"breakout": hash_observations}}, ValueError, "no entry for Pong"),
        ({"policy": lambda observations: [0]}, ValueError, "actions must have shape"),
        ({"policy": lambda observations: [0, 6]}, ValueError, "action 6 for env 1"),
        ({"games": []}, ValueError, "0 games"),
        ({"games": ["pong", "Pong"]}, ValueError, "Pong more than once"),
        ({"episodes_per_game": 0}, ValueError, "episodes_per_game"),
        ({"seed": -1}, ValueError, "seed"),
        ({"mode": [0, 1]}, ValueError, "single values"),
        ({"frame_skip": 4}, TypeError, "did you mean 'frameskip'"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, error, message):
    with pytest.raises(error, match=message):
        vecatari.evaluate(**{"policy": hash_observations, "games": "pong", "episodes_per_game": 2} | arguments)
