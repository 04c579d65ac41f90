"""Describes the engine, game and frame options of a state, and checks them against the env that restores it."""

import dataclasses
import functools
import json
from dataclasses import dataclass

from vecatari.config import validation
from vecatari.config.options import MAX_IMAGE_SIZE, FrameOptions
from vecatari.engines.registry import ENGINES, get_ale_unavailable_reason
from vecatari.games import GAMES, get_title
from vecatari.games.roms import get_rom_hash
from vecatari.jit.once import lazy_attribute

_FRAME_OPTION_NAMES = [field.name for field in dataclasses.fields(FrameOptions)]


@dataclass(frozen=True)
class StateMetadata:
    """The metadata that all states of one game in one batch share. The field names are the stored JSON keys."""

    engine: str
    ale_version: str | None  # The engine's `snapshot_version`, whichever ale-py is installed.
    game: str
    rom_md5: str
    frames: FrameOptions | None  # None in a compact state, whose `frame_size` and `frame_width` are 0.
    frame_size: int  # The size of one frame of the frame stack, in bytes.
    frame_width: int

    @classmethod
    def from_options(
        cls, engine: str, game: str, options: FrameOptions, frame_size: int, frame_width: int
    ) -> "StateMetadata":
        """Returns the metadata for the installed ROM. Only the FrameOptions fields of `options` are kept."""
        frames = FrameOptions(**{name: getattr(options, name) for name in _FRAME_OPTION_NAMES})
        return cls(engine, ENGINES[engine].snapshot_version, game, get_rom_hash(game), frames, frame_size, frame_width)

    @lazy_attribute
    def json_bytes(self) -> bytes:
        """The canonical JSON encoding: equal metadata has equal bytes."""
        fields = dataclasses.asdict(self)
        if self.frames and (crop := fields["frames"]["crop"]):
            fields["frames"]["crop"] = [crop["rows"], crop["columns"]]
        return json.dumps(fields, separators=(",", ":")).encode()

    @lazy_attribute
    def without_frames(self) -> "StateMetadata":
        """The metadata of the same env's compact states."""
        return dataclasses.replace(self, frames=None, frame_size=0, frame_width=0)

    def require_match(self, env_metadata: "StateMetadata", env_index: int) -> None:
        """Raises ValueError unless env `env_index`, which has `env_metadata`, can restore states with this metadata."""
        if self.json_bytes == env_metadata.json_bytes:
            return
        if self.game != env_metadata.game:
            raise ValueError(
                f"the state is of {get_title(self.game)}, but env {env_index} plays {get_title(env_metadata.game)}"
            )
        if self.engine != env_metadata.engine:
            raise ValueError(f"the state was cloned on another engine: pass engine={self.engine!r} to make()")
        if self.frames is None and env_metadata.frames and env_metadata.frames.obs_type != "ram":
            raise ValueError("the state is compact, so it has no screen to observe: pass obs_type='ram' to make()")
        if self.frames == env_metadata.frames:
            raise ValueError(
                f"the state is damaged: expected frame_size={env_metadata.frame_size} and "
                f"frame_width={env_metadata.frame_width}, found {self.frame_size} and {self.frame_width}"
            )


@functools.lru_cache(maxsize=1024)
def parse_metadata(json_bytes: bytes, is_compact: bool) -> StateMetadata:
    """Parses `json_bytes`. Raises ValueError if it is invalid, or needs a ROM or an ale-py that is not installed."""
    try:
        fields = json.loads(json_bytes)
        metadata = StateMetadata(**fields | {"frames": None if is_compact else FrameOptions(**fields["frames"])})
        validation.validate_choice("engine", metadata.engine, ENGINES)
        validation.validate_choice("game", metadata.game, GAMES)
        if is_compact:
            metadata = metadata.without_frames
        else:
            validation.validate_int("frame_width", metadata.frame_width, 1, MAX_IMAGE_SIZE)
            validation.validate_int("frame_size", metadata.frame_size, 1, 3 * MAX_IMAGE_SIZE**2)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"the state is damaged: its JSON description is not valid ({error})") from error
    if metadata.rom_md5 != (installed_md5 := get_rom_hash(metadata.game)):
        raise ValueError(
            f"the state is of another ROM of {get_title(metadata.game)}: "
            f"expected the MD5 {installed_md5}, found {metadata.rom_md5}"
        )
    if metadata.ale_version != (expected := ENGINES[metadata.engine].snapshot_version):
        raise ValueError(f"the state has the snapshot layout of ale-py {metadata.ale_version}, expected {expected}")
    if metadata.ale_version and (reason := get_ale_unavailable_reason()):
        raise ValueError(f"the state has a snapshot of ale-py {metadata.ale_version}, but {reason}")
    return metadata
