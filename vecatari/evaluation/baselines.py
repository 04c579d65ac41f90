"""The published scores of a random agent and of a professional human tester on the 57 standard games.

The figures are those that DeepMind publishes in `dqn_zoo/atari_data.py` of github.com/google-deepmind/dqn_zoo. They
equal the table `atari57_gamer` in `baselines.yaml` of Danijar Hafner's github.com/danijar/dreamerv3. Each is a mean
over games that start with 1 to 30 no-ops and are capped at 108,000 frames.
"""

from typing import Any, NamedTuple


class Baseline(NamedTuple):
    """One game's reference scores.

    Attributes:
        random: The mean score of uniformly random actions.
        human: The mean score of the human tester.
    """

    random: float
    human: float

    def normalize_scores(self, scores: Any) -> Any:
        """Maps the random score to 0 and the human score to 1.

        Args:
            scores: A number or an array.

        Returns:
            The human-normalized scores.
        """
        return (scores - self.random) / (self.human - self.random)


BASELINES: dict[str, Baseline] = {
    "alien": Baseline(227.8, 7127.7),
    "amidar": Baseline(5.8, 1719.5),
    "assault": Baseline(222.4, 742.0),
    "asterix": Baseline(210.0, 8503.3),
    "asteroids": Baseline(719.1, 47388.7),
    "atlantis": Baseline(12850.0, 29028.1),
    "bank_heist": Baseline(14.2, 753.1),
    "battle_zone": Baseline(2360.0, 37187.5),
    "beam_rider": Baseline(363.9, 16926.5),
    "berzerk": Baseline(123.7, 2630.4),
    "bowling": Baseline(23.1, 160.7),
    "boxing": Baseline(0.1, 12.1),
    "breakout": Baseline(1.7, 30.5),
    "centipede": Baseline(2090.9, 12017.0),
    "chopper_command": Baseline(811.0, 7387.8),
    "crazy_climber": Baseline(10780.5, 35829.4),
    "defender": Baseline(2874.5, 18688.9),
    "demon_attack": Baseline(152.1, 1971.0),
    "double_dunk": Baseline(-18.6, -16.4),
    "enduro": Baseline(0.0, 860.5),
    "fishing_derby": Baseline(-91.7, -38.7),
    "freeway": Baseline(0.0, 29.6),
    "frostbite": Baseline(65.2, 4334.7),
    "gopher": Baseline(257.6, 2412.5),
    "gravitar": Baseline(173.0, 3351.4),
    "hero": Baseline(1027.0, 30826.4),
    "ice_hockey": Baseline(-11.2, 0.9),
    "jamesbond": Baseline(29.0, 302.8),
    "kangaroo": Baseline(52.0, 3035.0),
    "krull": Baseline(1598.0, 2665.5),
    "kung_fu_master": Baseline(258.5, 22736.3),
    "montezuma_revenge": Baseline(0.0, 4753.3),
    "ms_pacman": Baseline(307.3, 6951.6),
    "name_this_game": Baseline(2292.3, 8049.0),
    "phoenix": Baseline(761.4, 7242.6),
    "pitfall": Baseline(-229.4, 6463.7),
    "pong": Baseline(-20.7, 14.6),
    "private_eye": Baseline(24.9, 69571.3),
    "qbert": Baseline(163.9, 13455.0),
    "riverraid": Baseline(1338.5, 17118.0),
    "road_runner": Baseline(11.5, 7845.0),
    "robotank": Baseline(2.2, 11.9),
    "seaquest": Baseline(68.4, 42054.7),
    "skiing": Baseline(-17098.1, -4336.9),
    "solaris": Baseline(1236.3, 12326.7),
    "space_invaders": Baseline(148.0, 1668.7),
    "star_gunner": Baseline(664.0, 10250.0),
    "surround": Baseline(-10.0, 6.5),
    "tennis": Baseline(-23.8, -8.3),
    "time_pilot": Baseline(3568.0, 5229.2),
    "tutankham": Baseline(11.4, 167.6),
    "up_n_down": Baseline(533.4, 11693.2),
    "venture": Baseline(0.0, 1187.5),
    "video_pinball": Baseline(16256.9, 17667.9),
    "wizard_of_wor": Baseline(563.5, 4756.5),
    "yars_revenge": Baseline(3092.9, 54576.9),
    "zaxxon": Baseline(32.5, 9173.3),
}
"""The reference scores of the 57 standard games, keyed by ROM id."""
