"""Gives tests access to the consoles that an `EnginePair` compares."""

from vecatari.verification.comparison import EnginePair


class EditablePair(EnginePair):
    @property
    def engines(self):
        """The ALE engine, then the native engines."""
        return [driver.engine for driver in self._drivers]

    @property
    def ram(self):
        return self._ale.ram

    def set_ram(self, writes):
        """Applies each `(address, value)` of `writes` to every console."""
        for address, value in writes:
            for engine in self.engines:
                engine.write_ram(0, address, value)
