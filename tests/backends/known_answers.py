"""Regenerates `vecatari/backends/cpu/known_answers.json` from ale-py, Gymnasium's wrappers and OpenCV.

python -m tests.backends.known_answers
"""

import json

import ale_py
import cv2
from gymnasium.spaces import Box
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TransformObservation

from vecatari.backends.cpu import known_answers
from vecatari.backends.cpu.known_answers import GAME_PIPELINE, PIPELINES, REFERENCE_GAME, Sample, get_case_name
from vecatari.games import GAMES

WRAPPER_OPTIONS = {
    "gray": {},
    "rgb": {"grayscale_obs": False, "scale_obs": True},
    "bilinear": {"grayscale_obs": False, "screen_size": (160, 210)},
}
CASES = sorted({(name, GAME_PIPELINE) for name in GAMES} | {(REFERENCE_GAME, pipeline) for pipeline in PIPELINES})


def resize_bilinear_to_gray(image):
    return cv2.cvtColor(cv2.resize(image, (84, 84)), cv2.COLOR_RGB2GRAY)


def generate_samples(game_name, pipeline):
    base_env = ale_py.AtariEnv(game_name, frameskip=1, full_action_space=True, max_num_frames_per_episode=108_000)
    env = AtariPreprocessing(base_env, **WRAPPER_OPTIONS[pipeline])
    if pipeline == "bilinear":
        env = TransformObservation(env, resize_bilinear_to_gray, Box(0, 255, (84, 84), "uint8"))
    env = FrameStackObservation(env, 4)
    env.reset(seed=known_answers.SEED)
    for action in known_answers.generate_actions(env.action_space.n):
        observation, reward, terminated, _, _ = env.step(action)
        if terminated:
            return
        yield Sample(base_env.ale.getRAM(), reward, base_env.ale.getScreenRGB(), observation)


def compute_answer(game_name, pipeline):
    return known_answers.compute_digests(generate_samples(game_name, pipeline))


if __name__ == "__main__":
    lines = [f' "{get_case_name(*case)}": {json.dumps(compute_answer(*case))}' for case in CASES]
    known_answers.ANSWERS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
