"""Plans with snapshots: a beam search over actions, with no learning.

python examples/search.py boxing --steps 400
"""

import argparse
from typing import NamedTuple

import numpy as np
from tqdm import trange

import vecatari

ACTION_REPEAT = 4  # The number of agent steps for which each action is repeated.


class Node(NamedTuple):
    state: vecatari.State
    actions: tuple[int, ...]
    score: int
    lives: int
    game_over: bool


def expand_beam(envs: vecatari.AtariVectorEnv, beam: list[Node], action_count: int) -> list[Node]:
    """Returns the children of `beam`, one per env and (node, action) pair. Surplus envs compute duplicate pairs."""
    parents = [beam[env_index // action_count % len(beam)] for env_index in range(envs.num_envs)]
    actions = np.arange(envs.num_envs) % action_count
    _, info = envs.restore_state([parent.state for parent in parents])
    scores, lives, step_counts = info["score"], info["lives"], np.zeros(envs.num_envs, int)
    game_over = np.zeros(envs.num_envs, bool)
    for _ in range(ACTION_REPEAT):
        *_, info = envs.step(actions)
        scores, lives = np.where(game_over, scores, info["score"]), np.where(game_over, lives, info["lives"])
        step_counts += ~game_over
        game_over |= info["game_over"]
    children = zip(parents, envs.clone_state(), actions.tolist(), step_counts, scores, lives, game_over, strict=True)
    return [
        Node(state, parent.actions + (action,) * step_count, *fields)
        for parent, state, action, step_count, *fields in children
    ]


def run_beam_search(envs: vecatari.AtariVectorEnv, start: vecatari.State, steps: int, seed: int) -> Node:
    """Returns the best node within `steps`. The beam is ranked by lives, then by score, with random tie-breaking."""
    action_count, rng = len(envs.get_action_meanings()), np.random.default_rng(seed)
    beam, finished_nodes = [Node(start, (), 0, 0, False)], []
    for _ in trange(steps // ACTION_REPEAT, unit="move"):
        children = expand_beam(envs, beam, action_count)
        finished_nodes += [node for node in children if node.game_over]
        finished_nodes = sorted(finished_nodes, key=lambda node: node.score)[-1:]
        live_nodes = [children[index] for index in rng.permutation(len(children)) if not children[index].game_over]
        unique_nodes: dict[object, Node] = {}
        for node in sorted(live_nodes, key=lambda node: (node.lives, node.score), reverse=True):
            unique_nodes.setdefault(node.state.key, node)  # Many action sequences lead to the same state.
        beam = list(unique_nodes.values())[: envs.num_envs // action_count]
        if not beam:
            break
    return max(beam[:1] + finished_nodes, key=lambda node: node.score)


def play_actions(env: vecatari.AtariVectorEnv, seed: int, actions: tuple[int, ...]) -> int:
    _, info = env.reset(seed=seed)
    for action in actions:
        *_, info = env.step([action])
        if info["game_over"][0]:
            break
    return int(info["score"][0])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description="Plans a game.", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("game")
    parser.add_argument("--steps", type=int, default=400, help="planning horizon in agent steps")
    parser.add_argument("--beam", type=int, default=8, help="beam width")
    parser.add_argument("--seed", type=int, default=0, help="for the game and for ties")
    args = parser.parse_args(argv)
    if args.beam < 1 or args.steps < ACTION_REPEAT:
        parser.error(f"--beam must be 1 or more, and --steps {ACTION_REPEAT} or more")
    try:
        env = vecatari.make(args.game, obs_type="ram", stack_num=1)
        env.reset(seed=args.seed)
    except ValueError as error:
        parser.error(str(error))
    action_count = len(env.get_action_meanings())
    envs = vecatari.make(args.game, args.beam * action_count, obs_type="ram", stack_num=1)

    best_node = run_beam_search(envs, env.clone_state()[0], args.steps, args.seed)
    # A snapshot includes the sticky-action RNG state, so the plan can be replayed from the seed alone.
    replay_score = play_actions(env, args.seed, best_node.actions)
    random_actions = tuple(np.random.default_rng(args.seed).integers(action_count, size=args.steps))
    random_score = play_actions(env, args.seed, random_actions)
    plan_summary = f"planned {best_node.score} in {len(best_node.actions)} steps"
    print(f"{plan_summary}; replayed {replay_score}; random play {random_score}")


if __name__ == "__main__":
    main()
